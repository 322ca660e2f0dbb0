#include "client/library/job_client.hpp"

#include <fmt/core.h>
#include <sys/random.h>

#include <cerrno>
#include <cstdlib>

#include "common/text.hpp"

namespace rdzv {
namespace {

Ticket new_ticket() {
  Ticket ticket = 0;
  while (getrandom(&ticket, sizeof ticket, 0) != sizeof ticket) {
    if (errno != EINTR) throw Error(RDZV_IO, "cannot get random bytes: " + errno_text(errno));
  }
  return ticket;
}

Participant::Caller caller_of(const rdzv_options& options) {
  Participant::Caller caller{Wording::of(options.caller), new_ticket};
  if (options.on_notice == nullptr) return caller;
  caller.notify = [handler = options.on_notice, context = options.context](
                      rdzv_notice notice, const std::string& text) {
    handler(context, notice, text.c_str());
  };
  return caller;
}

// A process that waits for a grow is planned as one rank of a job that may span hosts.
JobPlan plan_of(rdzv_options options) {
  const auto variable = [](const char* name) { return std::getenv(name); };
  if ((options.flags & RDZV_GROW) == 0) return plan_job(options, variable);
  if (options.rank != -1 || options.size != 0 || (options.flags & RDZV_REPLACE) != 0) {
    throw Error(RDZV_INVALID_ARGUMENT,
                "a process that waits for a grow is given its rank and size by the job, so it "
                "can name neither, nor replace a rank");
  }
  options.flags &= ~uint64_t{RDZV_GROW};
  rdzv_options anywhere = options;
  anywhere.rank = 0;
  anywhere.size = 2;
  try {
    return plan_job(anywhere, variable);
  } catch (const Error&) {
    const std::exception_ptr first = std::current_exception();
    // A launcher's name goes only with its own numbers, which a rank that was evicted still has.
    try {
      return plan_job(options, variable);
    } catch (const Error&) {
      std::rethrow_exception(first);
    }
  }
}

}  // namespace

JobClient::JobClient(const rdzv_options& options) : JobClient(options, plan_of(options)) {}

JobClient::JobClient(const rdzv_options& options, JobPlan plan)
    : link_(plan.socket),
      participant_(link_, std::move(plan), caller_of(options),
                   (options.flags & (RDZV_REPLACE | RDZV_GROW)) != 0),
      timeout_(participant_.plan().timeout) {
  for (const std::string& text : participant_.plan().warnings)
    participant_.notify(RDZV_WARNING, text);
  link_.connect();
  if ((options.flags & RDZV_GROW) == 0) return;
  participant_.start_entering(timeout(), monotonic_now());
  dispatch();
}

JobClient::JobClient(const JobClient& parent, std::shared_ptr<const Place> place)
    : link_(parent.link_.path()),
      participant_(link_, parent.participant_, std::move(place)),
      timeout_(parent.timeout()) {
  participant_.announce();
}

JobClient::~JobClient() {
  if (getpid() == owner_) participant_.leave();
}

Origin JobClient::origin() {
  if (!origin_) {
    const JobPlan& plan = participant_.plan();
    const auto* mesh = std::get_if<MeshRank>(&plan.member);
    origin_ = std::make_shared<Origin::Job>(
        Origin::Job{participant_.title(), participant_.joined_as(), plan.socket, plan.rank(),
                    plan.size(), mesh != nullptr ? mesh->placement : plan.network_placement});
  }
  return {origin_, participant_.rounds(), participant_.latest_exchange()};
}

// Takes a step of the call under way, which any exception ends.
template <class Step>
void JobClient::drive(Step step) {
  if (!participant_.is_calling())
    throw Error(RDZV_INVALID_ARGUMENT, "no call of this job is under way");
  try {
    step();
    link_.watch(interest());
  } catch (const std::exception& cause) {
    link_.wakeup.watch({});
    pairs_.reset();
    participant_.give_up(cause);
    throw;
  }
}

void JobClient::start(local::Call request) {
  require_owner();
  std::optional<ExchangedPairs> pairs = ExchangedPairs::of(participant_, request);
  participant_.start(std::move(request), timeout(), monotonic_now());
  pairs_ = std::move(pairs);
  dispatch();
}

void JobClient::start_succession(Operation operation, bool evicts) {
  require_owner();
  participant_.start_succession(operation, timeout(), monotonic_now(), evicts);
  dispatch();
}

void JobClient::start_grow(Intake intake) {
  require_owner();
  participant_.start_grow(intake, timeout(), monotonic_now());
  dispatch();
}

void JobClient::start_split(int64_t color, int64_t key) {
  require_owner();
  participant_.start_split(color, key, timeout(), monotonic_now());
  dispatch();
}

void JobClient::dispatch() {
  drive([&] {
    if (!link_.wakeup.is_cancelled()) participant_.dispatch(monotonic_now());
  });
}

std::optional<ResultBuffer> JobClient::finish() {
  require_owner();
  link_.wakeup.acknowledge();
  std::optional<ResultBuffer> result;
  drive([&] { result = advance(true); });
  return result;
}

ResultBuffer JobClient::wait() {
  ResultBuffer buffer;
  drive([&] {
    std::optional<ResultBuffer> result;
    for (; !result; result = advance(false)) link_.wakeup.wait(interest());
    buffer = std::move(*result);
  });
  return buffer;
}

std::optional<ResultBuffer> JobClient::advance(bool read_all) {
  if (link_.wakeup.take_cancel()) participant_.cancel();
  std::optional<ResultBuffer> result = participant_.advance(monotonic_now(), read_all);
  if (result && pairs_) {
    pairs_->show(participant_, result->table());
    pairs_.reset();
  }
  return result;
}

Interest JobClient::interest() const {
  if (!participant_.is_calling()) return {};
  if (link_.wakeup.is_cancelled()) return {.time = Time(1us)};
  return link_.interest(participant_.wake_time());
}

int JobClient::descriptor() noexcept {
  const int fd = link_.wakeup.descriptor();
  return fd >= 0 && link_.wakeup.watch(interest()) ? fd : -1;
}

std::shared_ptr<const Place> JobClient::take_next_place() {
  require_owner();
  return participant_.take_next_place();
}

void JobClient::require_owner() const {
  if (getpid() == owner_) return;
  throw Error(RDZV_INVALID_ARGUMENT,
              fmt::format("{} belongs to process {}; a forked child may only {}",
                          participant_.title(), owner_, participant_.words().leave));
}

LossWatch& JobClient::loss_watch() {
  require_owner();
  if (!watch_) {
    watch_ =
        std::make_unique<LossWatch>(link_.path(), participant_.require_place("wait for a loss"));
  }
  return *watch_;
}

const std::vector<rdzv_loss>& JobClient::wait_for_loss(Duration timeout) {
  LossWatch& watch = loss_watch();
  watch.wakeup().take_cancel();  // it came too late for the wait before
  const std::unique_ptr<JobClient, void (*)(JobClient*)> watching(
      this, [](JobClient* job) { job->watching_ = nullptr; });
  watching_ = &watch;
  if (!participant_.is_calling() && link_.wakeup.is_cancelled()) watch.wakeup().cancel();
  try {
    return watch.wait(timeout, timeout_);
  } catch (const Error& error) {
    if (error.code == RDZV_CANCELLED && !participant_.is_calling()) link_.wakeup.take_cancel();
    throw;
  }
}

void JobClient::cancel() noexcept {
  link_.wakeup.cancel();
  if (LossWatch* watch = watching_) watch->wakeup().cancel();
}

}  // namespace rdzv
