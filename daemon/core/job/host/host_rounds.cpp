// The way of a call on its host: from its arrival at the root to its outcome.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "daemon/core/job/host/host_job.hpp"
#include "daemon/core/job/host/tree.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {

// The root must hear of every local arrival before it says who is missing.
void HostJob::prepare(mesh::Ask& ask) {
  if (has_changed_ || !unreported_.empty()) report();
  ask.job = id_;
  ask.round = rounds_;
  if (!transfer_) return;
  ask.awaited = transfer_->awaited();
  ask.trouble = trouble();
}

void HostJob::arrive_again() {
  for (const auto& [member, call] : waiters_.calls()) unreported_.insert(member);
  report_.start_within(0s);
}

// A crash between two results can leave a host's ranks a round apart.
void HostJob::send_arrivals() {
  std::map<mesh::Round, std::vector<mesh::Arrival>> by_round;
  for (; !unreported_.empty(); unreported_.erase(unreported_.begin())) {
    const auto found = waiters_.calls().find(*unreported_.begin());
    if (found == waiters_.calls().end()) continue;
    Call& call = *found->second;
    if (lacks_roster()) {
      if (report_.tired()) break;
      call.commit();
      report_.spend(kEffortPerMessage);
      if (members_.size() > 1) committed_in_turn_ = parts_.scheduler.turn();
    }
    mesh::Arrival& arrival =
        by_round[seat_of(found->first).rounds].emplace_back(call.arrival_with_payload(size_));
    if (lacks_roster()) arrival.step.clear();  // it is in the name
    report_.spend(4 * kEffortPerItem);
  }
  if (!unreported_.empty()) report_.start(0s);
  for (auto& [round, arrivals] : by_round) {
    parts_.peers.send(root(), uid(), mesh::Arrive{id_, round, uid(), index_, std::move(arrivals)},
                      in_wave(tree_, id_ + 2 * uint64_t{round}, waiters_.timeout()));
  }
}

// A round's calls are the same for every root, so the answer of one that was just left is as good.
// Not so for a grow, since the two may know of different newcomers.
void HostJob::on_result(mesh::DaemonId from, const mesh::Result& result) {
  if ((from != root() && from != former_root_) || covers(verdict_, result.round)) return;
  const auto grows = [](const auto& entry) {
    return entry.second->operation() == Operation::kGrow;
  };
  if (from != root() && std::ranges::any_of(waiters_.calls(), grows)) return;
  if (result.roster_bytes >= result.body.size() || (lacks_roster() && result.roster_bytes == 0)) {
    return give_up({result.round, {RDZV_PEER_FAILED, "the root sent no result"}});
  }
  const Settings& settings = parts_.self.settings;
  if (result.payload_bytes > settings.max_result) {
    return give_up({result.round, result_too_large(settings)});
  }
  if (result.round == rounds_) {
    drop_transfer();
    undelivered_.clear();  // every rank has come for this round, so every host got all of the last
  }
  std::vector<OwnedCall> calls = complete(result.round);
  if (calls.empty()) return;
  parts_.ledger.charge(uid(), result.body);
  Rope listings;
  listings.append(result.body.slice(0, result.roster_bytes));
  Rope members = take_roster(listings);
  Outcomes::Copy copy = copy_for_history(calls[0]->operation());
  parts_.outcomes.succeed(std::move(calls), std::move(members),
                          result.body.slice(result.roster_bytes), std::move(copy));
  if (from != root()) changed(0s);
}

// Takes the calls for that round, which have succeeded.
std::vector<OwnedCall> HostJob::complete(mesh::Round round) {
  std::vector<OwnedCall> calls;
  for (auto at = waiters_.calls().begin(); at != waiters_.calls().end();) {
    const auto& [member, call] = *at++;
    Seat& seat = seat_of(member);
    if (seat.rounds != round || !is_round(call->operation())) continue;
    rounds_ = std::max(rounds_, ++seat.rounds);
    if (!std::exchange(seat.knows_root, true)) {
      call->tell(local::Members{{}, has_stand_in_ ? search_.daemon().label() : root_label_.name});
    }
    calls.push_back(waiters_.take(MemberId{member}));
  }
  remember_soon();
  serve_.spend(calls.size() * 10 * kEffortPerItem);
  // Writes to clients may leave in any order. If the daemon died between two, one rank could have
  // its result while another, not knowing that it is committed, joined the next attempt.
  if (committed_in_turn_ == parts_.scheduler.turn()) serve_.spend(kEffortPerTurn);
  settle();
  return calls;
}

// Gives the frame that goes before a new job's first result, or else nothing.
Rope HostJob::take_roster(const Rope& listings) {
  if (!lacks_roster()) return {};
  const Roster head{id_, std::string(job_of(waiters_.name().job)), size_,
                    std::exchange(first_root_, {})};
  const Bytes roster = encode_roster(head, host_count_, listings);
  roster_ = Bytes(std::string(roster.view()));
  remember();
  recharge();
  return local::encode(local::Members{roster, root_label_.name});
}

Outcomes::Copy HostJob::copy_for_history(Operation operation) {
  if (operation != Operation::kExchange) return {};
  History::Exchange exchange{status(), placement_, nullptr, id_, placement_ ? Bytes() : roster_};
  return {parts_.history.largest_table(),
          [&history = parts_.history, key = waiters_.name().job,
           exchange = std::move(exchange)](std::shared_ptr<const Rope> table) mutable {
            exchange.table = std::move(table);
            history.record_exchange(key, std::move(exchange));
          }};
}

void HostJob::handle(const mesh::Successor& message) {
  if (has_successor()) return;
  if (message.refusal) {
    std::vector<OwnedCall> calls;
    for (auto at = waiters_.calls().begin(); at != waiters_.calls().end();) {
      const auto& [member, call] = *at++;
      if (is_succession(call->operation())) calls.push_back(waiters_.take(MemberId{member}));
    }
    if (!calls.empty()) changed(0s);
    return waiters_.fail(std::move(calls), *message.refusal);
  }
  parts_.ledger.charge(uid(), successor_.emplace(message).roster);
  recharge();
  serve_all();
}

void HostJob::serve_all() {
  served_to_ = 0;
  serve_.start_within(0s);
}

// Ends the calls whose outcome follows from what the root has said.
void HostJob::serve() {
  const mesh::Round passed = std::max(rounds_, rounds_elsewhere_);
  std::set<mesh::Round> barriers;
  std::vector<OwnedCall> failed;
  for (auto at = waiters_.calls().upper_bound(served_to_);
       at != waiters_.calls().end() && !serve_.tired();) {
    const auto& [member, call] = *at++;
    served_to_ = member;
    serve_.spend(kEffortPerItem);
    const mesh::Round round = seat_of(member).rounds;
    const Operation operation = call->operation();
    if (only_passes(operation) && round < passed && !lacks_roster()) {
      barriers.insert(round);  // a rank has passed it, so all had come
    } else if (is_succession(operation) || (operation == Operation::kGrow && successor_)) {
      serve_successor(served_to_);
    } else if (covers(verdict_, round)) {
      failed.push_back(waiters_.take(served_to_));
    }
  }
  if (serve_.tired()) serve_.start(0s);
  for (const mesh::Round round : barriers) parts_.outcomes.succeed(complete(round), Table(), {});
  if (verdict_) waiters_.fail(std::move(failed), verdict_->error);
  settle();
}

void HostJob::serve_successor(MemberId member) {
  if (!successor_) return;
  const Rank rank = members_.at(member);
  if (!successor_->survivors.has(rank)) {
    if (!successor_->decided) return;
    waiters_.fail(alone(waiters_.take(member)),
                  {RDZV_PEER_FAILED,
                   fmt::format("{} went on without rank {}, which had been given up as lost",
                               successor_->survivors.text(), rank),
                   {rank}});
    return changed(0s);
  }
  if (!successor_->decided && seats_.at(rank).committed != 0) return;
  if (losses_.evicted.has(rank)) return;
  seats_.at(rank).has_proposal = true;
  serve_.spend(kEffortPerMessage + successor_->roster.size() * kEffortPerByte);
  waiters_.take(member)->tell(local::Successor{successor_->roster, successor_->decided});
  if (successor_->decided) changed(0s);  // otherwise the rank calls again at once
}

}  // namespace rdzv
