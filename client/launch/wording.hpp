// What a message calls an option or a function, in the language of whoever will read it.
#pragma once

#include <rdma_rendezvous/rendezvous.h>

#include <string>
#include <string_view>

namespace rdzv {

// The caller of rdzv_exchange_network, whose arguments stand for the options.
constexpr int64_t kCallerWithArguments = -1;

class Wording {
 public:
  // One of RDZV_CALLER_*. A caller that a later release adds gets C's words.
  explicit Wording(int64_t caller) : caller_(caller) {}

  bool is_command_line() const { return caller_ == RDZV_CALLER_COMMAND_LINE; }

  // `name` is the member of the C++ Options, such as "retry_delay".
  std::string option(std::string_view name) const;
  // The same where the reader is told to give it: the command line also shows a value, as "NAME".
  std::string option(std::string_view name, std::string_view value) const;
  // How to run a network file's job on the mesh protocol.
  const char* mesh() const;
  // What to do about a call that is under way, and all that a forked child may do.
  const char* finish_the_call() const;
  const char* leave() const;

 private:
  int64_t caller_;
};

}  // namespace rdzv
