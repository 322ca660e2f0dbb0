#include "daemon/core/local/admission.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <new>

#include "common/json.hpp"
#include "common/text.hpp"
#include "daemon/core/local/table.hpp"
#include "daemon/core/runtime/limits.hpp"
#include "proto/evidence.hpp"
#include "proto/pairwise.hpp"

namespace rdzv {
namespace {

constexpr size_t kLargestQuickCheck = 32 << 10;
constexpr const char* kOutOfMemory = "the daemon is out of memory. Send less, or raise its limit";
constexpr const char* kUseMesh = "the mesh protocol if no ibverbs-rs rank is in the job";

Error misfit() {
  return {RDZV_INVALID_ARGUMENT, "the call's parts do not fit its operation or the job"};
}

}  // namespace

std::optional<Error> check_join(const BasicMeshRank<Bytes>& member, const Settings& settings) {
  if (auto error = check_name(member.job, settings)) return error;
  if (auto error = check_rank(member.rank, member.size, settings)) return error;
  const bool rootless = member.root.host.empty();
  if (public_name(member.job).empty() || (!rootless && !is_valid_host(member.root.host))) {
    return Error(RDZV_INVALID_ARGUMENT, "the job's name or root is malformed");
  }
  if (member.evidence.size() > kLongestEvidence) {
    return Error(RDZV_TOO_LARGE, fmt::format("a launch's evidence is over the limit of {} bytes",
                                             kLongestEvidence));
  }
  if (rootless && member.fallback == RootFallback::kDefaultOnly &&
      settings.default_root.host.empty()) {
    return Error(RDZV_INVALID_ARGUMENT,
                 fmt::format("job {} may span hosts, and its launcher names none of them. Give "
                             "every rank the same root, as with RDMA_RENDEZVOUS_ROOT=HOST, or set "
                             "default-root in the daemon's configuration",
                             quote(public_name(member.job))));
  }
  return std::nullopt;
}

std::optional<Error> check_join(const PairwiseRank& member, const Settings& settings) {
  if (!settings.pairwise) {
    return Error(RDZV_DENIED,
                 fmt::format("the pairwise protocol is turned off on {} (pairwise in the daemon's "
                             "configuration). Use {}",
                             settings.name, kUseMesh));
  }
  if (auto error = check_rank(member.rank, member.hosts.size(), settings)) return error;
  const auto valid = [](const HostPort& each) { return is_valid_host(each.host); };
  if (!std::all_of(member.hosts.begin(), member.hosts.end(), valid) || member.file.size() > 4096) {
    return Error(RDZV_INVALID_ARGUMENT, "the network's name or one of its hosts is malformed");
  }
  const PortRange& ports = settings.pairwise_ports;
  for (Rank rank = member.rank; rank < member.hosts.size(); rank++) {
    if (ports.contains(member.hosts[rank].port)) continue;
    return Error(RDZV_DENIED,
                 fmt::format("port {} of rank {} is outside {}-{} (pairwise-ports in the "
                             "configuration of the daemon on {})",
                             member.hosts[rank].port, rank, ports.first, ports.last, settings.name),
                 {rank});
  }
  return std::nullopt;
}

void check_roster(const Roster& roster, Rank rank) {
  if (!roster.is_sound() || rank >= roster.size) throw ParseError("the job's roster is malformed");
}

bool RequestCheck::is_slow(const Bytes& body) {
  if (body.size() <= kLargestQuickCheck) return false;
  const auto type = static_cast<uint8_t>(body.view()[0]);
  return type == local::JoinPairwise::kType || type == local::GetPeers::kType ||
         type == local::FindPeers::kType || type == local::Probe::kType ||
         type == local::AskHosts::kType || type == local::Rejoin::kType ||
         type == local::Watch::kType;
}

void RequestCheck::run() {
  try {
    request = decode_message<local::PackedRequest>(body_,
                                                   std::max(settings_.max_ranks, kDefaultMaxRanks));
    const auto* join = request ? std::get_if<local::JoinPairwise>(&*request) : nullptr;
    if (join != nullptr) error = check_join(join->member, settings_);
  } catch (const ParseError& cause) {
    error = not_understood(cause);
  } catch (const std::bad_alloc&) {
    error.emplace(RDZV_LIMIT, kOutOfMemory);
  }
}

Error not_understood(const ParseError& error) {
  return {RDZV_INVALID_ARGUMENT,
          fmt::format("the daemon cannot understand the request: {}", error.what())};
}

CallCheck::CallCheck(const local::PackedCall& call, uint32_t size, bool pairwise,
                     const Settings& settings)
    : call_(call),
      size_(size),
      pairwise_(pairwise),
      max_payload_(settings.max_payload),
      max_depth_(
          std::min<size_t>(settings.max_json_depth, pairwise ? pairwise::kMaxDepth : SIZE_MAX)) {}

bool CallCheck::is_slow() const {
  if (call_.parts.elements.size() <= kLargestQuickCheck) return false;
  if (call_.parts.count > 1) return true;
  Cursor fields = Cursor({&call_.parts.elements, 1}).sized();
  return PartRef::read(fields).kind == Kind::kJson;
}

void CallCheck::run() {
  flaw_ = Flaw::kOther;
  try {
    check_parts();
    flaw_ = Flaw::kNone;
  } catch (const Error& error) {
    error_ = error;
  } catch (const json::TooDeep&) {
    flaw_ = Flaw::kTooDeep;
  } catch (const json::NumberTooLarge& error) {
    error_ = {RDZV_BAD_JSON, fmt::format("the payload cannot be exchanged: at byte {}, {}",
                                         error.offset, error.what())};
  } catch (const json::SyntaxError& error) {
    error_ = {RDZV_BAD_JSON, fmt::format("the payload is not valid JSON: at byte {}, {}",
                                         error.offset, error.what())};
  } catch (const ParseError&) {
    error_ = misfit();
  } catch (const std::bad_alloc&) {
    error_ = {RDZV_LIMIT, kOutOfMemory};
  }
}

void CallCheck::check_parts() {
  const Operation operation = call_.operation;
  if (operation > (pairwise_ ? Operation::kBarrier : Operation::kEnterAny) ||
      operation == Operation::kSplit) {
    throw Error(RDZV_UNSUPPORTED, "this daemon does not know that operation. Upgrade it");
  }
  if (pairwise_ && operation == Operation::kEach) {
    throw Error(RDZV_UNSUPPORTED, fmt::format("the pairwise protocol has no per-peer exchange. Use "
                                              "a plain exchange, or {}",
                                              kUseMesh));
  }
  if (pairwise_ && !call_.step.empty()) {
    throw Error(RDZV_UNSUPPORTED,
                fmt::format("the pairwise protocol cannot carry a step. Use {}", kUseMesh));
  }
  const size_t count = call_.parts.count;
  if (operation != Operation::kEach && count != (operation == Operation::kExchange ? 1 : 0)) {
    throw misfit();
  }
  const Bytes& elements = call_.parts.elements;
  Cursor list({&elements, 1});
  for (Rank lowest = 0; list.left() > 0;) {
    Cursor fields = list.sized();
    const PartRef part = PartRef::read(fields);
    if (operation == Operation::kEach && (part.rank < lowest || part.rank >= size_)) throw misfit();
    lowest = part.rank + 1;
    if ((payload_bytes_ += part.size) > max_payload_) return;
    check_payload(part.kind, elements.view().substr(part.offset, part.size));
  }
}

void CallCheck::check_payload(Kind kind, std::string_view data) const {
  if (kind == Kind::kJson) return json::validate(data, max_depth_);
  if (kind != Kind::kBytes) {
    throw Error(RDZV_UNSUPPORTED, "this daemon does not know that kind of payload. Upgrade it");
  }
  if (pairwise_) throw Error(RDZV_BAD_JSON, "the pairwise protocol carries only JSON, not bytes");
}

std::optional<Error> CallCheck::error(const Settings& settings) const {
  if (flaw_ == Flaw::kOther) return error_;
  if (flaw_ == Flaw::kTooDeep && max_depth_ == settings.max_json_depth) {
    return over_limit("the payload's nesting", std::to_string(max_depth_), "max-json-depth",
                      settings);
  }
  if (flaw_ == Flaw::kTooDeep) {
    return Error(RDZV_TOO_LARGE,
                 fmt::format("the payload is nested deeper than the pairwise protocol's limit of "
                             "{}, which is all that ibverbs-rs can read",
                             max_depth_));
  }
  if (payload_bytes_ > max_payload_) return payload_too_large(settings);
  if (call_.step.size() <= settings.max_job_name) return std::nullopt;
  return over_limit(fmt::format("a step of {} bytes", call_.step.size()),
                    std::to_string(settings.max_job_name), "max-job-name", settings);
}

}  // namespace rdzv
