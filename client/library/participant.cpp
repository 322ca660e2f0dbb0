#include "client/library/participant.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "common/text.hpp"

namespace rdzv {
namespace {

constexpr Duration kLongestPause = 100ms;
// Bounds one step, so that a stream of notices cannot hold off the deadline or a cancel.
constexpr int kReadsPerStep = 64;

}  // namespace

Participant::Participant(LocalLink& link, JobPlan plan, Caller caller, bool enters)
    : link_(link), plan_(std::move(plan)), caller_(std::move(caller)), enters_(enters) {
  if (enters_ && is_pairwise()) {
    throw Error(RDZV_UNSUPPORTED, "the pairwise protocol cannot replace a rank, or add one");
  }
}

const std::string& Participant::name() const {
  return is_pairwise() ? std::get<PairwiseRank>(plan_.member).file
                       : std::get<MeshRank>(plan_.member).job;
}

std::string Participant::joined_as() const {
  return name_with_step(name_with_secret(name(), plan_.digest), first_step_);
}

std::string Participant::title() const { return "job " + quote(name()); }

void Participant::notify(rdzv_notice notice, const std::string& text) const {
  if (caller_.notify) caller_.notify(notice, text);
}

void Participant::set_step(std::string label) {
  if (is_pairwise() && !label.empty())
    throw pairwise_refusal("cannot carry the step " + quote(label), words());
  step_ = std::move(label);
}

void Participant::require_no_call() const {
  if (!calling_) return;
  throw Error(RDZV_INVALID_ARGUMENT,
              fmt::format("another call of this job is under way. {}", words().finish_the_call));
}

void Participant::start(local::Call request, Duration timeout, Time now) {
  require_no_call();
  if (broken_) throw Error(*broken_);
  if (enters_) ticket_ = caller_.new_ticket();
  if (ever_committed_ || enters_) {
    if (!step_.empty()) request.step = step_;
  } else if (!is_pairwise()) {
    ticket_ = caller_.new_ticket();
    first_step_ = step_.empty() ? plan_.step : step_;
  }
  begin(std::move(request), timeout, now);
}

void Participant::begin(local::Call request, Duration timeout, Time now) {
  request.timeout_ms = to_ms(timeout);
  request.wants_progress = static_cast<bool>(caller_.notify);
  const bool has_id = !request.step.empty() || is_succession(request.operation);
  call_ = {std::move(request), now, now + timeout, false, now};
  if (has_id) call_.id = ++last_id_;
  calling_ = true;
  next_place_.reset();
}

void Participant::end_call() {
  call_ = {};
  calling_ = false;
}

void Participant::dispatch(Time now) { link_.is_open() ? send(now) : dial(now); }

Time Participant::wake_time() const {
  return link_.is_open() ? call_.deadline + kBackstop : call_.redial;
}

std::optional<ResultBuffer> Participant::advance(Time now, bool read_all) {
  if (!link_.is_open()) {
    if (now >= call_.redial) dial(now);
    return std::nullopt;
  }
  // If it was this process that stood still, the answer may be waiting.
  const bool overdue = now >= call_.deadline + kBackstop;
  link_.flush();
  for (int reads = read_all || overdue ? kReadsPerStep : 1; reads > 0; reads--) {
    const bool more = link_.read();
    if (std::optional<ResultBuffer> result = take_replies(now)) return result;
    if (!more || !link_.is_open()) break;
  }
  if (link_.lost()) {
    on_lost(now);
  } else if (overdue) {
    throw Error(RDZV_TIMEOUT,
                fmt::format("{} timed out after {}: the local daemon at {} does not answer. Is "
                            "rdma-rendezvousd stopped or overloaded?",
                            title(), format_duration(call_.deadline - call_.started),
                            printable(link_.path())));
  }
  return std::nullopt;
}

void Participant::dial(Time now) {
  if (now >= call_.deadline) {
    Error error = link_.unreachable(call_.dial_error);
    error.message = fmt::format("{} gave up after {}: {}", title(),
                                format_duration(call_.deadline - call_.started), error.message);
    throw Error(error);
  }
  const int cause = link_.try_connect();
  cause == 0 ? send(now) : call_.back_off(cause, now);
}

void Participant::Call::back_off(int cause, Time now) {
  dial_error = cause;
  redial = std::min(now + pause, deadline);
  pause = std::min(pause * 2, kLongestPause);
}

void Participant::join() {
  if (place_) {
    link_.queue(local::Rejoin{place_->roster(), rank(), rounds_, !commitment_ && !succeeded_});
    if (abandoned_) link_.queue(*abandoned_);
  } else if (is_pairwise()) {
    link_.queue(local::JoinPairwise{std::get<PairwiseRank>(plan_.member)});
  } else {
    local::JoinMesh join{std::get<MeshRank>(plan_.member), ticket_, true,
                         plan_.local_size.value_or(0)};
    join.member.job = joined_as();
    join.member.age = age_now(plan_.starts);
    link_.queue(std::move(join));
  }
}

void Participant::send(Time now) {
  if (!link_.has_spoken()) join();
  local::Call& request = call_.request;
  const auto elapsed = static_cast<uint64_t>((now - call_.started) / 1ms);
  request.elapsed_ms = std::min(elapsed, request.timeout_ms - 1);
  if (enters_ && request.operation != Operation::kEnterAny) {
    link_.queue(local::Call{Operation::kEnter, request.timeout_ms, request.elapsed_ms,
                            request.wants_progress});
  } else if (call_.id == 0) {
    link_.queue(request);
  } else {
    link_.queue(local::tag(request, call_.id));
  }
  link_.flush();
}

std::optional<ResultBuffer> Participant::take_replies(Time now) {
  while (const std::optional<local::Reply> next = link_.next(call_.id, late_replies_)) {
    const local::Reply& reply = *next;
    if (std::holds_alternative<local::Committed>(reply)) {
      call_.committed = ever_committed_ = true;
    } else if (const auto* notice = std::get_if<local::Notice>(&reply)) {
      notify(notice->progress ? RDZV_PROGRESS : RDZV_WARNING, notice->text);
    } else if (const auto* result = std::get_if<local::Result>(&reply)) {
      return take_result(*result);
    } else if (const auto* members = std::get_if<local::Members>(&reply)) {
      take_members(*members);
    } else if (const auto* successor = std::get_if<local::Successor>(&reply)) {
      if (take_successor(*successor, now)) return ResultBuffer();
    } else if (const auto* failure = std::get_if<local::Failure>(&reply)) {
      // With nothing committed, starting afresh is as good, and drops what is still unwritten.
      if (failure->harmless && ever_committed_) end_call();
      throw explain(link_.error_of(*failure));
    }
  }
  return std::nullopt;
}

ResultBuffer Participant::take_result(const local::Result& result) {
  ever_committed_ = true;
  const Operation operation = call_.request.operation;
  ResultBuffer buffer = only_passes(operation) ? ResultBuffer() : link_.open_result(result);
  const bool splits = call_.splits;
  if ((splits || operation == Operation::kExchange) && buffer.table().count() != size()) {
    throw link_.malformed(
        fmt::format("the result has {} parts for {} ranks", buffer.table().count(), size()));
  }
  rounds_++;
  if (operation == Operation::kExchange && !is_pairwise()) latest_exchange_ = rounds_;
  end_call();
  if (operation == Operation::kGrow) next_place_.emplace();
  if (!splits) return buffer;
  next_place_ = require_place("split")->in_subgroup(buffer.table(), rounds_, ++splits_);
  return {};
}

// A daemon knows neither the caller's language nor how the job got its name.
Error Participant::explain(Error error) const {
  std::string& message = error.message;
  const auto replace = [&](const std::string& old, const std::string& with) {
    const size_t at = message.rfind(old);
    if (at != std::string::npos) message.replace(at, old.size(), with);
    return at != std::string::npos;
  };
  const std::string advice = fmt::format("the same root, with {} or RDMA_RENDEZVOUS_ROOT=HOST",
                                         words().option("root", "HOST"));
  if (!replace("the same root, as with RDMA_RENDEZVOUS_ROOT=HOST", advice)) {
    replace("the same root", advice);
  }
  if (is_pairwise()) {
    replace("the mesh protocol", fmt::format("the mesh protocol ({})", words().mesh));
  }
  if (error.code == RDZV_TIMEOUT && !ever_committed_) message += plan_.advice;
  return error;
}

void Participant::on_lost(Time now) {
  if (is_pairwise() ? call_.committed : ever_committed_ && !place_) {
    throw Error(RDZV_NO_DAEMON,
                fmt::format("{} lost the local daemon at {} after the job had begun. See why "
                            "rdma-rendezvousd stopped or restarted, then start the job again",
                            title(), printable(link_.path())));
  }
  disconnect();
  call_.back_off(ECONNRESET, now);
}

// A job with no roster could make the call again, and would meet the others' next one if they have
// gone on. Replies that nobody has read yet tell whether they may have.
void Participant::cancel() {
  const Error cancelled(RDZV_CANCELLED, title() + ": the call was cancelled");
  for (int reads = kReadsPerStep; reads > 0 && !place_ && link_.is_open(); reads--) {
    const bool more = link_.read();
    while (const std::optional<local::Reply> reply = link_.next(call_.id)) {
      if (std::holds_alternative<local::Committed>(*reply)) ever_committed_ = true;
      if (std::holds_alternative<local::Result>(*reply)) broken_ = cancelled;
    }
    if (!more) break;
  }
  throw Error(cancelled);
}

void Participant::give_up(const std::exception& cause) {
  if (!calling_) return;  // a harmless refusal has ended the call already
  const bool has_no_rank = call_.request.operation == Operation::kEnterAny;
  end_call();
  const auto* known = dynamic_cast<const Error*>(&cause);
  const Error error = known != nullptr ? *known : Error(RDZV_INTERNAL, cause.what());
  if ((has_no_rank || ever_committed_) && !is_pairwise() && !broken_) broken_ = error;
  if (error.code == RDZV_EVICTED) {
    broken_ = out_ = error;
    return disconnect();
  }
  if (place_) {
    if (!abandoned_) abandoned_ = {rounds_, error};
    if (!link_.has_spoken()) return;
    late_replies_ = true;
    link_.queue(*abandoned_);
    link_.flush();
    if (!link_.has_output()) return;
    // That is stuck behind a payload, so only leaving tells the others.
  }
  leave(error.code == RDZV_CANCELLED);
  if (!place_) return;
  out_.emplace(
      RDZV_PEER_FAILED,
      fmt::format(
          "rank {} has had to leave {}, since it gave up a call whose payload it was still sending",
          rank(), title()),
      RankSet{rank()});
}

// Leave only words the others' error, so it is not worth waiting for room to send it.
void Participant::leave(bool cancelled) noexcept {
  try {
    const local::Leave farewell{cancelled || enters_};
    if (link_.has_spoken()) {
      link_.queue(farewell);
      link_.flush();
    }
    // A daemon that has restarted would not notice, as long as this process lives.
    if (place_ && !out_ && (!link_.has_spoken() || link_.write_failed())) {
      disconnect();
      join();
      link_.queue(farewell);
      link_.try_connect() == 0 ? link_.flush() : link_.postpone_output();
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
  disconnect();
}

void Participant::disconnect() {
  link_.close();
  late_replies_ = false;
}

}  // namespace rdzv
