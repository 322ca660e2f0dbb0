#include "daemon/core/runtime/scheduler.hpp"

#include <utility>

namespace rdzv {

// SplitMix64. Ids must only differ, not be secret: the links are what is authenticated.
uint64_t Scheduler::random() {
  uint64_t value = random_state_ += 0x9e3779b97f4a7c15;
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

void Scheduler::settle() {
  while (!news_.empty() || !retired_.empty()) {
    for (; !news_.empty(); news_.pop_front()) news_.front()();
    std::exchange(retired_, {}).clear();
  }
}

void Scheduler::run_turn() {
  settle();
  std::vector<Lane*> tired;
  for (wake_due(); !own_.ready.empty() || !lanes_with_work_.empty(); wake_due()) {
    if (!own_.ready.empty()) {
      run_first(own_);
      continue;
    }
    Lane& lane = *lanes_with_work_.front();
    lanes_with_work_.pop_front();
    if (lane.ready.empty()) {
      lane.queued = false;
    } else if (lane.spent >= kEffortPerTurn) {
      tired.push_back(&lane);
    } else {
      lanes_with_work_.push_back(&lane);
      run_first(lane);
    }
  }
  lanes_with_work_.assign(tired.begin(), tired.end());
  turn_++;
  own_.spent = 0;
  for (auto& [uid, lane] : lanes_) lane.spent = 0;
  std::erase_if(lanes_,
                [](auto& entry) { return entry.second.tasks == 0 && !entry.second.queued; });
}

void Scheduler::wake_due() {
  for (; next_due() <= now_; timed_.erase(timed_.begin())) {
    Task& task = *timed_.begin()->second;
    Lane& lane = task.lane_;
    task.state_ = Task::State::kReady;
    task.ready_ = lane.ready.insert(lane.ready.end(), &task);
    if (&lane != &own_ && !std::exchange(lane.queued, true)) lanes_with_work_.push_back(&lane);
  }
}

void Scheduler::run_first(Lane& lane) {
  Task& task = *lane.ready.front();
  task.stop();
  task.spend(kEffortPerMessage);  // most tasks send one
  const std::function<void()> run = task.run_;
  run();
  settle();
}

Task::Task(Scheduler& scheduler, std::function<void()> run)
    : scheduler_(scheduler), lane_(scheduler.own_), run_(std::move(run)) {
  lane_.tasks++;
}

Task::Task(Scheduler& scheduler, Uid uid, std::function<void()> run)
    : scheduler_(scheduler), lane_(scheduler.lanes_[uid]), run_(std::move(run)) {
  lane_.tasks++;
}

Task::~Task() {
  stop();
  lane_.tasks--;
}

void Task::start_at(Time when) {
  stop();
  due_ = when;
  timed_ = scheduler_.timed_.emplace(when, this);
  state_ = State::kTimed;
}

void Task::start_within(Duration delay) {
  if (state_ == State::kIdle || due_ > scheduler_.now() + delay) start(delay);
}

void Task::stop() {
  if (state_ == State::kTimed) scheduler_.timed_.erase(timed_);
  if (state_ == State::kReady) lane_.ready.erase(ready_);
  state_ = State::kIdle;
}

}  // namespace rdzv
