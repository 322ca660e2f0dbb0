// A host's daemon: the real core, in a model of the shell. Like the shell it works in turns: all
// events that have come, one advance, and then one write to each connection, clients first.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "daemon/core/core.hpp"
#include "tests/simulation/heap.hpp"
#include "tests/simulation/journal_memory.hpp"
#include "tests/simulation/network.hpp"

namespace rdzv::sim {

using SharedTable = std::shared_ptr<const Rope>;

// What a daemon did in one turn, or in many.
struct Work {
  uint64_t clients = 0;
  uint64_t links = 0;
  uint64_t dialled = 0;  // of those
  uint64_t reads = 0;
  uint64_t writes = 0;
  uint64_t frames = 0;  // sent to other hosts
  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;
  uint64_t result_bytes = 0;  // once for each table
  std::chrono::nanoseconds core_time{};
};

// Makes work take simulated time. Without one, it takes none.
class Meter {
 public:
  virtual ~Meter() = default;
  virtual void start_clock() = 0;
  virtual std::chrono::nanoseconds stop_clock() = 0;
  virtual void note_frame(HostId host, const Rope& frame) = 0;
  // When the host will be through with `work`, and when its bytes will have left it.
  virtual std::pair<Time, Time> charge(HostId host, const Work& work) = 0;
};

class Node {
 public:
  Node(World& world, Network& network, HostId host, Settings settings, Meter* meter = nullptr);

  void start();
  // As by SIGTERM.
  void stop();
  // As by SIGKILL. If the host has no power, its journal is lost too.
  void kill();
  // It gets only some of its next turn's writes out.
  void kill_in_next_turn() { doomed_ = running(); }
  // As by SIGSTOP and SIGCONT.
  void pause(Duration span);

  bool running() const { return core_ != nullptr; }
  bool paused_since(Time time) const { return paused_until_ > time; }
  bool has_deadline() const { return core_->deadline() != Time::max(); }
  // The client's end, or null if no daemon listens.
  End* connect(Uid uid, uint32_t pid = 0);
  // A process runs until it has been ended as often as it was started.
  void start_process(uint32_t pid);
  void end_process(uint32_t pid);

  std::vector<Address> other_interfaces;
  Time names_fail_until;
  bool expects_nonsense = false;
  uint32_t fan_out = Self().fan_out;
  JournalMemory journal;

 private:
  struct Arrival {
    Event event;
    std::string bytes;  // of a Received
  };
  struct Running {
    uint64_t started = 0;
    size_t count = 0;
  };
  struct File {
    std::shared_ptr<Rope> table;
    std::shared_ptr<Lease> charge;
  };
  struct Write {
    End* end;
    Segment segment;
  };

  void adopt(Handle handle, End& end);
  void on_segment(Handle handle, Segment segment);
  void post(Event event, std::string bytes = {});
  void wake_at(Time when);
  void take_turn();
  void feed(Arrival& arrival);
  void perform(const action::Dial& dial);
  void perform(const action::Listen& listen);
  void perform(const action::Send& send);
  void perform(const action::Pause& pause) { post(event::Drained{pause.handle}); }
  void perform(const action::Resume& /*resume*/) {}
  void perform(const action::OpenFile& open);
  void perform(const action::Append& append);
  void perform(const action::SendFile& send);
  void perform(const action::Compute& computation);
  void perform(const action::Close& close);
  void perform(const action::Resolve& resolve);
  void perform(const action::WatchProcess& watch);
  void perform(const action::Log& line);
  void flush();
  void check_charges();
  // When what has been done so far leaves the host.
  Time pay();
  void trace(const std::string& text) const { world_.trace(settings_.name, text); }

  World& world_;
  Network& network_;
  HostId host_;
  Settings settings_;
  Meter* meter_;
  HeapAccount heap_;
  std::unique_ptr<Core> core_;
  uint64_t life_ = 0;
  Handle last_handle_ = 1;
  std::map<Handle, End*> ends_;
  std::map<Handle, uint16_t> ports_;
  std::map<uint32_t, Running> processes_;
  uint64_t processes_started_ = 0;
  uint32_t boots_ = 1;
  std::map<Handle, uint32_t> watched_pids_;
  std::vector<Arrival> arrivals_;
  std::vector<Write> writes_;
  std::map<Handle, size_t> open_writes_;  // where more bytes for a connection are added
  std::map<Handle, File> files_;
  std::map<Handle, FrameReader> incoming_;  // a copy of what each link has read of its next frame
  Work work_;
  Time next_turn_ = Time::max();
  Time busy_until_;
  Time paused_until_;
  Time last_moment_ = Time::max();
  bool told_to_stop_ = false;
  bool doomed_ = false;
};

}  // namespace rdzv::sim
