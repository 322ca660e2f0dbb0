// The members of a job that has started, at its root: which of their hosts are still there, and
// whether the job goes on. It knows nothing of what the rounds carry. It is the one place that
// decides from which round a job is over, so that all ranks are told the same cause. It has
// finished when every host is done or lost.
//
// For a lasting job it stands for one session. The loss of a daemon or a link ends only that, and
// the job's Census takes it from there.
#pragma once

#include <optional>

#include "daemon/core/group/root_parts.hpp"

namespace rdzv {

class Group {
 public:
  enum class State : uint8_t {
    kRunning,
    kEnded,  // a rank has left between calls, as all do in the end
    kFailed,
  };

  Group(const RootParts& parts, std::shared_ptr<const View> view);

  const View& view() const { return *view_; }
  State state() const { return state_; }
  bool finished() const { return hosts_gone_ == hosts_.size(); }
  // Nothing unless that daemon still takes part.
  std::optional<mesh::HostIndex> active_host(mesh::DaemonId id) const;
  // Empty while the host answers, or once it is done.
  std::string problem(mesh::HostIndex host) const;
  // Whether it is known already that this round cannot succeed.
  bool is_over(mesh::Round round) const { return state_ != State::kRunning && over_from_ <= round; }

  void on_depart(mesh::HostIndex host, const mesh::Depart& message);
  void on_abort(mesh::HostIndex host, const mesh::Abort& message);
  // `round` is the latest that has begun.
  void on_done(mesh::HostIndex host, mesh::Round round);
  void lose(mesh::HostIndex host, mesh::Round round, const std::string& reason);
  // That host has given this daemon up, which was paused or cut off.
  void on_given_up(mesh::HostIndex host, mesh::Round round, const std::string& reason);
  // This daemon is stopping, and `round` is the first that it will not begin.
  void stop(mesh::Round round);
  void fail(mesh::Round round, const Error& error) { end(State::kFailed, round, error); }

  // "rank 3 (node1) died"
  std::string describe(mesh::HostIndex host, const mesh::Depart& message) const;

 private:
  enum class HostState : uint8_t { kActive, kDone, kLost };
  struct Host {
    HostState state = HostState::kActive;
    Peers::Pin pin;
  };

  RankSet ranks_of(mesh::HostIndex host, const mesh::Depart& message) const;
  void release(mesh::HostIndex host, HostState state);
  void on_death(const mesh::Depart& message);
  void announce_deaths();
  // Ends the job, or only this session if the job is a lasting one.
  void interrupt(mesh::Round round, const Error& error, mesh::Sequel sequel);
  void end(State state, mesh::Round round, const Error& error,
           mesh::Sequel sequel = mesh::Sequel::kNone);
  void announce(const mesh::End& end);

  const RootParts parts_;
  const std::shared_ptr<const View> view_;
  JobRecords::Entry entry_;
  Charge charge_;
  std::optional<Holding> holding_;
  std::vector<Host> hosts_;
  size_t hosts_gone_ = 0;
  State state_ = State::kRunning;
  mesh::Round over_from_ = 0;
  std::vector<Rank> dead_;  // whose deaths have not been announced yet
  Task announce_;
};

}  // namespace rdzv
