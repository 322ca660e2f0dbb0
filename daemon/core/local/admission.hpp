// Checks what a client asks for against the protocol and the limits, before any of it reaches a
// job. Each function gives the error to refuse with, if there is one.
#pragma once

#include <optional>

#include "proto/local.hpp"
#include "proto/settings.hpp"

namespace rdzv {

std::optional<Error> check_join(const BasicMeshRank<Bytes>& member, const Settings& settings);
std::optional<Error> check_join(const PairwiseRank& member, const Settings& settings);

// Throws ParseError.
void check_roster(const Roster& roster, Rank rank);

Error not_understood(const ParseError& error);

// Decodes a request, and checks it if it is a pairwise join. It owns all that it reads, so run()
// may be on another thread.
class RequestCheck {
 public:
  RequestCheck(Bytes body, const Settings& settings)
      : body_(std::move(body)), settings_(settings) {}

  // Whether that request has a list which would take longer to decode than a turn of the loop
  // should.
  static bool is_slow(const Bytes& body);
  void run();

  std::optional<local::PackedRequest> request;
  std::optional<Error> error;

 private:
  Bytes body_;
  Settings settings_;
};

// Checks a call's parts. It owns all that it reads, so run() may be on another thread.
class CallCheck {
 public:
  CallCheck(const local::PackedCall& call, uint32_t size, bool pairwise, const Settings& settings);

  // Whether run() would take longer than a turn of the loop should.
  bool is_slow() const;
  void run();

  std::optional<Error> error(const Settings& settings) const;
  uint64_t payload_bytes() const { return payload_bytes_; }

 private:
  enum class Flaw : uint8_t { kNone, kTooDeep, kOther };

  void check_parts();
  void check_payload(Kind kind, std::string_view data) const;

  local::PackedCall call_;
  uint32_t size_;
  bool pairwise_;
  uint64_t max_payload_;
  size_t max_depth_;
  uint64_t payload_bytes_ = 0;
  Flaw flaw_ = Flaw::kNone;
  Error error_;
};

}  // namespace rdzv
