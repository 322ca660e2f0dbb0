// Every socket of the daemon. It carries out the core's actions on them, and tells what happens
// to them as events. Actions only queue their bytes: flush() then writes each connection once.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "daemon/shell/client_connection.hpp"
#include "daemon/shell/listener.hpp"
#include "daemon/shell/tcp_connection.hpp"

namespace rdzv {

class Sockets final : private Connection::Owner {
 public:
  // `settings` may change while this lives.
  Sockets(Loop& loop, Log& log, Descriptors& descriptors, const Settings& settings,
          std::function<void(const Event&)> deliver);

  void accept_clients(Fd socket);
  void stop_accepting_clients() { local_listener_.reset(); }
  // Gives the addresses that it listens on. Throws std::runtime_error, and then opens none.
  std::vector<Address> open_mesh_port(const std::vector<HostPort>& places);
  // Also ends the links whose key is no longer among them.
  void set_keys(std::unique_ptr<TlsContext> keys);

  void perform(const action::Dial& dial);
  void perform(const action::Listen& listen);
  void perform(action::Send&& send);
  void perform(const action::Pause& pause);
  void perform(const action::Resume& resume);
  void perform(action::OpenFile&& open);
  void perform(const action::Append& append);
  void perform(const action::SendFile& send);
  void perform(const action::Close& close);
  // Also tells of the actions that failed.
  void flush();
  // Serves the clients that had to wait.
  void end_turn();
  bool has_waiting_clients() const { return turns_.busy(); }

  bool needs_flush() const { return !attended_.empty() || !postponed_.empty(); }
  // Whether all that was sent has left the daemon.
  bool flushed() const;

 private:
  struct Port {
    std::vector<Descriptors::Slot> slots;
    std::list<Listener> listeners;
  };

  void deliver(const Event& event) override;
  void attend(Connection& connection) override { attended_.push_back(&connection); }
  std::span<char> read_buffer() override { return read_buffer_; }

  void on_client(Fd socket);
  void refuse_client(const Fd& socket, const std::string& reason);
  // `listener` is 0 for the mesh port.
  void on_inbound(Handle listener, Fd socket, const Address& from);
  void drop_oldest_stranger();
  Handle new_handle() { return last_handle_ += 2; }
  // Null unless it is open and has room for more.
  Connection* find_writable(Handle handle);
  ClientConnection* find_client(Handle handle);

  Loop& loop_;
  Log& log_;
  Descriptors& descriptors_;
  const Settings& settings_;
  std::function<void(const Event&)> deliver_;
  std::unique_ptr<TlsContext> keys_;
  std::vector<char> read_buffer_;
  Handle last_handle_ = 1;
  ClientProcesses processes_;
  std::unordered_map<Handle, std::unique_ptr<Connection>> connections_;
  std::vector<Connection*> attended_;
  bool performing_ = false;  // from the first action until flush(), when events are postponed
  std::vector<Event> postponed_;
  KeptResults kept_{loop_, log_};
  std::map<Handle, ResultFile> files_;
  ClientTurns turns_;
  std::optional<Listener> local_listener_;
  std::list<Listener> mesh_port_;
  std::unordered_map<Handle, Port> ports_;
};

}  // namespace rdzv
