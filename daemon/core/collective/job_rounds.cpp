// How a job's rounds run on this host, from the calls to their results.
#include <fmt/core.h>

#include <new>
#include <utility>

#include "daemon/core/collective/job.hpp"
#include "daemon/core/group/tree.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {
namespace {

// Arrivals wait this long for the host's other ranks, so that most rounds cost one message.
constexpr Duration kArrivalDelay = 20ms;
constexpr Duration kTroubleCheck = 500ms;
constexpr size_t kPartnerBytes = 256;

size_t footprint(const Placement& placement) {
  size_t bytes = placement.host_of.size() * sizeof(uint32_t);
  for (const HostPort& host : placement.hosts) bytes += sizeof host + host.host.capacity();
  return bytes;
}

}  // namespace

void Job::add_partners(const std::vector<mesh::Partner>& partners) {
  for (const mesh::Partner& partner : partners) {
    const mesh::Daemon& daemon = partners_[partner.index] = partner.daemon;
    charge_.add(kPartnerBytes + daemon.name.size() + daemon.addresses.size() * sizeof(Address));
  }
}

void Job::start(const mesh::Start& start) {
  if (const auto absent = membership_.absent_from_start()) {
    // The census will hear why a later session cannot run, and whether another can.
    depart(*absent, is_first() ? mesh::Departure::kLeft : mesh::Departure::kDaemonStopped);
  }
  if (!gathers_first_) return on_go({membership_.id(), 0, start.relay});
  if (!is_active()) return;
  routine_ = send_first_payloads();
  work_.start(0s);
}

Routine Job::send_first_payloads() {
  std::vector<mesh::Arrival> arrivals;
  for (const auto& entry : waiters_.calls()) {
    entry.second->commit();
    arrivals.emplace_back(entry.second->arrival_with_payload(membership_.size())).step.clear();
    co_await work_.pace(kEffortPerMessage);
  }
  if (arrivals.size() > 1) committed_in_turn_ = parts_.scheduler.turn();
  unreported_ = std::move(arrivals);
  report_arrivals();
}

void Job::call(OwnedCall call) {
  if (waiters_.calls().empty()) waiters_.set_step(call->step());
  if (is_over()) return waiters_.fail(alone(std::move(call)), membership_.end()->error);
  unreported_.push_back(gathers_ ? call->arrival_with_payload(membership_.size())
                                 : call->arrival());
  waiters_.add(std::move(call), membership_.size());
  const bool all = waiters_.calls().size() == membership_.ranks().size();
  arrivals_.start_within(all ? 0s : kArrivalDelay);
}

void Job::report_arrivals() {
  arrivals_.stop();
  if (unreported_.empty()) return;
  arrivals_.spend(unreported_.size() * 4 * kEffortPerItem);
  parts_.peers.send(root(), uid(),
                    mesh::Arrive{membership_.id(), round_, std::exchange(unreported_, {})},
                    in_wave(tree_, membership_.id() + 2 * uint64_t{round_}, waiters_.timeout()));
}

void Job::on_go(const mesh::Go& go) {
  if (go.round != round_ || transfer_ || !is_active()) return;
  if (waiters_.calls().size() != membership_.ranks().size()) return;
  add_partners(go.partners);
  // Every rank has come for this round, so every host got all of the last.
  undelivered_.clear();
  sent_round_ = round_;
  Transfer::Plan plan{
      uid(),        round_,     membership_.size(), waiters_.calls().begin()->second->operation(),
      std::nullopt, placement()};
  if (lasting_ && is_first()) plan.listing = listing();
  if (go.relay != 0) plan.relay = go.relay - 1;
  transfer_ = std::make_unique<Transfer>(
      work_, parts_.ledger, parts_.self, schedule_, *inbox_, std::move(plan),
      [this](mesh::HostIndex to, mesh::Data data) { send(to, std::move(data)); });
  routine_ = run_round();
  work_.start(0s);
}

// A call that goes away meanwhile ends the transfer, and this routine with it.
Routine Job::run_round() {
  std::vector<Transfer::Given> given;
  given.reserve(waiters_.calls().size());
  for (const auto& entry : waiters_.calls()) {
    Call& call = *entry.second;
    given.push_back({call.member().rank, call.parts().elements});
    if (!is_first()) continue;
    call.commit();
    co_await work_.pace(kEffortPerMessage);
  }
  const bool committed_several = is_first() && given.size() > 1;
  const uint64_t turn = parts_.scheduler.turn();
  Routine transferring = transfer_->run(std::move(given));
  co_await transferring;
  // Writes to clients may leave in any order. If the daemon died between two, one rank could have
  // its result while another, not knowing that it is committed, joined the next attempt.
  if (committed_several && turn == parts_.scheduler.turn()) co_await work_.pace(kEffortPerTurn);
  if (lasting_ && is_first()) co_await hand_out_roster();
}

Rope Job::listing() const {
  std::map<Rank, uint32_t> pids;
  for (const auto& [member, call] : waiters_.calls())
    pids[call->member().rank] = call->member().pid;
  const Self& self = parts_.self;
  Roster::Host host{{self.id, self.name(), lasting_->addresses}, self.machine.pid_space};
  for (const auto& [rank, pid] : pids) {
    host.ranks.append(rank);
    host.pids.push_back(pid);
  }
  Rope encoded;
  wire::Writer writer(encoded);
  writer(host);
  return encoded;
}

local::Members Job::take_roster(const Rope& listings) {
  const Roster head{membership_.job(), std::string(job_of(waiters_.name().job)), membership_.size(),
                    root() == parts_.self.id ? parts_.self.daemon() : parts_.peers.daemon(root())};
  const Bytes roster = encode_roster(head, schedule_.hosts(), listings);
  parts_.ledger.charge(uid(), roster);
  if (const auto attendance = attendance_.lock()) attendance->set_roster(roster);
  return {roster, root_label().name};
}

Routine Job::hand_out_roster() {
  const Rope members = local::encode(take_roster(transfer_->listings()));
  for (const auto& entry : waiters_.calls()) {
    entry.second->tell(members);
    co_await work_.pace(10 * kEffortPerItem + members.size() * kEffortPerByte);
  }
}

const std::shared_ptr<const Placement>& Job::placement() {
  if (placement_ || roster_.empty()) return placement_;
  try {
    Placement found = placement_in(roster_);
    if (found.host_of.size() != membership_.size() || found.hosts.size() != schedule_.hosts())
      return placement_;
    placement_ = std::make_shared<const Placement>(std::move(found));
    charge_.add(footprint(*placement_));
    work_.spend(membership_.size() * kEffortPerItem);
  } catch (const ParseError&) {  // NOLINT(bugprone-empty-catch): a transfer then finds no fit
  }
  return placement_;
}

// A daemon that is stopping has withdrawn by now, but the root may have answered first.
void Job::on_result(const mesh::Result& result) {
  if (result.round != round_ || transfer_ || is_over() || routine_) return;
  if (waiters_.calls().size() != membership_.ranks().size()) return;
  const Settings& settings = parts_.self.settings;
  if (result.payload_bytes > settings.max_result) return abort(result_too_large(settings));
  if (result.roster_bytes >= result.body.size())
    return abort({RDZV_PEER_FAILED, "the root sent no result"});
  undelivered_.clear();
  parts_.ledger.charge(uid(), result.body);
  Rope members;
  if (is_first()) {
    Rope listings;
    listings.append(result.body.slice(0, result.roster_bytes));
    const local::Members found = take_roster(listings);
    roster_ = Bytes(std::string(found.roster.view()));  // history may keep it, free of the charge
    charge_.add(roster_.size());
    members = local::encode(found);
  }
  // As in a transfer, no rank may have its result in the turn in which another is committed.
  if (committed_in_turn_ == parts_.scheduler.turn()) work_.spend(kEffortPerTurn);
  std::vector<OwnedCall> calls = end_round();
  Outcomes::Copy copy = copy_for_history(calls[0]->operation());
  parts_.outcomes.succeed(std::move(calls), std::move(members),
                          result.body.slice(result.roster_bytes), std::move(copy));
  carry_on();
}

void Job::on_data(const mesh::Data& data) {
  if (!is_active()) return;
  inbox_->add(data);
  if (transfer_ && (data.last || inbox_->overflow())) work_.start_within(0s);
}

void Job::work() {
  try {
    if (!routine_.resume()) return;
  } catch (const ParseError& error) {
    return abort({RDZV_PEER_FAILED,
                  fmt::format("{} was sent nonsense: {}", parts_.self.name(), error.what())});
  } catch (const Error& error) {
    return abort(error);
  } catch (const std::bad_alloc&) {
    return abort(parts_.ledger.out_of_memory());
  }
  routine_ = {};
  if (transfer_) complete_transfer();
}

void Job::send(mesh::HostIndex to, mesh::Data data) {
  const mesh::Daemon& partner = partners_[to];
  if (partner.id == 0 || partner.id == parts_.self.id) throw ParseError("a partner is missing");
  data.job = membership_.id();
  parts_.peers.send_data(partner, std::move(data));
  undelivered_[partner.id] = to;
  trouble_.start_within(kTroubleCheck);
}

void Job::complete_transfer() {
  const std::unique_ptr<Transfer> transfer = std::move(transfer_);
  if (!placement_) {
    placement_ = transfer->placement();
    charge_.add(footprint(*placement_));
  }
  std::vector<OwnedCall> calls = end_round();
  if (transfer->operation() == Operation::kEach) {
    for (OwnedCall& call : calls) {
      Table table = transfer->take_result(call->member().rank);
      parts_.outcomes.succeed(alone(std::move(call)), std::move(table), {});
    }
  } else {
    parts_.outcomes.succeed(std::move(calls), transfer->take_result(0),
                            copy_for_history(transfer->operation()));
  }
  carry_on();
}

std::vector<OwnedCall> Job::end_round() {
  inbox_->begin(++round_);
  if (const auto attendance = attendance_.lock()) attendance->on_completed();
  work_.spend(waiters_.calls().size() * 10 * kEffortPerItem);
  return waiters_.take_all();
}

Outcomes::Copy Job::copy_for_history(Operation operation) {
  if (operation != Operation::kExchange) return {};
  History::Exchange exchange{status(), placement_, nullptr, membership_.job(),
                             placement_ ? Bytes() : roster_};
  return {parts_.history.largest_table(),
          [&history = parts_.history, key = waiters_.name().job,
           exchange = std::move(exchange)](std::shared_ptr<const Rope> table) mutable {
            exchange.table = std::move(table);
            history.record_exchange(key, std::move(exchange));
          }};
}

void Job::carry_on() {
  if (is_over()) inbox_->begin(UINT32_MAX);
  if (stopping_) stop();
  settle();
}

// This host's ranks may have their result, and so ask nothing, while others wait for its data.
void Job::report_trouble() {
  if (undelivered_.empty()) return;
  trouble_.start(kTroubleCheck);
  mesh::Ask ask{.name = waiters_.name(), .job = membership_.id(), .round = sent_round_};
  ask.trouble = trouble();
  if (ask.trouble.empty() || !root_problem().empty()) return;
  parts_.peers.send(root(), uid(), std::move(ask));
}

std::string Job::trouble() const {
  for (const auto& [partner, index] : undelivered_) {
    const std::string problem = parts_.peers.problem(partner);
    if (problem.empty()) continue;
    return fmt::format("{} cannot deliver its data: {}", parts_.self.name(), problem);
  }
  return "";
}

}  // namespace rdzv
