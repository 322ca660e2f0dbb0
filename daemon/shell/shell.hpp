// The daemon: the core, and the loop that feeds it. In each turn of the loop the core gets all
// events that are ready and advances once, and then its actions are carried out.
#pragma once

#include <optional>

#include "common/disposal.hpp"
#include "daemon/core/core.hpp"
#include "daemon/shell/address_changes.hpp"
#include "daemon/shell/journal_folder.hpp"
#include "daemon/shell/options.hpp"
#include "daemon/shell/process_watches.hpp"
#include "daemon/shell/resolver.hpp"
#include "daemon/shell/socket_file.hpp"
#include "daemon/shell/sockets.hpp"
#include "daemon/shell/systemd.hpp"
#include "daemon/shell/workers.hpp"

namespace rdzv {

class Shell {
 public:
  // Opens the sockets. `activated` is the one that systemd passed, if it did. Throws
  // std::runtime_error.
  Shell(Options options, const Configuration& configuration, Fd activated);

  // Until it is told to stop.
  void run();

 private:
  void open_journal();
  void deliver(const Event& event);
  void end_turn();
  void perform(Action& action);
  void survey_machine(Time now);
  std::string restart_due() const;
  void apply_security(const Configuration& configuration);
  std::string describe_mesh_port() const;
  void reload();
  void keep_what_needs_restart(Configuration& next);
  void stop();

  Disposal disposal_;
  Options options_;
  Settings settings_;
  Machine machine_;
  std::string unapplied_;  // what the latest reload could not change
  AddressChanges address_changes_;
  bool has_new_address_ = false;
  Descriptors descriptors_;
  Loop loop_;
  Log log_;
  Notifier notifier_;
  SignalWatch terminate_;
  SignalWatch interrupt_;
  SignalWatch hang_up_;
  std::optional<Watch> lifeline_;
  Sockets sockets_;
  std::optional<SocketFile> socket_file_;
  Resolver resolver_;
  Workers workers_;
  ProcessWatches processes_;
  std::unique_ptr<JournalFolder> journal_;
  std::optional<Core> core_;
  LoopTimer deadline_;
  LoopTimer trim_;
  LoopTimer last_moment_;
  Time surveyed_;
  uint64_t received_since_trim_ = 0;
  bool must_advance_ = true;
  bool stopping_ = false;
};

}  // namespace rdzv
