#include "client/library/shown_pairs.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <map>

#include "client/library/arguments.hpp"
#include "client/library/guarded.hpp"
#include "client/library/handles.hpp"
#include "client/link/daemon_link.hpp"
#include "proto/endpoint_payload.hpp"

namespace rdzv {
namespace {

constexpr Duration kShowingTime = 1s;
constexpr size_t kMessageBytes = 64 << 10;
// Eight ranks then fit in what a daemon keeps of one job by default.
constexpr size_t kMostBytes = 2 << 20;

struct Ends {
  std::string_view local;
  std::string_view remote;
};
using EndsByPeer = std::map<Rank, Ends>;

// Until all is written, and then until the answer has come if one is wanted. Throws Error.
void deliver(DaemonLink& link, const local::ShowQueuePairs& message, bool wants_answer) {
  link.queue(message);
  const Time deadline = monotonic_now() + kShowingTime;
  while (true) {
    link.flush();
    if (!wants_answer && !link.has_output()) return;
    link.read();
    if (const std::optional<local::Reply> reply = link.next()) {
      if (const auto* failure = std::get_if<local::Failure>(&*reply)) throw link.error_of(*failure);
      return;
    }
    if (link.lost() || monotonic_now() >= deadline) throw link.unreachable(ETIMEDOUT);
    pollfd socket{link.fd(), link.events()};
    poll_until(&socket, 1, deadline);
  }
}

local::ShowQueuePairs first_message(const Participant& job, std::string_view step) {
  const std::string joined_as = job.joined_as();
  local::ShowQueuePairs message{
      .job = name_with_step(std::string(job_of(joined_as)),
                            std::string(step.empty() ? step_of(joined_as) : step)),
      .size = job.size(),
      .rank = job.rank()};
  if (job.is_pairwise()) return message;
  const std::shared_ptr<const Place> place = job.require_place("show its queue pairs");
  const Roster& roster = place->roster();
  message.id = roster.id;
  if (roster.size > local::ShowQueuePairs::kLargestPlacement) return message;
  message.placement.host_of = roster.placement();
  for (const Roster::Host& host : roster.hosts) {
    message.placement.hosts.push_back({host.daemon.name});
  }
  return message;
}

// Throws Error.
void tell_daemon(const Participant& job, std::string_view step, const EndsByPeer& all,
                 bool replaces, bool waits) {
  local::ShowQueuePairs message = first_message(job, step);
  message.replaces = replaces;
  message.peers = all.size();
  DaemonLink link(job.plan().socket);
  if (const int cause = link.try_connect(); cause != 0) throw link.unreachable(cause);
  size_t total = 0;
  size_t sent = 0;
  for (const auto& [peer, ends] : all) {
    if (total >= kMostBytes) break;
    if (ends.local.size() + ends.remote.size() > local::Pairing::kLargest) continue;
    if (total - sent >= kMessageBytes) {
      deliver(link, message, true);
      message.placement = {};
      message.replaces = false;
      message.pairings.clear();
      sent = total;
    }
    message.pairings.push_back({.peer = peer,
                                .local = without_memory_keys(ends.local),
                                .remote = without_memory_keys(ends.remote),
                                .revised = !replaces});
    total += message.pairings.back().footprint();
  }
  deliver(link, message, waits);
}

}  // namespace

std::optional<ExchangedPairs> ExchangedPairs::of(const Participant& rank, const local::Call& call) {
  if (call.operation != Operation::kEach) return std::nullopt;
  ExchangedPairs pairs;
  for (const Part& part : call.parts) {
    if (part.kind == Kind::kJson && is_endpoints(part.data.view())) pairs.sent_.push_back(part);
  }
  if (pairs.sent_.empty()) return std::nullopt;
  pairs.step_ = rank.step();
  return pairs;
}

void ExchangedPairs::show(const Participant& rank, const ResultTable& received) const try {
  EndsByPeer all;
  for (const Part& sent : sent_) {
    Ends& ends = all[sent.rank] = {sent.data.view()};
    const auto part = received.from(sent.rank);
    if (part && part->kind == Kind::kJson && is_endpoints(part->data)) ends.remote = part->data;
  }
  tell_daemon(rank, step_, all, false, false);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace rdzv

rdzv_code rdzv_job_show_queue_pairs(rdzv_job* job, const rdzv_queue_pairs* list, size_t count,
                                    int replace_all, rdzv_error** error) {
  return rdzv::guarded(error, [&] {
    rdzv::require_pointer(job, "job");
    if (count != 0) rdzv::require_pointer(list, "list");
    const rdzv::Participant& rank = job->participant();
    rdzv::EndsByPeer all;
    for (size_t i = 0; i < count; i++) {
      const auto [peer, local, remote] = list[i];
      if (peer >= rank.size()) {
        throw rdzv::Error(RDZV_INVALID_RANK,
                          fmt::format("the peer {} is not among the job's ranks, 0 to {}", peer,
                                      rank.size() - 1));
      }
      for (const char* end : {local, remote}) {
        if (end != nullptr && rdzv::is_endpoints(end)) continue;
        throw rdzv::Error(RDZV_INVALID_ARGUMENT,
                          fmt::format("`local` and `remote` of peer {} must each be the JSON of an "
                                      "endpoint, or of an array of them",
                                      peer));
      }
      all[peer] = {local, remote};
    }
    rdzv::tell_daemon(rank, rank.step(), all, replace_all != 0, true);
    return RDZV_OK;
  });
}
