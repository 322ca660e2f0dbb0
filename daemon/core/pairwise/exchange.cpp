#include "daemon/core/pairwise/exchange.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "daemon/core/report/wording.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {
namespace {

constexpr size_t kMostWarnings = 16;
constexpr size_t kMostRanksNamed = 256;
constexpr size_t kExchangeBytes = 4096;
constexpr size_t kBytesPerRank = 256;  // that has been heard, with its addresses

// A peer sees only the value, so this rank's own copy must not keep the space around it.
Bytes payload_of(const Call& call) {
  const Bytes& parts = call.parts().elements;
  if (parts.empty()) return Bytes("null");
  Cursor fields = Cursor({&parts, 1}).sized();
  const PartRef part = PartRef::read(fields);
  const std::string_view value = trim(parts.view().substr(part.offset, part.size));
  return parts.slice(value.data() - parts.view().data(), value.size());
}

}  // namespace

PairwiseExchange::PairwiseExchange(const Surroundings& net, Ledger& ledger, OwnedCall call,
                                   std::shared_ptr<const PairwiseRank> rank, Port& port,
                                   const std::string& key, Callbacks callbacks)
    : net_(net),
      ledger_(ledger),
      uid_(call->uid()),
      call_(std::move(call)),
      shared_rank_(std::move(rank)),
      rank_(*shared_rank_),
      size_(rank_.hosts.size()),
      port_(port),
      callbacks_(std::move(callbacks)),
      holding_(ledger, uid_, Ledger::Resource::kJob, key),
      memory_(ledger, uid_, kExchangeBytes),
      began_(net.scheduler.now()),
      calling_(rank_.rank),
      progress_(net.scheduler, uid_, [this] {
        call_->show_progress(
            fmt::format("{} of {} ranks; waiting for {}", heard_.size(), size_, diagnose().brief));
        progress_.spend(kMostRanksNamed * 10 * kEffortPerItem);
        progress_.start(1s);
      }) {}

void PairwiseExchange::start() {
  call_->at_deadline([this] { time_out(); });
  port_.hold(call_->member().pid);
  const Bytes& own = heard_[rank_.rank] = payload_of(*call_);
  result_bytes_ = own.size();
  frame_ = pairwise::encode(rank_.rank, own);
  ledger_.charge(uid_, frame_);
  if (call_->wants_progress()) progress_.start(250ms);
  if (rank_.rank == 0) return call_next();
  const HostPort& here = rank_.hosts[rank_.rank];
  lookup_ = std::make_unique<Lookup>(net_, uid_, here, [this](const auto& found) {
    if (!found.empty()) listen(found);
  });
}

void PairwiseExchange::listen(const std::vector<Address>& addresses) {
  const HostPort& own = rank_.hosts[rank_.rank];
  std::vector<Address> local = addresses;
  std::erase_if(local, [&](const Address& address) { return !net_.self.is_local(address); });
  // An address that has only just been added is not known to be local. Binding it will tell.
  if (local.empty()) local = {addresses[0]};
  std::vector<Address> others(local.begin() + 1, local.end());
  // Debian maps a host's own name to 127.0.1.1, while other hosts dial its real addresses.
  const bool spans_hosts = std::any_of(rank_.hosts.begin(), rank_.hosts.end(),
                                       [&](const HostPort& each) { return each.host != own.host; });
  if (spans_hosts && !Address::from_literal(own.host) && lower(own.host) != "localhost" &&
      std::all_of(local.begin(), local.end(), [](const Address& a) { return a.is_loopback(); })) {
    for (const Address& address : net_.self.machine.interfaces) {
      if (address.is_loopback() || address.is_link_local()) continue;
      others.push_back(address.with_port(own.port));
    }
  }
  // IPv4 is the one to insist on, since "localhost" lists ::1 even where IPv6 is off.
  const auto v4 = std::find_if(others.begin(), others.end(), [](auto& a) { return a.is_v4(); });
  if (!local[0].is_v4() && v4 != others.end()) std::swap(local[0], *v4);
  listening_ = true;
  port_.serve(
      {local[0]}, std::move(others),
      {frame_, call_->timeout(), [this] { return rank_.rank + 1 - heard_.size(); },
       [this] { call_->commit(); },
       [this](const Address& from, pairwise::Frame frame) { on_lower(from, std::move(frame)); },
       [this](const std::string& what) { oddity_ = "a connection from " + what; },
       [this](const Fault& fault) { cannot_listen(fault); }});
}

void PairwiseExchange::cannot_listen(const Fault& fault) {
  const std::string question =
      fault.cause == Fault::Cause::kInUse
          ? "Is another job using that port?"
          : fmt::format("Is {} that rank's host?", net_.self.settings.name);
  fail({RDZV_IO,
        fmt::format("rank {} cannot listen on {}: {}. {}", rank_.rank,
                    rank_.hosts[rank_.rank].text(), fault.text, question),
        {rank_.rank}});
}

void PairwiseExchange::on_lower(const Address& from, pairwise::Frame frame) {
  if (frame.rank >= rank_.rank) {
    return warn(
        fmt::format("ignored a frame from {}, which calls itself rank {}: that is out of range",
                    from.host(), frame.rank));
  }
  store(from.host(), std::move(frame));
  if (overflow_) return fail(*overflow_);
  if (heard_.size() <= rank_.rank) return;
  port_.stop_serving();
  call_next();
}

void PairwiseExchange::call_next() {
  net_.scheduler.retire(std::move(outgoing_));
  if (overflow_) return fail(*overflow_);
  if (++calling_ == size_) return finish();
  const HostPort& host = rank_.hosts[calling_];
  OutgoingCall::Callbacks callbacks{
      [this, &host](pairwise::Frame frame) -> std::optional<Error> {
        if (frame.rank != calling_) {
          return Error(RDZV_MISMATCH,
                       fmt::format("{} answered as rank {}. Do all ranks have the same network "
                                   "file, and is no other job using its ports?",
                                   host.text(), frame.rank));
        }
        call_->commit();
        store(host.text(), std::move(frame));
        return std::nullopt;
      },
      [this] { call_next(); },
      [this](const Error& error) {
        fail({error.code, fmt::format("rank {} at {}", calling_, error.message), {calling_}});
      }};
  outgoing_ = std::make_unique<OutgoingCall>(net_, ledger_, uid_, host, frame_,
                                             std::max<Duration>(from_ms(rank_.retry_delay_ms), 1ms),
                                             addresses_, std::move(callbacks));
}

void PairwiseExchange::store(const std::string& from, pairwise::Frame frame) {
  const auto [slot, added] = heard_.try_emplace(static_cast<Rank>(frame.rank));
  result_bytes_ += frame.data.size() - slot->second.size();
  slot->second = std::move(frame.data);
  if (!added) {
    warn(fmt::format("a duplicate frame for rank {}, from {}, replaces the earlier one", frame.rank,
                     from));
  }
  overflow_ = result_bytes_ > net_.self.settings.max_result
                  ? result_too_large(net_.self.settings)
                  : memory_.try_set(kExchangeBytes + heard_.size() * kBytesPerRank);
}

void PairwiseExchange::warn(const std::string& text) {
  oddity_ = text;
  if (warnings_++ < kMostWarnings) call_->warn(text);
  net_.io.log(LogLevel::kWarning, "pairwise",
              fmt::format("rank {} of {}: {}", rank_.rank, quote(rank_.file), text));
}

mesh::Diagnosis PairwiseExchange::diagnose() const {
  Findings findings;
  if (outgoing_) {
    findings.missing(calling_, 1, rank_.hosts[calling_].host,
                     "never arrived; " + outgoing_->problem());
  } else if (!listening_) {
    findings.note(lookup_->problem());
  } else {
    add_unheard(findings);
  }
  if (!oddity_.empty()) findings.note("meanwhile, " + oddity_);
  return findings.diagnosis();
}

void PairwiseExchange::add_unheard(Findings& findings) const {
  const std::string never = fmt::format(
      "never dialled {}: not started, or waiting for another rank", rank_.hosts[rank_.rank].text());
  size_t named = 0;
  Rank rank = 0;
  for (auto heard = heard_.begin(); rank < rank_.rank; rank = (heard++)->first + 1) {
    for (; rank < heard->first && named < kMostRanksNamed; rank++, named++) {
      const HostPort& host = rank_.hosts[rank];
      findings.add(callbacks_.waited_here(host)
                       ? findings.cause(host.host, "arrived, but had to wait for another rank",
                                        Findings::Blame::kExcused)
                       : findings.cause(host.host, never),
                   rank);
    }
    findings.missing(rank, heard->first - rank, "", never);
  }
}

JobStatus PairwiseExchange::status() const {
  JobStatus job{rank_.file, uid_, true, size_, "", JobState::kWaiting};
  job.age_ms = to_ms(net_.scheduler.now() - began_);
  job.local_ranks = {rank_.rank};
  if (calling_ == size_) return job;
  mesh::Diagnosis why = diagnose();
  job.missing = std::move(why.missing);
  job.detail = std::move(why.text);
  return job;
}

void PairwiseExchange::time_out() {
  if (const std::optional<Fault> fault = port_.blocked()) return cannot_listen(*fault);
  const mesh::Diagnosis why = diagnose();
  fail({RDZV_TIMEOUT, why.text, why.missing}, call_->timed_out());
}

void PairwiseExchange::leave(mesh::Departure departure) {
  JobStatus job = status();
  job.state = JobState::kFailed;
  job.detail = fmt::format("rank {} {}", rank_.rank, departure_text(departure));
  end({std::move(job)}, false);
}

void PairwiseExchange::finish() {
  Table table;
  try {
    if (call_->operation() == Operation::kExchange) table = make_table();
  } catch (const Error& error) {
    return fail(error);
  }
  JobStatus job = status();
  job.state = JobState::kDone;
  job.rounds = 1;
  end({std::move(job), std::move(call_), std::move(table)}, false);
}

Table PairwiseExchange::make_table() const {
  const auto storage = std::make_shared<Storage>(ledger_, uid_);
  Table table(storage);
  for (const auto& [rank, payload] : heard_)
    table.add({rank, Kind::kJson, storage->keep({payload})});
  return table;
}

void PairwiseExchange::fail(const Error& error, const std::string& outcome) {
  JobStatus job{rank_.file, uid_, true, size_, "", JobState::kFailed};
  job.local_ranks = {rank_.rank};
  job.detail = fmt::format("the pairwise job of {} {}: {} (uid {})", quote(rank_.file), outcome,
                           error.message, uid_);
  if (error.code == RDZV_TIMEOUT) job.missing = error.ranks;
  call_->fail({error.code, job.detail, error.ranks});
  end({std::move(job)}, error.code == RDZV_TIMEOUT);
}

void PairwiseExchange::end(Outcome outcome, bool timed_out) {
  call_.reset();
  port_.release(timed_out);
  callbacks_.ended(std::move(outcome));
}

}  // namespace rdzv
