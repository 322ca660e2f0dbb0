#include "daemon/shell/client_connection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/text.hpp"
#include "daemon/shell/tcp.hpp"
#include "proto/local.hpp"

namespace rdzv {
namespace {

constexpr unsigned kSpareUnreadFiles = 3;

Rope frame_for(local::RequestId request, const local::Reply& reply) {
  Rope frame = local::encode(reply);
  return request == 0 ? frame : local::answer_frame(request, std::move(frame));
}

Rope handover_failure(local::RequestId request, int error) {
  const std::string message = fmt::format(
      "the daemon cannot hand over the result in shared memory ({}); check its limits on memory, "
      "file size and descriptors",
      errno_text(error));
  return frame_for(request, local::Failure{Error(RDZV_LIMIT, message)});
}

}  // namespace

ClientConnection::ClientConnection(Setup setup, ClientProcesses& processes, ClientTurns& turns,
                                   const ucred& peer)
    : Connection(std::move(setup)),
      processes_(processes),
      turns_(turns),
      peer_(peer),
      exited_(!processes.add(peer, handle())) {
  attend();
}

ClientConnection::~ClientConnection() { processes_.remove(peer_.pid, handle()); }

void ClientConnection::on_exit() {
  exited_ = true;
  on_ready({});
}

void ClientConnection::pause() {
  reading_ = Reading::kDraining;
  attend();
}

void ClientConnection::resume() {
  reading_ = Reading::kOn;
  attend();
}

void ClientConnection::send_result(ResultFile& result, const action::SendFile& send) {
  const SharedFile file = result.sealed();
  if (!file) return Connection::send(handover_failure(send.request, result.error()));
  if (unread_files_ > 0 && backlog() == 0 && unreceived() == 0) unread_files_ = 0;
  if (++unread_files_ > 1 + kSpareUnreadFiles) {
    return fail({Fault::Cause::kOverload, "does not read its results"});
  }
  file_requests_.push_back(send.request);
  Connection::send(frame_for(send.request, local::Result{}), file);
  write_queued();  // at once, so that the file can be closed. A failure comes again later
}

// A file on its way counts against a limit that all clients share, and closing our end would not
// call it back. So the connection goes on counting against its user.
bool ClientConnection::pinned() const { return unread_files_ > 0 && unreceived() > 0; }

Readiness ClientConnection::interest() const {
  if (in_line_) return {};
  return {.read = reading_ == Reading::kOn && backlog() == 0,
          .write = reading_ == Reading::kDraining || backlog() > 0};
}

void ClientConnection::on_ready(Readiness ready) {
  if (!open()) return Connection::on_ready(ready);
  if (in_line_) return;
  in_line_ = !turns_.serve_or_queue(peer_.uid, handle(), [this] { serve(); });
  if (in_line_) attend();
}

void ClientConnection::serve() {
  if (std::exchange(in_line_, false) || backlog() > 0) attend();
  if (exited_) return end(tcp::connection_fault(0));
  if (open() && backlog() == 0 && reading_ == Reading::kOn) read();
  if (open() && backlog() == 0 && reading_ == Reading::kDraining) {
    reading_ = Reading::kOff;
    attend();
    owner_.deliver(event::Drained{handle()});
  }
}

void ClientConnection::on_bytes(std::string_view bytes) {
  owner_.deliver(event::Received{handle(), bytes});
}

int ClientConnection::write_queued() {
  int error = 0;
  while ((error = queue_.write_to(socket())) == ETOOMANYREFS) {
    const uint64_t request = file_requests_[file_requests_.size() - queue_.files()];
    queue_.replace_front(handover_failure(request, error));
  }
  if (queue_.empty()) file_requests_.clear();
  return error;
}

}  // namespace rdzv
