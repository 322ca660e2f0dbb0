#include "daemon/shell/sockets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <stdexcept>
#include <utility>

#include "common/text.hpp"
#include "daemon/shell/listen_addresses.hpp"
#include "daemon/shell/tcp.hpp"
#include "proto/local.hpp"

namespace rdzv {
namespace {

constexpr size_t kReadSize = 256 << 10;
constexpr size_t kLinkBacklog = 64 << 20;  // on top of one payload
constexpr Handle kMeshPort = 0;

template <class Item>
bool contains(const std::vector<Item>& items, const Item& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

void append_new(std::vector<Address>& all, const std::vector<Address>& more) {
  for (const Address& address : more) {
    if (!contains(all, address)) all.push_back(address);
  }
}

}  // namespace

Sockets::Sockets(Loop& loop, Log& log, Descriptors& descriptors, const Settings& settings,
                 std::function<void(const Event&)> deliver)
    : loop_(loop),
      log_(log),
      descriptors_(descriptors),
      settings_(settings),
      deliver_(std::move(deliver)),
      read_buffer_(kReadSize),
      processes_(loop, descriptors, [this](Handle handle) {
        if (ClientConnection* client = find_client(handle)) client->on_exit();
      }) {}

void Sockets::accept_clients(Fd socket) {
  local_listener_.emplace(loop_, log_, std::move(socket),
                          [this](Fd client, const Address&) { on_client(std::move(client)); });
}

std::vector<Address> Sockets::open_mesh_port(const std::vector<HostPort>& places) {
  std::vector<Address> addresses = listen_addresses(places);
  std::list<Listener> listeners;
  for (const Address& address : addresses) {
    tcp::Opened opened = tcp::listen(address, addresses);
    if (!opened.socket) {
      const char* remedy = opened.error == EADDRINUSE ? "stop what holds the port, or " : "";
      throw std::runtime_error(
          fmt::format("cannot listen on {}: {}; {}choose another with --listen", address.text(),
                      errno_text(opened.error), remedy));
    }
    listeners.emplace_back(
        loop_, log_, std::move(opened.socket),
        [this](Fd socket, const Address& from) { on_inbound(kMeshPort, std::move(socket), from); });
  }
  mesh_port_ = std::move(listeners);
  return addresses;
}

void Sockets::set_keys(std::unique_ptr<TlsContext> keys) {
  std::vector<std::string> dropped = keys_ ? keys_->key_ids() : std::vector<std::string>();
  keys_ = std::move(keys);
  for (const std::string& kept : keys_->key_ids()) std::erase(dropped, kept);
  for (const auto& [handle, connection] : connections_) {
    if (!connection->is_client()) static_cast<TcpConnection&>(*connection).revoke(dropped);
  }
}

void Sockets::deliver(const Event& event) {
  if (performing_) return postponed_.push_back(event);  // never Received, whose bytes are borrowed
  deliver_(event);
}

void Sockets::on_client(Fd socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
  // The core keeps this quota. But it cannot see the connections that linger, or their pidfds.
  const uint64_t most = 3 * uint64_t{settings_.max_user_connections} + 16;
  if (descriptors_.held_by(peer.uid) > most) processes_.forget_idle();
  if (descriptors_.held_by(peer.uid) > most) {
    return refuse_client(socket, fmt::format("uid {} is over its limit of {} connections "
                                             "(max-user-connections)",
                                             peer.uid, settings_.max_user_connections));
  }
  Descriptors::Slot slot = descriptors_.for_client(peer.uid);
  if (!slot) {
    return refuse_client(
        socket, fmt::format("the daemon has no room for another connection of uid {} under its "
                            "descriptor limit of {}; raise it (LimitNOFILE=, or ulimit -Hn)",
                            peer.uid, descriptors_.limit()));
  }
  const Handle handle = new_handle();
  auto owned = std::make_unique<ClientConnection>(
      Connection::Setup{loop_, *this, handle, std::move(socket), std::move(slot)}, processes_,
      turns_, peer);
  ClientConnection& client = *owned;
  connections_[handle] = std::move(owned);
  deliver(event::ClientAccepted{handle, peer.uid, static_cast<uint32_t>(peer.pid)});
  client.start();
}

void Sockets::refuse_client(const Fd& socket, const std::string& reason) {
  SendQueue farewell;
  farewell.push(encode_frame(local::Failure{Error(RDZV_LIMIT, reason)}));
  farewell.write_to(socket.get());
  log_.write(LogLevel::kWarning, "descriptors", "refused a client: " + reason);
  deliver(event::Refused{Fault::Cause::kOverload});
}

void Sockets::on_inbound(Handle listener, Fd socket, const Address& from) {
  Descriptors::Slot slot = descriptors_.for_inbound();
  if (!slot && !performing_) {
    drop_oldest_stranger();
    slot = descriptors_.for_inbound();
  }
  if (!slot) {
    log_.write(LogLevel::kWarning, "descriptors",
               fmt::format("refused {}: the daemon is near its descriptor limit of {}", from.text(),
                           descriptors_.limit()));
    if (listener == kMeshPort) TcpConnection::turn_away(socket);
    return deliver(event::Refused{Fault::Cause::kOverload});
  }
  const Handle handle = new_handle();
  const bool mesh = listener == kMeshPort;
  connections_[handle] = std::make_unique<TcpConnection>(
      Connection::Setup{loop_, *this, handle, std::move(socket), std::move(slot)},
      TcpConnection::Role{.mesh = mesh}, keys_);
  if (mesh) return deliver(event::LinkAccepted{handle, from});
  deliver(event::Accepted{listener, handle, from});
}

// A real daemon proves itself within milliseconds, so idle strangers cannot keep it out.
void Sockets::drop_oldest_stranger() {
  Connection* oldest = nullptr;
  for (const auto& [handle, connection] : connections_) {
    if (connection->is_client() || (oldest != nullptr && oldest->handle() < handle)) continue;
    if (static_cast<TcpConnection&>(*connection).is_stranger()) oldest = connection.get();
  }
  if (oldest == nullptr) return;
  oldest->fail({Fault::Cause::kOverload, "had not identified itself when descriptors ran short"});
  std::erase(attended_, oldest);
  connections_.erase(oldest->handle());
}

void Sockets::perform(const action::Dial& dial) {
  performing_ = true;
  Descriptors::Slot slot = descriptors_.for_own();
  tcp::Opened opened = slot ? tcp::dial(dial.address) : tcp::Opened{.error = EMFILE};
  if (!opened.socket) {
    return deliver(event::Closed{dial.handle, tcp::connection_fault(opened.error)});
  }
  connections_[dial.handle] = std::make_unique<TcpConnection>(
      Connection::Setup{loop_, *this, dial.handle, std::move(opened.socket), std::move(slot)},
      TcpConnection::Role{.dials = true, .mesh = dial.mesh}, keys_);
}

void Sockets::perform(const action::Listen& listen) {
  performing_ = true;
  std::vector<Address> addresses;
  append_new(addresses, listen.addresses);
  append_new(addresses, listen.if_possible);
  Port port;
  int error = EADDRNOTAVAIL;
  for (const Address& address : addresses) {
    Descriptors::Slot slot = descriptors_.for_own();
    tcp::Opened opened = slot ? tcp::listen(address, addresses) : tcp::Opened{.error = EMFILE};
    if (opened.socket) {
      port.slots.push_back(std::move(slot));
      port.listeners.emplace_back(loop_, log_, std::move(opened.socket),
                                  [this, handle = listen.handle](Fd socket, const Address& from) {
                                    on_inbound(handle, std::move(socket), from);
                                  });
      continue;
    }
    error = opened.error;
    if (!contains(listen.addresses, address)) continue;
    port.listeners.clear();
    break;
  }
  if (port.listeners.empty()) {
    return deliver(event::Closed{listen.handle, tcp::listen_fault(error)});
  }
  ports_.emplace(listen.handle, std::move(port));
}

Connection* Sockets::find_writable(Handle handle) {
  const auto found = connections_.find(handle);
  if (found == connections_.end() || !found->second->open()) return nullptr;
  Connection& connection = *found->second;
  // What waits for a client is charged to its user.
  if (connection.is_client() || connection.backlog() <= kLinkBacklog + settings_.max_payload) {
    return &connection;
  }
  connection.fail({Fault::Cause::kOverload, "does not read what it is sent"});
  return nullptr;
}

void Sockets::perform(action::Send&& send) {
  performing_ = true;
  if (Connection* connection = find_writable(send.handle)) connection->send(std::move(send.bytes));
}

ClientConnection* Sockets::find_client(Handle handle) {
  Connection* connection = find_writable(handle);
  return connection && connection->is_client() ? static_cast<ClientConnection*>(connection)
                                               : nullptr;
}

void Sockets::perform(const action::Pause& pause) {
  if (ClientConnection* client = find_client(pause.handle)) client->pause();
}

void Sockets::perform(const action::Resume& resume) {
  if (ClientConnection* client = find_client(resume.handle)) client->resume();
}

void Sockets::perform(action::OpenFile&& open) {
  files_.try_emplace(open.handle, kept_, std::move(open.charge));
}

void Sockets::perform(const action::Append& append) {
  files_.at(append.handle).append(append.bytes);
}

void Sockets::perform(const action::SendFile& send) {
  performing_ = true;
  if (ClientConnection* client = find_client(send.handle)) {
    client->send_result(files_.at(send.file), send);
  }
}

void Sockets::end_turn() {
  turns_.end_turn([this](Handle handle) {
    if (ClientConnection* client = find_client(handle)) client->serve();
  });
}

void Sockets::perform(const action::Close& close) {
  performing_ = true;
  if (const auto found = connections_.find(close.handle); found != connections_.end()) {
    found->second->close();
  } else if (files_.erase(close.handle) != 0) {
    return;
  } else if (const auto port = ports_.extract(close.handle)) {
    for (Listener& listener : port.mapped().listeners) listener.drain();
  }
}

void Sockets::flush() {
  performing_ = false;
  for (const Event& event : std::exchange(postponed_, {})) deliver_(event);
  const std::vector<Connection*> batch = std::exchange(attended_, {});
  // Clients first: a rank must know that it is committed before any other host has its payload.
  for (const bool clients : {true, false}) {
    for (Connection* connection : batch) {
      if (connection->is_client() == clients) connection->write();
    }
  }
  for (Connection* connection : batch) {
    connection->settle();
    if (connection->finished()) connections_.erase(connection->handle());
  }
}

bool Sockets::flushed() const {
  return std::all_of(connections_.begin(), connections_.end(),
                     [](const auto& entry) { return entry.second->flushed(); });
}

}  // namespace rdzv
