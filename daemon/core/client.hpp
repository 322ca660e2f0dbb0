// One connection to the local socket. It reads requests, refuses those that are malformed or over a
// limit, and passes the rest on. However it ends, its rank leaves its job first.
#pragma once

#include <functional>

#include "daemon/core/history.hpp"
#include "daemon/core/member.hpp"
#include "daemon/core/net/scout.hpp"

namespace rdzv {

class Client : Handler {
 public:
  struct Services {
    std::function<void(Member&)> join_mesh;
    std::function<void(Member&, const PairwiseRank&)> call_pairwise;
    std::function<Status(Uid asker)> status;
    std::function<Metrics()> metrics;
    const History& history;
    std::function<void(Handle)> ended;
  };

  Client(Context& context, const Services& services, const event::ClientAccepted& accepted);

  // Unless its job is past its first roll: that rank could not carry on with another daemon.
  void dismiss();

 private:
  void on_bytes(std::string_view bytes) override;
  void on_closed(const Fault& /*fault*/) override { end(mesh::Departure::kDied); }

  void handle(const local::Hello& hello);
  void handle(local::JoinMesh& join);
  void handle(local::JoinPairwise& join);
  void handle(local::Call& call);
  void handle(const local::Leave& leave);
  void handle(const local::GetStatus& request);
  void handle(const local::GetPeers& request);
  void handle(const local::GetMetrics& request);
  void handle(local::Probe& probe);
  void handle(const local::Tagged& /*tagged*/) {
    decline({RDZV_UNSUPPORTED, "this daemon does not know that request. Upgrade it"});
  }

  size_t frame_limit() const;
  void reply(const local::Reply& message) { socket_.send(local::encode(message)); }
  // Refuses one request.
  void decline(const Error& error);
  // Refuses the whole connection.
  void reject(const Error& error);
  void end(mesh::Departure departure);

  Context& context_;
  const Services& services_;
  const Handle handle_;
  Ledger::Connection connection_;
  Ledger::Memory reading_;
  Ledger::Memory description_;
  FrameReader frames_;
  size_t frame_size_ = 0;  // of the request being handled
  bool greeted_ = false;
  bool joined_ = false;
  std::optional<PairwiseRank> pairwise_;
  std::unique_ptr<Scout> scout_;
  Socket socket_;
  Member member_;
};

}  // namespace rdzv
