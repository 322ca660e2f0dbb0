#include "daemon/shell/tcp_connection.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "daemon/shell/tcp.hpp"

namespace rdzv {
namespace {

// Encrypted only as the socket takes it, so a payload for many hosts is never held once for each.
constexpr size_t kEncryptedAtOnce = 64 << 10;
constexpr char kTlsAlert = 0x15;
constexpr char kTlsHandshake = 0x16;
// By this a daemon that has a key learns that we have none.
constexpr std::string_view kEmptyFrame{"\0\0\0\0", 4};
// TLS's fatal alert "internal error", in the clear. It is sent with or without a key.
constexpr std::string_view kNoRoom{"\x15\3\3\0\2\2\x50", 7};

Fault::Cause cause_of(const TlsError& error) {
  switch (error.cause) {
    case TlsError::Cause::kWrongKey: return Fault::Cause::kWrongKey;
    case TlsError::Cause::kPlainText: return Fault::Cause::kPlainText;
    case TlsError::Cause::kOther: break;
  }
  return Fault::Cause::kGarbage;
}

}  // namespace

TcpConnection::TcpConnection(Setup setup, Role role, const std::unique_ptr<TlsContext>& keys)
    : Connection(std::move(setup)),
      role_(role),
      keys_(keys),
      encrypted_(role.mesh && keys),
      dialling_(role.dials) {
  attend();
}

void TcpConnection::turn_away(const Fd& socket) {
  ::send(socket.get(), kNoRoom.data(), kNoRoom.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool TcpConnection::can_send() const {
  return encrypted_ ? tls_ && tls_->established() : !dialling_;
}

size_t TcpConnection::backlog() const { return wire_.size() + (can_send() ? queue_.size() : 0); }

bool TcpConnection::is_stranger() const {
  return open() && role_.mesh && !role_.dials && !(heard_ && can_send());
}

bool TcpConnection::must_linger() const { return can_send() && unreceived() > 0; }

void TcpConnection::revoke(const std::vector<std::string>& dropped) {
  if (!tls_ || dropped.empty()) return;
  if (can_send() && std::count(dropped.begin(), dropped.end(), tls_->key_id()) == 0) return;
  fail({Fault::Cause::kClosed, "was connected with a cluster key that has been withdrawn"});
}

Readiness TcpConnection::interest() const {
  return dialling_ ? Readiness{.write = true} : Connection::interest();
}

void TcpConnection::on_ready(Readiness ready) {
  if (dialling_ && open()) return finish_dial();
  Connection::on_ready(ready);
}

void TcpConnection::finish_dial() {
  if (const int error = tcp::dial_result(socket())) return fail(tcp::connection_fault(error));
  dialling_ = false;
  attend();
  if (encrypted_) return decrypt({});
  owner_.deliver(event::Connected{handle()});
}

void TcpConnection::on_bytes(std::string_view bytes) {
  const bool first = !std::exchange(heard_, true);
  if (first && role_.mesh && role_.dials && bytes == kNoRoom) {
    return fail({Fault::Cause::kNoDescriptors,
                 "turns connections away, since its daemon is at its limit of open files. Raise "
                 "that (LimitNOFILE=, or ulimit -Hn)"});
  }
  if (encrypted_) return decrypt(bytes);
  if (first && role_.mesh && (bytes[0] == kTlsAlert || bytes[0] == kTlsHandshake)) {
    return break_off(
        {Fault::Cause::kPlainText, "uses a cluster key, but this daemon runs with --insecure"},
        role_.dials ? "" : kEmptyFrame);
  }
  owner_.deliver(event::Received{handle(), bytes});
}

void TcpConnection::decrypt(std::string_view bytes) {
  const bool was_established = can_send();
  std::string plain;
  std::string answer;
  plain.reserve(bytes.size());
  try {
    if (!tls_) tls_ = role_.dials ? keys_->dial() : keys_->accept();
    tls_->receive(bytes, plain, answer);
  } catch (const TlsError& error) {
    if (was_established && !plain.empty()) owner_.deliver(event::Received{handle(), plain});
    return break_off({cause_of(error), error.what()}, answer);
  } catch (const std::runtime_error& /*no_memory*/) {
    return fail(tcp::connection_fault(ENOMEM));
  }
  const bool now_established = !was_established && can_send();
  if (now_established || !answer.empty()) attend();
  wire_.push(Rope(std::move(answer)));
  if (now_established && role_.dials) owner_.deliver(event::Connected{handle()});
  if (!plain.empty()) owner_.deliver(event::Received{handle(), plain});
}

void TcpConnection::break_off(Fault fault, std::string_view last_words) {
  wire_.push(Rope(std::string(last_words)));
  wire_.write_to(socket());
  fail(std::move(fault));
}

int TcpConnection::write_queued() {
  if (dialling_) return 0;
  if (!encrypted_) return queue_.write_to(socket());
  do {
    if (can_send() && !queue_.empty() && wire_.size() < kEncryptedAtOnce) {
      std::string records;
      try {
        tls_->send(queue_.take(kEncryptedAtOnce), records);
      } catch (const TlsError& error) {
        fail({cause_of(error), error.what()});
        return 0;
      }
      wire_.push(Rope(std::move(records)));
    }
    if (const int error = wire_.write_to(socket())) return error;
  } while (wire_.empty() && backlog() > 0);
  return 0;
}

}  // namespace rdzv
