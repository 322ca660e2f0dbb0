// One connection to the local socket. It reads requests, refuses those that are malformed or over a
// limit, and hands the rest down to the services. Several may be under way, and one rank may
// join through it. However it ends, close() releases all that it held.
#pragma once

#include <map>
#include <variant>

#include "daemon/core/local/admission.hpp"
#include "daemon/core/local/call.hpp"
#include "daemon/core/local/request_reader.hpp"

namespace rdzv {

// What a connection hands its requests to.
class Services {
 public:
  using Query = std::variant<local::GetStatus, local::GetPeers, local::GetMetrics, local::Probe,
                             local::Drain, local::Cancel, local::AskHosts, local::ShowQueuePairs,
                             local::FindPeers, local::ReadPeers>;

  virtual ~Services() = default;
  // Only the rank's first call brings the placement.
  virtual void call(const local::PackedJoinMesh& join, OwnedCall call) = 0;
  virtual void call(std::shared_ptr<const PairwiseRank> rank, OwnedCall call) = 0;
  // For a rank of a job that has started.
  virtual std::optional<Error> rejoin(Uid uid, const Member& member, const local::Rejoin& join) = 0;
  virtual void call(OwnedCall call) = 0;
  virtual void abandon(const Member& member, const local::Abandon& message) = 0;
  virtual void watch(const local::Watch& message, SharedRequest request) = 0;
  // Whether the rank's job has started, so that it could not carry on with another daemon.
  virtual bool has_started(MemberId member) const = 0;
  virtual void leave(MemberId member, mesh::Departure departure) = 0;
  virtual void answer(Query query, SharedRequest request, uint32_t pid) = 0;
  virtual void use_store(const Bytes& message, SharedRequest request, uint32_t pid) = 0;
  // Must drop the connection's queries, and may destroy it once the current event has returned.
  virtual void on_closed(Handle connection) = 0;
};

// A rank that has joined through a connection. It is valid only until the next event or task.
struct LocalRank {
  Handle connection = 0;
  Member member;
  std::string_view name;  // that it joined under, or its network file's
  bool pairwise = false;
  std::optional<Time> calling_since;
};

class LocalConnection : Handler {
 public:
  // What it is charged while it does nothing. The shell's part of it is included.
  static constexpr size_t kIdleBytes = 2048;

  LocalConnection(Scheduler& scheduler, Io& io, Ledger& ledger, const Self& self,
                  Services& services, const event::ClientAccepted& accepted);

  // Closes it, so that its client turns to the next daemon, unless its rank could not.
  void dismiss();
  // Gives the rank the error, now or as the answer to its next call, and takes it out of its job.
  void evict(MemberId member, const Error& error);

  Uid uid() const { return uid_; }
  std::optional<LocalRank> rank() const;

 private:
  enum class State : uint8_t { kNew, kReading, kPaused, kClosed };

  struct JoinedRank {
    JoinedRank(Ledger& ledger, Uid uid) : charge(ledger, uid) {}
    bool calling() const { return !request.expired(); }

    Member member;
    uint32_t size = 0;
    // For a rank that has rejoined, only its job's name.
    std::variant<std::string, local::PackedJoinMesh, std::shared_ptr<const PairwiseRank>> join;
    Charge charge;
    std::weak_ptr<Request> request;  // of its latest call
    Time called_at;
    OwnedCall unchecked;
    std::optional<Computation> check;
  };
  void on_bytes(std::string_view bytes) override;
  void on_drained() override;
  void on_closed(const Fault& /*fault*/) override { close(mesh::Departure::kDied); }

  // Handles a few requests, and gives back the rest.
  std::string_view read_some(std::string_view bytes);
  void hold(std::string_view bytes);
  size_t frame_limit() const;
  void on_frame(const Bytes& body, local::RequestId id);
  void dispatch(local::PackedRequest& request, local::RequestId id);
  void decode_slowly(const Bytes& body, local::RequestId id);
  void on_decoded(RequestCheck& check, local::RequestId id);
  void on_skipped(const RequestReader::Skipped& skipped);

  void handle(const local::Hello& hello, local::RequestId id);
  void handle(local::Tagged& tagged, local::RequestId id);
  void handle(local::PackedJoinMesh& join, local::RequestId id);
  void handle(local::JoinPairwise& join, local::RequestId id);
  void handle(local::PackedCall& message, local::RequestId id);
  void handle(const local::Leave& leave, local::RequestId id);
  void handle(const local::Rejoin& join, local::RequestId id);
  void handle(const local::Abandon& message, local::RequestId id);
  void handle(const local::Watch& message, local::RequestId id);
  void handle(local::StoreRequest& request, local::RequestId id);
  void handle(Services::Query query, local::RequestId id);

  void add_pairwise(PairwiseRank member, local::RequestId id, std::optional<Error> error);
  JoinedRank* add_rank(local::RequestId id, Rank rank, uint32_t size, uint64_t bytes,
                       std::optional<Error> error);
  // Throws ParseError if none has joined.
  JoinedRank& joined();
  void pass_on(JoinedRank& rank, const CallCheck& check);
  SharedRequest open_request(local::RequestId id);
  bool has_untagged_call() const;
  // Refuses one request.
  void decline(local::RequestId id, const Error& error);
  // Refuses the whole connection.
  void reject(const Error& error);
  void close(mesh::Departure departure);

  Scheduler& scheduler_;
  Io& io_;
  Ledger& ledger_;
  const Self& self_;
  Services& services_;
  const Handle handle_;
  const Uid uid_;
  const uint32_t pid_;
  State state_ = State::kNew;
  Holding holding_;
  Charge charge_;
  RequestReader reader_;
  std::optional<Computation> decoding_;  // of a request, which those after it wait for
  std::string unread_;                   // while it is paused
  size_t unread_from_ = 0;
  unsigned requests_taken_ = 0;  // in the current read_some
  bool uses_store_ = false;
  std::optional<JoinedRank> rank_;
  std::map<local::RequestId, std::weak_ptr<Request>> requests_;
  size_t sweep_at_ = 0;
  OwnedHandle socket_;
};

}  // namespace rdzv
