// A rank's process, which treats its daemon as client/library does: it reconnects with the same
// ticket until it is committed, gives up shortly after its deadline, and says Leave when it goes.
// It makes its calls one after another, and exits after the last or at the first error.
//
// With a roster it rejoins after any loss of its daemon, and after an error it may ask for a
// successor. Its place in that is another Process with the same pid.
#pragma once

#include "proto/local.hpp"
#include "tests/simulation/node.hpp"

namespace rdzv::sim {

struct Script {
  Uid uid = 1000;
  std::variant<MeshRank, PairwiseRank> member;
  std::vector<Operation> calls;
  Duration timeout = kDefaultTimeout;
  Duration longest_pause = 0us;       // between calls
  bool stays = false;                 // in the job after its last call, until it is killed
  std::optional<Operation> recovery;  // what it calls after an error
  bool enters = false;                // as a newcomer
  std::optional<size_t> held_before;  // it makes that call only once it is released
  uint32_t pid = 0;                   // 0 for a new process
  std::optional<Roster> roster;       // if it begins in a successor
  uint32_t local_size = 0;            // if its launcher tells it
};

class Process {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // Gives the call's parts.
    virtual std::vector<Part> on_call(const Process& process) = 0;
    virtual void on_result(const Process& process, const SharedTable& table) = 0;
    // A newcomer's ends its only call.
    virtual void on_successor(const Process& /*process*/, const Bytes& /*roster*/) {}
  };

  Process(World& world, Network& network, Node& node, HostId host, Observer& observer,
          Script script);

  void start();
  void kill();
  void cancel();
  void release();

  const Script& script() const { return script_; }
  HostId host() const { return host_; }
  Rank rank() const;
  bool pairwise() const { return std::holds_alternative<PairwiseRank>(script_.member); }
  const std::string& job_name() const;
  std::string title() const;
  // So also the number of the call under way.
  size_t completed() const { return completed_; }
  Operation operation() const { return script_.calls.at(completed_); }
  bool ended() const { return ended_; }
  Time called_at() const { return called_at_; }
  Time ended_at() const { return ended_at_; }
  const std::optional<Error>& error() const { return error_; }

  const std::optional<Roster>& roster() const { return script_.roster; }
  bool has_committed() const { return commitment_.has_value(); }

  std::function<void()> on_exit;
  // Gives its script in the successor, just before it leaves this job.
  std::function<void(Script)> on_successor;
  Process* next = nullptr;  // the same process in the successor

 private:
  void call();
  void recover();
  void begin(local::Call call);
  bool connect();
  void send_call();
  void on_segment(const Segment& segment);
  void on_reply(const local::Reply& reply);
  void take_successor(const local::Successor& successor);
  void on_result(const SharedTable& table);
  void on_lost();
  void on_backstop();
  void back_off();
  void fail(const Error& error);
  void exit(std::optional<local::Leave> last_words);
  void send(const local::Request& request);
  void flush();
  // Only if the process is then still at the same call.
  void later(Duration delay, void (Process::*step)());

  World& world_;
  Network& network_;
  Node& node_;
  HostId host_;
  Observer& observer_;
  Script script_;
  End* end_ = nullptr;
  FrameReader frames_;
  std::string unsent_;
  Ticket ticket_;
  std::optional<local::Call> call_;
  size_t completed_ = 0;
  bool committed_ = false;
  uint64_t exposed_at_ = 0;
  bool ended_ = false;
  Time called_at_;
  Time ended_at_;
  Duration pause_{};
  std::optional<Error> error_;
  uint64_t serial_ = 0;      // changes whenever a call begins or ends
  local::RequestId id_ = 0;  // of the latest shrink or replace
  unsigned attempts_ = 0;
  bool late_replies_ = false;
  std::optional<local::Abandon> abandoned_;
  std::optional<local::Commitment> commitment_;
};

}  // namespace rdzv::sim
