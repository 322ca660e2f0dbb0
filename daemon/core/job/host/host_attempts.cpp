// A host's part in an attempt at moving a round's payloads between the hosts.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "daemon/core/job/host/host_job.hpp"

namespace rdzv {
namespace {
constexpr Duration kTroubleCheck = 500ms;
constexpr Duration kLongestStall = 5s;
constexpr size_t kPartnerBytes = 256;
constexpr uint32_t kLargestRadix = 64;

size_t footprint(const Placement& placement) {
  size_t bytes = placement.host_of.size() * sizeof(uint32_t);
  for (const HostPort& host : placement.hosts) bytes += sizeof host + host.host.capacity();
  return bytes;
}
}  // namespace

void HostJob::handle(const mesh::Go& go) {
  if (transfer_ || go.attempt == 0 || go.radix < 2 || go.radix > kLargestRadix) return;
  if (!go.partners.empty()) {
    partners_.clear();
    partner_bytes_ = 0;
  }
  for (const auto& [index, daemon] : go.partners) {
    partners_[index] = daemon;
    partner_bytes_ +=
        kPartnerBytes + daemon.name.size() + daemon.addresses.size() * sizeof(Address);
  }
  undelivered_.clear();  // every rank has come for this round, so every host got all of the last
  attempt_ = go.attempt;
  attempt_round_ = go.round;
  settle();

  // Whatever keeps this host out of the attempt, the root is about to hear of it.
  const auto& calls = waiters_.calls();
  if (!is_known_ || go.round != rounds_ || covers(verdict_, rounds_)) return;
  if (calls.size() != ranks_.count() || (stopping_ && !lacks_roster())) return;
  const Operation operation = calls.begin()->second->operation();
  std::vector<Transfer::Given> given;
  given.reserve(calls.size());
  for (const auto& [member, call] : calls) {
    if (seat_of(member).rounds != rounds_ || call->operation() != operation) return;
    given.push_back({call->member().rank, call->parts().elements});
  }
  if (!is_round(operation)) return;

  unreported_.clear();
  inbox_.keep_only(attempt_);
  Transfer::Plan plan{uid(), attempt_, rounds_, size_, operation, placement()};
  if (lacks_roster()) plan.listing = listing();
  transfer_ = std::make_unique<Transfer>(
      work_, parts_.ledger, parts_.self, schedule_.emplace(index_, host_count_, go.radix), inbox_,
      std::move(plan), [this](mesh::HostIndex to, mesh::Data data) { send(to, std::move(data)); });
  routine_ = transfer_->run(std::move(given));
  work_.start(0s);
}

// The root cannot know whether this host has finished, and needs to if another has not.
void HostJob::handle(const mesh::Retry& message) {
  if (message.attempt != attempt_) return;
  cancel_data();
  if (rounds_ == attempt_round_) {
    drop_transfer();
    arrive_again();
  }
  changed(0s);
}

const std::shared_ptr<const Placement>& HostJob::placement() {
  if (placement_ || lacks_roster()) return placement_;
  try {
    Placement found = placement_in(roster_);
    if (found.host_of.size() != size_ || found.hosts.size() != host_count_) return placement_;
    placement_bytes_ = footprint(found);
    placement_ = std::make_shared<const Placement>(std::move(found));
    recharge();
    work_.spend(size_ * kEffortPerItem);
  } catch (const ParseError&) {  // NOLINT(bugprone-empty-catch): a transfer then finds no fit
  }
  return placement_;
}

Rope HostJob::listing() const {
  const Self& self = parts_.self;
  Roster::Host host{
      {self.id, self.name(), addresses_, self.machine.boot}, self.machine.pid_space, ranks_};
  for (const auto& [rank, seat] : seats_) {
    host.pids.push_back(waiters_.calls().at(seat.member)->member().pid);
  }
  Rope encoded;
  wire::Writer writer(encoded);
  writer(host);
  return encoded;
}

// No attempt begins until this host has arrived for its round, but its Go may come after its data.
void HostJob::on_data(const mesh::Data& data) {
  if (data.round != rounds_ || waiters_.calls().empty() || covers(verdict_, rounds_)) return;
  if ((data.attempt == attempt_) != (transfer_ != nullptr)) return;
  inbox_.add(data);
  if (orphaned_) await_data();
  if (transfer_ && (data.last || inbox_.overflow())) work_.start_within(0s);
}

void HostJob::work() {
  std::optional<Error> failure;
  try {
    if (!routine_.resume()) return;
  } catch (const ParseError& error) {
    failure.emplace(RDZV_PEER_FAILED,
                    fmt::format("{} ({}) cannot take part: it was sent nonsense: {}", ranks_.text(),
                                parts_.self.name(), error.what()),
                    ranks_);
  } catch (const Error& error) {
    failure = error;
  } catch (const std::bad_alloc&) {
    failure = parts_.ledger.out_of_memory();
  }
  if (!failure) return complete_transfer();
  // With no root, nobody else would end a first call.
  const bool is_alone = orphaned_ && lacks_roster();
  give_up({rounds_, *failure});
  withdraw(rounds_);
  if (is_alone) take_verdict({0, *failure});
}

void HostJob::send(mesh::HostIndex to, mesh::Data data) {
  const auto partner = partners_.find(to);
  if (partner == partners_.end() || partner->second.id == 0 ||
      partner->second.id == parts_.self.id) {
    throw ParseError("a partner is missing");
  }
  data.job = id_;
  parts_.peers.send_data(partner->second, std::move(data));
  undelivered_[partner->second.id] = to;
  trouble_.start_within(kTroubleCheck);
}

void HostJob::complete_transfer() {
  routine_ = {};
  const std::unique_ptr<Transfer> transfer = std::move(transfer_);
  if (orphaned_) changed(0s);
  drop_transfer();
  if (!placement_) {
    placement_ = transfer->placement();
    placement_bytes_ = footprint(*placement_);
  }
  std::vector<OwnedCall> calls = complete(rounds_);
  const Rope members = take_roster(transfer->listings());
  if (transfer->operation() != Operation::kEach) {
    return parts_.outcomes.succeed(std::move(calls), members, transfer->take_result(0),
                                   copy_for_history(transfer->operation()));
  }
  for (OwnedCall& call : calls) {
    Table table = transfer->take_result(call->member().rank);
    parts_.outcomes.succeed(alone(std::move(call)), members, std::move(table), {});
  }
}

void HostJob::drop_transfer() {
  routine_ = {};
  transfer_.reset();
  orphaned_.reset();
  work_.stop();
  stall_.stop();
  inbox_.clear();
}

void HostJob::cancel_data() {
  for (const auto& [partner, index] : std::exchange(undelivered_, {})) {
    parts_.peers.cancel_data(partner, uid(), attempt_);
  }
}

void HostJob::on_delivered(mesh::DaemonId to, mesh::AttemptId attempt) {
  if (attempt == attempt_ && undelivered_.erase(to) != 0) settle();
}

// Others may finish an attempt whose root is gone, so this host goes on for as long as data comes.
void HostJob::await_data() {
  stall_.start(std::min(parts_.self.settings.peer_timeout / 2, kLongestStall));
}

void HostJob::on_stalled() {
  if (lacks_roster() && orphaned_) take_verdict({0, *orphaned_});
  cancel_data();
  drop_transfer();
  arrive_again();
}

// This host's ranks may have their result, and so ask nothing, while others wait for its data.
void HostJob::report_trouble() {
  if (undelivered_.empty()) return;
  trouble_.start(kTroubleCheck);
  mesh::Ask ask{.name = waiters_.name(), .job = id_, .round = attempt_round_, .trouble = trouble()};
  if (ask.trouble.empty() || !root_problem().empty()) return;
  parts_.peers.send(root(), uid(), std::move(ask));
}

std::string HostJob::trouble() const {
  for (const auto& [partner, index] : undelivered_) {
    const std::string problem = parts_.peers.problem(partner);
    if (problem.empty()) continue;
    return fmt::format("{} cannot deliver its data: {}", parts_.self.name(), problem);
  }
  return "";
}

}  // namespace rdzv
