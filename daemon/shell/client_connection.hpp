// A connection on the Unix socket. A client that does not read its replies is not read from
// either, and one that lets result files pile up all the same is dropped.
#pragma once

#include "daemon/shell/client_processes.hpp"
#include "daemon/shell/client_turns.hpp"
#include "daemon/shell/connection.hpp"
#include "daemon/shell/result_file.hpp"

namespace rdzv {

class ClientConnection final : public Connection {
 public:
  ClientConnection(Setup setup, ClientProcesses& processes, ClientTurns& turns, const ucred& peer);
  ~ClientConnection() override;

  bool is_client() const override { return true; }
  // Once the core knows of it.
  void start() { on_ready({.read = true}); }
  // When it has waited in its user's line.
  void serve();
  // Its process has ended.
  void on_exit();

  void pause();
  void resume();
  void send_result(ResultFile& result, const action::SendFile& send);

 private:
  enum class Reading : uint8_t {
    kOn,
    kDraining,  // paused, and the core waits to hear that the queue is empty
    kOff,
  };

  void on_ready(Readiness ready) override;
  void on_bytes(std::string_view bytes) override;
  int write_queued() override;
  Readiness interest() const override;
  bool must_linger() const override { return false; }
  bool pinned() const override;

  ClientProcesses& processes_;
  ClientTurns& turns_;
  ucred peer_;
  Reading reading_ = Reading::kOn;
  bool in_line_ = false;
  bool exited_;
  unsigned unread_files_ = 0;
  std::vector<uint64_t> file_requests_;  // the ids of the latest, some of which are still queued
};

}  // namespace rdzv
