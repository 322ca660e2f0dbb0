// One process's side of PMI-1, as Flux's RFC 13 describes it. It does no input or output.
//
// Each request is a line of KEY=VALUE words, and gets one line back. Three of them need all ranks:
// the first `init` learns every rank's host, `barrier_in` spreads what was put since the last, and
// `finalize` lets no rank take another's end for a failure.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "proto/job.hpp"

namespace rdzv::cli {

// The exit status of a job that was aborted with that code.
int abort_status(int code);

// MPICH's notation for which ranks share a host, from each rank's host.
std::string process_mapping(const std::vector<std::string>& hosts);

class PmiSession {
 public:
  static constexpr size_t kLongestLine = 4096;

  struct Reply {
    std::string line;
  };
  // Exchange this, and give every rank's to complete().
  struct Exchange {
    const char* step;
    std::string payload;
  };
  struct Abort {
    int status;
  };
  using Action = std::variant<Reply, Exchange, Abort>;

  PmiSession(const std::string& job, uint32_t size, std::string host);

  // `line` has no newline. Throws Error if it is not PMI-1.
  Action handle(std::string_view line);
  Reply complete(const std::vector<std::string>& payloads);

  // Between `init` and `finalize`, when the loss of any rank ends the job.
  bool is_active() const { return active_; }
  bool was_used() const { return was_used_; }

 private:
  using Words = std::map<std::string_view, std::string_view>;
  enum class Pending { kInit, kBarrier, kFinalize };

  Reply put(const Words& words);
  Reply get(const Words& words) const;

  std::string name_;
  uint32_t size_;
  std::string host_;
  bool active_ = false;
  bool was_used_ = false;
  Pending pending_ = Pending::kInit;
  std::map<std::string, std::string, std::less<>> values_;
  std::string unsent_;  // a line of "KEY VALUE" for each put since the last barrier
};

}  // namespace rdzv::cli
