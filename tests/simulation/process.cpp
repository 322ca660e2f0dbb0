#include "tests/simulation/process.hpp"

#include <fmt/core.h>

#include <utility>

namespace rdzv::sim {
namespace {

// Of a first call, or at a successor.
constexpr size_t kMostRetries = 3;

Script with_pid(World& world, Script script) {
  if (script.pid == 0) script.pid = 1 + (world.random() >> 42);
  return script;
}

Participant new_participant(World& world, LocalLink& link, const Script& script) {
  JobPlan plan{.member = script.member, .step = script.step, .digest = script.digest};
  if (script.local_size != 0) plan.local_size = script.local_size;
  Participant::Caller caller{Wording::of(RDZV_CALLER_PYTHON), [&world] { return world.random(); }};
  if (script.pid % 2 == 0) caller.notify = [](rdzv_notice, const std::string&) {};
  return {link, std::move(plan), std::move(caller), script.enters};
}

std::string name_of(const Roster& roster) {
  return fmt::format("{}#{:x}", public_name(roster.job), roster.id);
}

}  // namespace

Process::Process(World& world, Network& network, Node& node, HostId host, Observer& observer,
                 Script script, const Process* parent, std::shared_ptr<const Place> place)
    : world_(world),
      network_(network),
      node_(node),
      host_(host),
      observer_(observer),
      script_(with_pid(world, std::move(script))),
      link_(world, network, node, script_.uid, script_.pid, [this] { poll(); }),
      participant_(parent ? Participant(link_, parent->participant_, place)
                          : new_participant(world, link_, script_)),
      job_name_(participant_.name()),
      place_(std::move(place)) {
  node_.start_process(script_.pid);
  if (!script_.digest.empty()) job_name_ += " with secret " + script_.digest.substr(0, 1);
  if (!script_.step.empty()) job_name_ += " at " + script_.step;
  if (parent == nullptr) return;
  job_name_ = name_of(place_->roster());
  called_at_ = world_.now();
  participant_.announce();
}

std::string Process::title() const {
  return fmt::format("rank {} of {} (uid {}, {}, process {})", rank(), job_name_, script_.uid,
                     Network::name_of(host_), script_.pid);
}

std::optional<Error> Process::error() const {
  return errors_.empty() ? std::nullopt : std::optional(errors_.back());
}

void Process::start() {
  if (!network_.powered(host_)) return kill();
  if (ended_) return;
  if (!place_ && script_.takes_any_rank) {
    return begin([this] { participant_.start_entering(script_.timeout, world_.now()); });
  }
  if (!place_) return call();
  observer_.on_roster(*this);
  if (script_.watches) watch();
  later(world_.up_to(script_.longest_pause), &Process::call);
}

void Process::kill() {
  if (!ended_) {
    if (world_.tracing()) world_.trace(title(), "is killed");
    exit();
  }
  Process* const origin = std::exchange(origin_, nullptr);
  for (Process* other : {next, subgroup, origin}) {
    if (other != nullptr) other->kill();
  }
}

void Process::cancel() {
  if (!ended_ && is_calling()) drive([this] { participant_.cancel(); });
}

void Process::release() {
  const bool is_held = std::exchange(script_.held_before, std::nullopt) == completed();
  if (is_held) later(0us, &Process::call);
}

void Process::watch() {
  if (watcher_ || ended_) return;
  watcher_ = std::make_unique<Watcher>(world_, network_, node_, script_.uid, script_.pid, place_,
                                       [this] { observer_.on_losses(*this); });
}

void Process::call() {
  if (script_.held_before == completed() || is_calling() || (place_ && !errors_.empty())) return;
  if (completed() == script_.calls.size()) {
    if (script_.stays) return;
    participant_.leave();
    return exit();
  }
  if (world_.tracing()) world_.trace(title(), fmt::format("makes call {}", completed()));
  const bool is_first = !place_ && !script_.enters;
  if (script_.labels && !is_first) participant_.set_step(fmt::format("step {}", completed()));
  std::vector<Part> parts = observer_.on_call(*this);
  begin([&] {
    if (splits()) {
      const Split& split = script_.split.value();
      return participant_.start_split(split.color_of(rank()), split.key_of(rank()), script_.timeout,
                                      world_.now());
    }
    if (operation() == Operation::kGrow) {
      return participant_.start_grow(script_.intake, script_.timeout, world_.now());
    }
    participant_.start({.operation = operation(), .parts = std::move(parts)}, script_.timeout,
                       world_.now());
  });
}

void Process::recover() {
  if (world_.tracing()) world_.trace(title(), "asks for a successor");
  recovering_ = true;
  begin([this] {
    participant_.start_succession(script_.recovery.value(), script_.timeout, world_.now(),
                                  script_.evicts);
  });
}

void Process::begin(const std::function<void()>& start) {
  called_at_ = world_.now();
  drive([&] {
    start();
    participant_.dispatch(world_.now());
  });
}

void Process::drive(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    return fail(error);
  } catch (const ParseError& error) {
    return fail({RDZV_INTERNAL, error.what()});
  }
  if (!is_calling()) return;
  const Time wake = link_.is_ready() ? world_.now() : participant_.wake_time();
  if (wake == alarm_) return;
  world_.at(alarm_ = wake, [this, wake] {
    if (wake != alarm_) return;
    alarm_ = {};
    poll();
  });
}

// Between calls the library reads nothing.
void Process::poll() {
  if (ended_ || !is_calling()) return;
  bool done = false;
  const bool is_entering = !place_ && script_.takes_any_rank;
  drive([&] {
    try {
      done = participant_.advance(world_.now(), true).has_value();
    } catch (const Error&) {
      note_place();
      throw;
    }
    note_place();
  });
  if (!done) return;
  if (is_entering) return later(world_.up_to(script_.longest_pause), &Process::call);
  const bool may_follow = recovering_ || operation() == Operation::kGrow;
  std::shared_ptr<const Place> place = may_follow ? participant_.take_next_place() : nullptr;
  place ? on_successor(std::move(place)) : on_result();
}

void Process::note_place() {
  std::shared_ptr<const Place> place = participant_.place();
  if (place_ || !place) return;
  place->roster();  // throws if it is malformed
  place_ = std::move(place);
  if (script_.enters) {
    script_.held_before.reset();
    job_name_ = name_of(place_->roster());
    observer_.on_successor(*this, nullptr, place_->roster());
  }
  observer_.on_roster(*this);
  if (script_.watches) watch();
}

void Process::on_result() {
  if (world_.tracing()) world_.trace(title(), fmt::format("completes call {}", completed_));
  const SharedTable table = link_.take_table();
  if (!splits()) {
    observer_.on_result(*this, table);
  } else if (std::shared_ptr<const Place> place = participant_.take_next_place()) {
    observer_.on_subgroup(*this, place.get());
    Script script = script_;
    script.calls = script_.split->calls;
    script.held_before = script_.split->held_before;
    script.split.reset();
    script.enters = false;
    subgroup = &offspring(std::move(script), *this, std::move(place));
    subgroup->origin_ = this;
  } else {
    observer_.on_subgroup(*this, nullptr);
  }
  completed_++;
  errors_.clear();
  later(world_.up_to(script_.longest_pause), &Process::call);
}

void Process::on_successor(std::shared_ptr<const Place> place) {
  observer_.on_successor(*this, roster(), place->roster());
  if (world_.tracing()) world_.trace(title(), "goes on in " + name_of(place->roster()));
  Script script = script_;
  script.enters = false;
  script.held_before.reset();
  if (const auto revise = std::exchange(script.revise_for_successor, {})) revise(script);
  next = &offspring(std::move(script), *this, std::move(place));
  next->origin_ = origin_;
  participant_.leave();
  exit();
}

void Process::fail(const Error& error) {
  if (world_.tracing()) world_.trace(title(), "fails: " + error.message);
  const bool request_was_intact = !network_.tamper || node_.expects_nonsense;
  Duration limit = script_.timeout;
  if (recovering_ && script_.evicts) limit += std::max<Duration>(limit, 15s);
  if (world_.now() >= called_at_ + limit + Participant::kBackstop &&
      !node_.paused_since(called_at_) && request_was_intact) {
    throw Violation(title() + " got no answer by its deadline, though its daemon was running");
  }
  participant_.give_up(error);
  observer_.on_error(*this, error);
  errors_.push_back(error);
  const bool again = errors_.size() <= kMostRetries;
  if (again && place_ && script_.recovery && error.code != RDZV_EVICTED) {
    const Duration busy = recovering_ ? 0us : script_.checkpoint;
    return later(busy + world_.up_to(script_.longest_pause), &Process::recover);
  }
  if (again && !place_ && script_.retries) {
    return later(world_.up_to(script_.longest_pause), &Process::call);
  }
  if (place_ && script_.stays) return;
  participant_.leave();
  exit();
}

void Process::exit() {
  if (watcher_) watcher_->stop();
  link_.close();
  node_.end_process(script_.pid);
  ended_ = true;
  ended_at_ = world_.now();
  if (on_exit) on_exit();
}

void Process::later(Duration delay, void (Process::*step)()) {
  world_.after(delay, [this, step] {
    if (!ended_) (this->*step)();
  });
}

}  // namespace rdzv::sim
