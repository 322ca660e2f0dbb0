#include "client/library/job_client.hpp"

#include <fmt/core.h>
#include <sys/random.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "common/text.hpp"

namespace rdzv {
namespace {

// The daemon answers at most 250 ms after the deadline.
constexpr Duration kBackstop = 450ms;
constexpr Duration kLongestPause = 100ms;
// Bounds one step, so that a stream of notices cannot hold off the deadline or a cancel.
constexpr int kReadsPerStep = 64;

Ticket new_ticket() {
  Ticket ticket = 0;
  while (getrandom(&ticket, sizeof ticket, 0) != sizeof ticket) {
    if (errno != EINTR) throw Error(RDZV_IO, "cannot get random bytes: " + errno_text(errno));
  }
  return ticket;
}

}  // namespace

JobClient::JobClient(const rdzv_options& options)
    : plan_(plan_job(options, [](const char* name) { return std::getenv(name); })),
      words_(options.caller),
      on_notice_(options.on_notice),
      context_(options.context),
      owner_(getpid()),
      link_(plan_.socket),
      enters_((options.flags & RDZV_REPLACE) != 0),
      timeout_(plan_.timeout) {
  if (enters_ && is_pairwise()) {
    throw Error(RDZV_UNSUPPORTED, "the pairwise protocol cannot replace a rank");
  }
  if (enters_) ticket_ = new_ticket();
  for (const std::string& warning : plan_.warnings) notify(RDZV_WARNING, warning);
  link_.connect();
}

JobClient::JobClient(const JobClient& parent, std::shared_ptr<const Place> place)
    : plan_{.member = MeshRank{std::string(public_name(place->roster().job)), place->rank(),
                               place->roster().size},
            .socket = parent.plan_.socket,
            .digest = parent.plan_.digest},
      words_(parent.words_),
      on_notice_(parent.on_notice_),
      context_(parent.context_),
      owner_(parent.owner_),
      link_(plan_.socket),
      timeout_(parent.timeout()) {
  set_place(std::move(place));
  // So that the daemon sees at once if this process dies. A call would try again.
  if (link_.try_connect() != 0) return;
  join();
  link_.flush();
}

JobClient::~JobClient() {
  if (getpid() == owner_) leave(false);
}

void JobClient::set_step(std::string label) {
  if (is_pairwise() && !label.empty()) throw pairwise_has_no_steps("step " + quote(label), words_);
  step_ = std::move(label);
}

Origin JobClient::origin() {
  if (!origin_.job) {
    const auto* mesh = std::get_if<MeshRank>(&plan_.member);
    origin_.job = std::make_shared<Origin::Job>(
        Origin::Job{title(), joined_as(), plan_.socket, rank(), size(),
                    mesh != nullptr ? mesh->placement : plan_.network_placement});
  }
  return origin_;
}

const std::string& JobClient::name() const {
  return is_pairwise() ? std::get<PairwiseRank>(plan_.member).file
                       : std::get<MeshRank>(plan_.member).job;
}

std::string JobClient::joined_as() const {
  return name_with_step(name_with_secret(name(), plan_.digest), first_step_);
}

template <class Step>
auto JobClient::ending_call_on_failure(Step step) {
  try {
    return step();
  } catch (const Error& error) {
    if (call_) abandon(error);  // a harmless refusal has ended the call already
    throw;
  } catch (const std::exception& cause) {
    abandon(Error(RDZV_INTERNAL, cause.what()));
    throw;
  }
}

void JobClient::start(local::Call request) {
  require_no_call();
  if (broken_) throw Error(*broken_);
  if (ever_committed_ || enters_) {
    if (!step_.empty()) request.step = step_;
  } else if (!is_pairwise()) {
    ticket_ = new_ticket();
    first_step_ = step_.empty() ? plan_.step : step_;
  }
  begin(std::move(request));
}

void JobClient::begin(local::Call request) {
  const Duration limit = timeout();
  request.timeout_ms = to_ms(limit);
  request.wants_progress = on_notice_ != nullptr;
  const Time now = monotonic_now();
  Call& call = call_.emplace(Call{std::move(request), now, now + limit, false, now});
  calling_ = true;
  next_place_.reset();
  if (!call.request.step.empty() || is_succession(call.request.operation)) call.id = ++last_id_;
  ending_call_on_failure([&] {
    if (!wakeup_.is_cancelled()) link_.is_open() ? send(call) : dial(call);
    update_descriptor();
  });
}

std::optional<ResultBuffer> JobClient::finish() {
  require_owner();
  wakeup_.acknowledge();
  Call& call = current_call();
  return ending_call_on_failure([&] {
    std::optional<ResultBuffer> result = advance(call, true);
    update_descriptor();
    return result;
  });
}

ResultBuffer JobClient::wait() {
  Call& call = current_call();
  return ending_call_on_failure([&] {
    while (true) {
      wakeup_.wait(interest());
      if (std::optional<ResultBuffer> result = advance(call, false)) return std::move(*result);
    }
  });
}

int JobClient::descriptor() noexcept {
  const int fd = wakeup_.descriptor();
  return fd >= 0 && wakeup_.watch(interest()) ? fd : -1;
}

// A caller that is about to poll anyway saves a system call by not reading until there is no more.
std::optional<ResultBuffer> JobClient::advance(Call& call, bool read_all) {
  if (wakeup_.take_cancel()) throw Error(RDZV_CANCELLED, title() + ": the call was cancelled");
  const Time now = monotonic_now();
  if (!link_.is_open()) {
    if (now >= call.redial) dial(call);
    return std::nullopt;
  }
  // If it was this process that stood still, the answer may be waiting.
  const bool overdue = now >= call.deadline + kBackstop;
  link_.flush();
  for (int reads = read_all || overdue ? kReadsPerStep : 1; reads > 0; reads--) {
    const bool more = link_.read();
    if (std::optional<ResultBuffer> result = take_replies(call)) return result;
    if (!more) break;
  }
  if (link_.lost()) {
    on_lost(call);
  } else if (overdue) {
    throw Error(RDZV_TIMEOUT,
                fmt::format("{} timed out after {}: the local daemon at {} does not answer. Is "
                            "rdma-rendezvousd stopped or overloaded?",
                            title(), format_duration(call.deadline - call.started),
                            printable(link_.path())));
  }
  return std::nullopt;
}

void JobClient::dial(Call& call) {
  const Time now = monotonic_now();
  if (now >= call.deadline) {
    Error error = link_.unreachable(call.dial_error);
    error.message = fmt::format("{} gave up after {}: {}", title(),
                                format_duration(call.deadline - call.started), error.message);
    throw Error(error);
  }
  const int cause = link_.try_connect();
  if (cause == 0) return send(call);
  call.back_off(cause, now);
}

void JobClient::Call::back_off(int cause, Time now) {
  dial_error = cause;
  redial = std::min(now + pause, deadline);
  pause = std::min(pause * 2, kLongestPause);
}

void JobClient::join() {
  if (place_) {
    link_.queue(local::Rejoin{place_->roster(), rank(), rounds()});
    if (abandoned_) link_.queue(*abandoned_);
  } else if (is_pairwise()) {
    link_.queue(local::JoinPairwise{std::get<PairwiseRank>(plan_.member)});
  } else {
    local::JoinMesh join{std::get<MeshRank>(plan_.member), ticket_, true,
                         plan_.local_size.value_or(0)};
    join.quick = true;
    join.exposed_at = call_ ? call_->exposed_at : 0;
    join.member.job = joined_as();
    plan_.digest.empty() ? link_.queue(std::move(join))
                         : link_.queue(local::JoinWithSecret{std::move(join)});
  }
}

void JobClient::send(Call& call) {
  if (!link_.has_spoken()) join();
  local::Call& request = call.request;
  const auto elapsed = static_cast<uint64_t>((monotonic_now() - call.started) / 1ms);
  request.elapsed_ms = std::min(elapsed, request.timeout_ms - 1);
  if (enters_) {
    link_.queue(local::Call{Operation::kEnter, request.timeout_ms, request.elapsed_ms,
                            request.wants_progress});
  } else if (call.id == 0) {
    link_.queue(request);
  } else {
    link_.queue(local::tag(request, call.id, local::kSteps));
  }
  link_.flush();
}

std::optional<ResultBuffer> JobClient::take_replies(Call& call) {
  while (const std::optional<local::Reply> next = link_.next(call.id, late_replies_)) {
    const local::Reply& reply = *next;
    if (std::holds_alternative<local::Committed>(reply)) {
      call.committed = ever_committed_ = true;
    } else if (const auto* exposed = std::get_if<local::Exposed>(&reply)) {
      call.exposed_at = exposed->at;
    } else if (std::holds_alternative<local::Withheld>(reply)) {
      call.exposed_at = 0;
    } else if (const auto* notice = std::get_if<local::Notice>(&reply)) {
      notify(notice->progress ? RDZV_PROGRESS : RDZV_WARNING, notice->text);
    } else if (const auto* result = std::get_if<local::Result>(&reply)) {
      return take_result(call, *result);
    } else if (const auto* members = std::get_if<local::Members>(&reply)) {
      if (!place_) set_place(std::make_shared<Place>(members->roster, rank(), members->root));
    } else if (const auto* successor = std::get_if<local::Successor>(&reply)) {
      if (take_successor(call, *successor)) return ResultBuffer();
    } else if (const auto* failure = std::get_if<local::Failure>(&reply)) {
      Error error = explain(link_.error_of(*failure));
      const bool too_old =
          !place_ && error.message.find("does not know that request") != std::string::npos;
      if (too_old && !plan_.digest.empty()) {
        error.message = fmt::format(
            "{}: the local daemon at {} is too old to keep a secret. Upgrade rdma-rendezvousd",
            title(), printable(link_.path()));
      } else if (too_old && call.id != 0) {
        error.message = fmt::format(
            "{}: the local daemon at {} is too old for a step's label after the job's first call. "
            "Upgrade rdma-rendezvousd, or leave out the label {}",
            title(), printable(link_.path()), quote(call.request.step));
      }
      // With nothing committed, starting afresh is as good, and drops what is still unwritten.
      if (failure->harmless && ever_committed_) end_call();
      throw Error(std::move(error));
    }
  }
  return std::nullopt;
}

ResultBuffer JobClient::take_result(const Call& call, const local::Result& result) {
  ever_committed_ = true;
  const Operation operation = call.request.operation;
  ResultBuffer buffer =
      operation == Operation::kBarrier ? ResultBuffer() : link_.open_result(result);
  if (operation == Operation::kExchange && buffer.table().count() != size()) {
    throw link_.malformed(
        fmt::format("the result has {} parts for {} ranks", buffer.table().count(), size()));
  }
  origin_.call++;
  has_completed_a_call_ = true;
  if (operation == Operation::kExchange && !is_pairwise()) origin_.remembered_call = origin_.call;
  const bool splits = call.splits;
  end_call();
  if (!splits) return buffer;
  next_place_ = require_place("split")->in_subgroup(buffer.table(), rounds());
  return {};
}

// A daemon knows neither the caller's language nor how the job got its name.
Error JobClient::explain(Error error) const {
  std::string& message = error.message;
  const auto replace = [&](const std::string& old, const std::string& with) {
    const size_t at = message.rfind(old);
    if (at != std::string::npos) message.replace(at, old.size(), with);
    return at != std::string::npos;
  };
  // A daemon of release 1.0 takes the step for part of the name, and speaks of the command's flags.
  if (!first_step_.empty()) {
    replace(quote(name_with_step(name(), first_step_)),
            fmt::format("{}, step {}", quote(name()), quote(first_step_)));
  }
  const std::string root = words_.option("root", "HOST");
  const std::string advice =
      fmt::format("the same root, with {} or RDMA_RENDEZVOUS_ROOT=HOST", root);
  for (const char* phrase : {"the same --root HOST or RDMA_RENDEZVOUS_ROOT=HOST", "the same --root",
                             "the same root, as with RDMA_RENDEZVOUS_ROOT=HOST", "the same root"}) {
    if (replace(phrase, advice)) break;
  }
  if (is_pairwise() && !replace(" --mesh if", fmt::format(" {} if", words_.mesh()))) {
    replace("the mesh protocol", fmt::format("the mesh protocol ({})", words_.mesh()));
  }
  if (error.code == RDZV_TIMEOUT && !ever_committed_) message += plan_.advice;
  return error;
}

void JobClient::on_lost(Call& call) {
  if (is_pairwise() ? call.committed : ever_committed_ && !place_) {
    throw Error(RDZV_NO_DAEMON,
                fmt::format("{} lost the local daemon at {} after the job had begun. See why "
                            "rdma-rendezvousd stopped or restarted, then start the job again",
                            title(), printable(link_.path())));
  }
  disconnect();
  call.back_off(ECONNRESET, monotonic_now());
}

void JobClient::require_owner() const {
  if (getpid() == owner_) return;
  throw Error(RDZV_INVALID_ARGUMENT,
              fmt::format("{} belongs to process {}; a forked child may only {}", title(), owner_,
                          words_.leave()));
}

void JobClient::require_no_call() const {
  require_owner();
  if (!call_) return;
  throw Error(RDZV_INVALID_ARGUMENT,
              fmt::format("another call of this job is under way. {}", words_.finish_the_call()));
}

JobClient::Call& JobClient::current_call() {
  if (!call_) throw Error(RDZV_INVALID_ARGUMENT, "no call of this job is under way");
  return *call_;
}

Interest JobClient::interest() const {
  if (!call_) return {};
  if (wakeup_.is_cancelled()) return {.time = call_->started};
  if (!link_.is_open()) return {.time = call_->redial};
  return {link_.fd(), link_.events(), call_->deadline + kBackstop};
}

void JobClient::update_descriptor() {
  if (!wakeup_.watch(interest())) {
    throw Error(RDZV_IO, "cannot watch the daemon's socket: " + errno_text(errno));
  }
}

void JobClient::notify(rdzv_notice notice, const std::string& text) const {
  if (on_notice_ != nullptr) on_notice_(context_, notice, text.c_str());
}

std::string JobClient::title() const { return "job " + quote(name()); }

void JobClient::end_call() {
  call_.reset();
  calling_ = false;
  wakeup_.watch({});
}

void JobClient::abandon(const Error& error) {
  const bool may_have_been_used = ever_committed_ || (call_ && call_->exposed_at != 0);
  end_call();
  if (may_have_been_used && !is_pairwise() && !broken_) broken_ = error;
  if (place_) {
    if (!abandoned_) abandoned_ = {rounds(), error};
    if (!link_.has_spoken()) return;
    late_replies_ = true;
    link_.queue(*abandoned_);
    link_.flush();
    if (!link_.has_output()) return;
    // That is stuck behind a payload, so only leaving tells the others.
  }
  leave(error.code == RDZV_CANCELLED);
}

// Leave only words the others' error, so it is not worth waiting for room to send it.
void JobClient::leave(bool cancelled) noexcept {
  try {
    const auto say_so = [&] {
      link_.queue(local::Leave{cancelled});
      link_.flush();
    };
    if (link_.has_spoken()) say_so();
    // A daemon that has restarted would not notice, as long as this process lives.
    if (place_ && (!link_.has_spoken() || link_.write_failed())) {
      disconnect();
      if (link_.try_connect() == 0) {
        join();
        say_so();
      }
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
  disconnect();
}

void JobClient::disconnect() {
  wakeup_.watch({});
  link_.close();
  late_replies_ = false;
}

}  // namespace rdzv
