// A connection to another host: a mesh link, under TLS if there is a key, or a pairwise exchange.
#pragma once

#include <memory>
#include <string>

#include "daemon/shell/connection.hpp"
#include "daemon/shell/tls.hpp"

namespace rdzv {

class TcpConnection final : public Connection {
 public:
  struct Role {
    bool dials = false;
    bool mesh = false;
  };

  // `keys` is the owner's own pointer, so a handshake uses the keys that are in force by then.
  TcpConnection(Setup setup, Role role, const std::unique_ptr<TlsContext>& keys);

  // Tells a daemon that has dialled, before any handshake, that this one has no descriptor for it.
  static void turn_away(const Fd& socket);

  bool is_client() const override { return false; }
  size_t backlog() const override;
  // Whether it came to the mesh port, and has shown neither a key nor, where none is needed, a
  // byte.
  bool is_stranger() const;
  // Fails it, unless it is known to use none of `dropped`.
  void revoke(const std::vector<std::string>& dropped);

 private:
  void on_ready(Readiness ready) override;
  void on_bytes(std::string_view bytes) override;
  int write_queued() override;
  Readiness interest() const override;
  bool must_linger() const override;

  void finish_dial();
  void decrypt(std::string_view bytes);
  void break_off(Fault fault, std::string_view last_words);
  bool can_send() const;

  Role role_;
  const std::unique_ptr<TlsContext>& keys_;
  bool encrypted_;
  bool dialling_;
  bool heard_ = false;
  std::unique_ptr<TlsSession> tls_;
  SendQueue wire_;  // encrypted, where queue_ is not yet
};

}  // namespace rdzv
