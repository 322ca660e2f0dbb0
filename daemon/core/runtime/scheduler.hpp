// The core's time, and the order in which its work is done.
//
// A Task runs at a time, for a user or for the daemon itself. In one turn of the loop each user's
// tasks may spend only so much effort. The rest wait for the next turn, so that the sockets and the
// other users are served in between. Effort is counted and not timed, which keeps a run repeatable.
#pragma once

#include <coroutine>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "proto/job.hpp"

namespace rdzv {

// Roughly nanoseconds of a processor.
using Effort = uint64_t;
constexpr Effort kEffortPerTurn = 2'000'000;
constexpr Effort kEffortPerByte = 1;        // that is copied
constexpr Effort kEffortPerItem = 100;      // a part or a rank that is looked at
constexpr Effort kEffortPerMessage = 8000;  // with its system call

class Task;

class Scheduler {
 public:
  Scheduler(uint64_t seed, Time start) : now_(start), random_state_(seed) {}
  Scheduler(const Scheduler&) = delete;

  Time now() const { return now_; }
  void set_time(Time now) { now_ = now; }
  uint64_t random();
  // Never repeats, and never is 0.
  uint64_t next_serial() { return ++serial_; }

  // Queues news for a part above, which gets it once the current event or task has returned.
  void post(std::function<void()> news) { news_.push_back(std::move(news)); }
  // Keeps an object that has ended alive until then, since its code may still be running.
  void retire(std::shared_ptr<void> object) { retired_.push_back(std::move(object)); }
  // Delivers the news, and destroys what was retired.
  void settle();

  // Runs the tasks that are due, as far as their users' effort reaches, and ends the turn.
  void run_turn();
  // Counts the turns. The actions of one are carried out before the next begins.
  uint64_t turn() const { return turn_; }
  // Whether a task had to wait for the next turn.
  bool busy() const { return !lanes_with_work_.empty(); }
  Time next_due() const { return timed_.empty() ? Time::max() : timed_.begin()->first; }

 private:
  friend class Task;

  struct Lane {
    std::list<Task*> ready;
    Effort spent = 0;
    size_t tasks = 0;
    bool queued = false;  // in lanes_with_work_
  };

  void wake_due();
  void run_first(Lane& lane);

  Time now_;
  uint64_t random_state_;
  uint64_t serial_ = 0;
  uint64_t turn_ = 0;
  std::multimap<Time, Task*> timed_;
  Lane own_;
  std::map<Uid, Lane> lanes_;
  std::deque<Lane*> lanes_with_work_;
  std::deque<std::function<void()>> news_;
  std::vector<std::shared_ptr<void>> retired_;
};

// Runs once for each start, and never after it is destroyed. Its function may destroy it.
class Task {
 public:
  // The daemon's own, which never waits for a turn and so must be short.
  Task(Scheduler& scheduler, std::function<void()> run);
  Task(Scheduler& scheduler, Uid uid, std::function<void()> run);
  Task(const Task&) = delete;
  ~Task();

  void start_at(Time when);
  void start(Duration delay) { start_at(scheduler_.now() + delay); }
  // Leaves it alone if it would run sooner.
  void start_within(Duration delay);
  void stop();
  // How long after its time the latest run began.
  Duration lateness() const { return scheduler_.now() - due_; }

  void spend(Effort effort) { lane_.spent += effort; }
  // Whether its user has had this turn's share.
  bool tired() const { return lane_.spent >= kEffortPerTurn; }

  // For a Routine that this task resumes: `co_await task.pace(effort)` spends the effort, and if
  // the user is then tired, pauses until the next turn.
  auto pace(Effort effort) {
    struct Pause : std::suspend_always {
      Task& task;
      bool await_ready() const { return !task.tired(); }
      void await_suspend(std::coroutine_handle<> /*routine*/) const { task.start_within(0s); }
    };
    spend(effort);
    return Pause{{}, *this};
  }

 private:
  friend class Scheduler;
  enum class State : uint8_t { kIdle, kTimed, kReady };

  Scheduler& scheduler_;
  Scheduler::Lane& lane_;
  std::function<void()> run_;
  State state_ = State::kIdle;
  Time due_;
  std::multimap<Time, Task*>::iterator timed_;
  std::list<Task*>::iterator ready_;
};

}  // namespace rdzv
