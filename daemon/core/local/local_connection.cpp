#include "daemon/core/local/local_connection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <new>
#include <utility>

#include "common/overloaded.hpp"
#include "daemon/core/runtime/limits.hpp"
#include "proto/version.hpp"

namespace rdzv {
namespace {

constexpr size_t kLargestJoin = 32 << 20;
// A placement only improves messages, and may have to cross a link that other users share.
constexpr size_t kLargestPlacement = 4 << 20;
constexpr size_t kPartOverhead = 16;
constexpr size_t kLongestQuickList = 1 << 15;
// A list of hosts takes this many times as much memory as on the wire, while it is decoded.
constexpr size_t kListGrowth = 12;
constexpr size_t kRankBytes = 1024;
// A few bytes of request can ask for megabytes of reply, so more wait until those have been read.
constexpr unsigned kRequestsAtOnce = 8;

Error unknown_request() {
  return {RDZV_UNSUPPORTED, "this daemon does not know that request. Upgrade it"};
}

}  // namespace

LocalConnection::LocalConnection(Scheduler& scheduler, Io& io, Ledger& ledger, const Self& self,
                                 Services& services, const event::ClientAccepted& accepted)
    : scheduler_(scheduler),
      io_(io),
      ledger_(ledger),
      self_(self),
      services_(services),
      handle_(accepted.handle),
      uid_(accepted.uid),
      pid_(accepted.pid),
      holding_(ledger, uid_, Ledger::Resource::kConnection),
      charge_(ledger, uid_, kIdleBytes),
      reader_(ledger, uid_),
      socket_(io, *this) {
  socket_.open(handle_);
}

void LocalConnection::dismiss() {
  const SharedRequest request = rank_ ? rank_->request.lock() : nullptr;
  if (rank_ && (services_.has_started(rank_->member.id) || (request && request->committed())))
    return;
  close(mesh::Departure::kDaemonStopped);
}

void LocalConnection::evict(MemberId member, const Error& error) {
  if (!rank_ || rank_->member.id != member) return;
  const SharedRequest call = rank_->request.lock();
  if (call) io_.count_failure(error.code);
  (call ? call : open_request(0))->fail(error);
  close(mesh::Departure::kCancelled);
}

std::optional<LocalRank> LocalConnection::rank() const {
  if (!rank_) return std::nullopt;
  using Pairwise = std::shared_ptr<const PairwiseRank>;
  const Overloaded name_of{
      [](const std::string& rejoined) -> std::string_view { return rejoined; },
      [](const local::PackedJoinMesh& join) -> std::string_view { return join.member.job; },
      [](const Pairwise& member) -> std::string_view { return member->file; }};
  return LocalRank{handle_, rank_->member, std::visit(name_of, rank_->join),
                   std::holds_alternative<Pairwise>(rank_->join),
                   rank_->calling() ? std::optional(rank_->called_at) : std::nullopt};
}

void LocalConnection::on_bytes(std::string_view bytes) {
  if (state_ == State::kPaused) return hold(bytes);
  bytes = read_some(bytes);
  if (bytes.empty() || state_ == State::kClosed) return;
  state_ = State::kPaused;
  io_.perform(action::Pause{handle_});
  hold(bytes);
}

void LocalConnection::hold(std::string_view bytes) {
  unread_.append(bytes);
  if (auto error = charge_.try_set(kIdleBytes + unread_.capacity())) reject(*error);
}

void LocalConnection::on_drained() {
  if (state_ != State::kPaused || decoding_) return;
  unread_from_ = unread_.size() - read_some(std::string_view(unread_).substr(unread_from_)).size();
  if (state_ == State::kClosed) return;
  if (unread_from_ < unread_.size()) return io_.perform(action::Pause{handle_});
  std::string().swap(unread_);
  unread_from_ = 0;
  charge_.set(kIdleBytes);
  state_ = State::kReading;
  io_.perform(action::Resume{handle_});
}

std::string_view LocalConnection::read_some(std::string_view bytes) {
  try {
    for (requests_taken_ = 0;
         requests_taken_ < kRequestsAtOnce && !bytes.empty() && socket_.is_open() && !decoding_;) {
      const RequestReader::Item item = reader_.read(bytes, frame_limit());
      if (const auto* body = std::get_if<Bytes>(&item)) on_frame(*body, 0);
      if (const auto* skipped = std::get_if<RequestReader::Skipped>(&item)) on_skipped(*skipped);
      requests_taken_ += std::holds_alternative<std::monostate>(item) ? 0 : 1;
    }
  } catch (const ParseError& error) {
    io_.count_refusal(cause_name(Fault::Cause::kGarbage));
    reject(not_understood(error));
  } catch (const std::bad_alloc&) {
    reject(ledger_.out_of_memory());
  }
  return bytes;
}

size_t LocalConnection::frame_limit() const {
  if (state_ == State::kNew) return RequestReader::kSmallFrame;
  if (!rank_) return kLargestJoin;
  return self_.settings.max_payload + 2 * RequestReader::kSmallFrame + kPartOverhead * rank_->size;
}

void LocalConnection::on_frame(const Bytes& body, local::RequestId id) {
  if (RequestCheck::is_slow(body)) return decode_slowly(body, id);
  auto request = decode_message<local::PackedRequest>(body, kLongestQuickList);
  if ((state_ == State::kNew) != (request && std::holds_alternative<local::Hello>(*request))) {
    throw ParseError("Hello must come first, and once");
  }
  if (request) {
    dispatch(*request, id);
  } else if (id != 0 || !has_untagged_call()) {
    decline(id, unknown_request());
  }
}

void LocalConnection::dispatch(local::PackedRequest& request, local::RequestId id) {
  std::visit(
      [&]<class Message>(Message& message) {
        if constexpr (std::is_constructible_v<Services::Query, Message>) {
          handle(Services::Query(std::move(message)), id);
        } else {
          handle(message, id);
        }
      },
      request);
}

void LocalConnection::decode_slowly(const Bytes& body, local::RequestId id) {
  const auto charge = std::make_shared<Charge>(ledger_, uid_);
  if (auto error = charge->try_set(kListGrowth * body.size())) {
    return id == 0 ? reject(*error) : decline(id, *error);
  }
  const auto check = std::make_shared<RequestCheck>(body, self_.settings);
  decoding_.emplace(
      io_, uid_, [check, charge] { check->run(); }, [this, check, id] { on_decoded(*check, id); });
}

void LocalConnection::on_decoded(RequestCheck& check, local::RequestId id) {
  decoding_.reset();
  try {
    if (!check.request) {
      id == 0 ? reject(*check.error) : decline(id, *check.error);
    } else if (auto* join = std::get_if<local::JoinPairwise>(&*check.request)) {
      add_pairwise(std::move(join->member), id, check.error);
    } else {
      dispatch(*check.request, id);
    }
  } catch (const ParseError& error) {
    reject(not_understood(error));
  }
  if (state_ == State::kPaused) io_.perform(action::Pause{handle_});
}

void LocalConnection::on_skipped(const RequestReader::Skipped& skipped) {
  const bool has_joined = rank_.has_value();
  const Error error = skipped.reason.value_or(
      has_joined ? payload_too_large(self_.settings)
                 : Error(RDZV_TOO_LARGE,
                         fmt::format("a request is over the limit of {} bytes", skipped.limit)));
  if (has_joined) io_.count_failure(error.code);
  has_joined || uses_store_ ? decline(skipped.id, error) : reject(error);
}

void LocalConnection::handle(const local::Hello& hello, local::RequestId /*id*/) {
  state_ = State::kReading;
  if (hello.oldest_version > local::kVersion || hello.newest_version < local::kVersion) {
    return reject(
        {RDZV_UNSUPPORTED,
         fmt::format("the client speaks versions {} to {} of the local protocol, but the daemon "
                     "(release {}) speaks only version {}. Upgrade the {}",
                     hello.oldest_version, hello.newest_version, release(), local::kVersion,
                     hello.oldest_version > local::kVersion ? "daemon" : "client")});
  }
}

// What is wrong inside a request that has an id costs only that request.
void LocalConnection::handle(local::Tagged& tagged, local::RequestId id) {
  const auto known = requests_.find(tagged.id);
  if (id != 0 || tagged.id == 0 || (known != requests_.end() && !known->second.expired())) {
    throw ParseError("a request needs an id of its own");
  }
  const Bytes body = std::move(tagged.request).to_bytes();
  ledger_.charge(uid_, body);
  try {
    on_frame(body, tagged.id);
  } catch (const ParseError& error) {
    decline(tagged.id, not_understood(error));
  }
}

void LocalConnection::handle(local::PackedJoinMesh& join, local::RequestId id) {
  BasicMeshRank<Bytes>& member = join.member;
  if (member.placement.size() > kLargestPlacement) member.placement = {};
  const uint64_t bytes = member.job.size() + member.root.host.size() + member.evidence.size();
  JoinedRank* rank =
      add_rank(id, member.rank, member.size, bytes, check_join(member, self_.settings));
  if (rank != nullptr) rank->join = std::move(join);
}

void LocalConnection::handle(local::JoinPairwise& join, local::RequestId id) {
  const std::optional<Error> error = check_join(join.member, self_.settings);
  add_pairwise(std::move(join.member), id, error);
}

void LocalConnection::add_pairwise(PairwiseRank member, local::RequestId id,
                                   std::optional<Error> error) {
  uint64_t bytes = member.file.size() + member.hosts.capacity() * sizeof(HostPort);
  for (const HostPort& host : member.hosts) bytes += host.host.capacity();
  JoinedRank* rank = add_rank(id, member.rank, member.hosts.size(), bytes, std::move(error));
  if (rank != nullptr) rank->join = std::make_shared<const PairwiseRank>(std::move(member));
}

LocalConnection::JoinedRank* LocalConnection::add_rank(local::RequestId id, Rank rank,
                                                       uint32_t size, uint64_t bytes,
                                                       std::optional<Error> error) {
  if (rank_) throw ParseError("a connection can join only once");
  if (!error) error = ledger_.check_memory(uid_, kRankBytes + bytes);
  if (error) {
    io_.count_failure(error->code);
    id == 0 ? reject(*error) : decline(id, *error);
    return nullptr;
  }
  JoinedRank& added = rank_.emplace(ledger_, uid_);
  added.member = {scheduler_.next_serial(), rank, pid_};
  added.size = size;
  added.charge.set(kRankBytes + bytes);
  return &added;
}

LocalConnection::JoinedRank& LocalConnection::joined() {
  if (!rank_) throw ParseError("a call needs a job");
  return *rank_;
}

void LocalConnection::handle(local::PackedCall& message, local::RequestId id) {
  JoinedRank& rank = joined();
  if (rank.calling()) throw ParseError("a call needs a job, and no call under way");
  const bool pairwise = std::holds_alternative<std::shared_ptr<const PairwiseRank>>(rank.join);
  const auto check = std::make_shared<CallCheck>(message, rank.size, pairwise, self_.settings);
  const bool slow = check->is_slow();
  SharedRequest request = open_request(id);
  rank.request = request;
  rank.unchecked = std::make_unique<Call>(scheduler_, io_, ledger_, std::move(request), rank.member,
                                          std::move(message));
  rank.called_at = rank.unchecked->began();
  if (slow) {
    rank.check.emplace(
        io_, uid_, [check] { check->run(); }, [this, &rank, check] { pass_on(rank, *check); });
  } else {
    check->run();
    pass_on(rank, *check);
  }
}

void LocalConnection::pass_on(JoinedRank& rank, const CallCheck& check) {
  OwnedCall call = std::move(rank.unchecked);
  rank.check.reset();
  auto error = check.error(self_.settings);
  if (!error) error = ledger_.check_memory(uid_, 0);
  if (error) return call->decline(*error);
  call->accept(check.payload_bytes());
  rank.member.has_called = true;
  std::visit(Overloaded{[&](const std::string& /*rejoined*/) { services_.call(std::move(call)); },
                        [&](local::PackedJoinMesh& join) {
                          services_.call(join, std::move(call));
                          join.member.placement = {};
                        },
                        [&](const std::shared_ptr<const PairwiseRank>& member) {
                          services_.call(member, std::move(call));
                        }},
             rank.join);
}

void LocalConnection::handle(const local::Leave& leave, local::RequestId /*id*/) {
  close(leave.cancelled ? mesh::Departure::kCancelled : mesh::Departure::kLeft);
}

void LocalConnection::handle(const local::Rejoin& join, local::RequestId id) {
  check_roster(join.roster, join.rank);
  const std::string& name = join.roster.job;
  JoinedRank* rank = add_rank(id, join.rank, join.roster.size, name.size(), std::nullopt);
  if (rank == nullptr) return;
  rank->join = name;
  if (const auto error = services_.rejoin(uid_, rank->member, join)) {
    rank_.reset();
    id == 0 ? reject(*error) : decline(id, *error);
  }
}

void LocalConnection::handle(const local::Abandon& message, local::RequestId /*id*/) {
  JoinedRank& rank = joined();
  rank.check.reset();
  rank.unchecked.reset();
  rank.request.reset();  // its outcome may be on the way, and the client passes over that
  services_.abandon(rank.member, message);
}

void LocalConnection::handle(const local::Watch& message, local::RequestId id) {
  if (message.roster) check_roster(*message.roster, message.rank);
  services_.watch(message, open_request(id));
}

void LocalConnection::handle(local::StoreRequest& request, local::RequestId id) {
  if (id == 0) throw ParseError("a request to a store needs an id");
  uses_store_ = true;
  services_.use_store(std::move(request.message).to_bytes(), open_request(id), pid_);
}

void LocalConnection::handle(Services::Query query, local::RequestId id) {
  // These look at every job or rank, so the next request waits for another turn.
  if (std::holds_alternative<local::GetStatus>(query) ||
      std::holds_alternative<local::GetMetrics>(query) ||
      std::holds_alternative<local::Cancel>(query) ||
      std::holds_alternative<local::ShowQueuePairs>(query) ||
      std::holds_alternative<local::FindPeers>(query) ||
      std::holds_alternative<local::ReadPeers>(query)) {
    requests_taken_ += kRequestsAtOnce;
  }
  services_.answer(std::move(query), open_request(id), pid_);
}

SharedRequest LocalConnection::open_request(local::RequestId id) {
  auto request = std::make_shared<Request>(io_, ledger_, handle_, uid_, id);
  if (id == 0) return request;
  if (requests_.size() >= sweep_at_) {
    std::erase_if(requests_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * requests_.size() + 4;
  }
  requests_[id] = request;
  return request;
}

bool LocalConnection::has_untagged_call() const {
  const SharedRequest request = rank_ ? rank_->request.lock() : nullptr;
  return request && request->id() == 0;
}

void LocalConnection::decline(local::RequestId id, const Error& error) {
  // With no id, the answer would be taken for that of the call under way.
  if (id == 0 && has_untagged_call()) return reject(error);
  open_request(id)->decline(error);
}

void LocalConnection::reject(const Error& error) {
  open_request(0)->fail(error);
  close(mesh::Departure::kLeft);
}

void LocalConnection::close(mesh::Departure departure) {
  if (std::exchange(state_, State::kClosed) == State::kClosed) return;
  socket_.close();
  decoding_.reset();
  if (rank_) services_.leave(rank_->member.id, departure);
  rank_.reset();
  services_.on_closed(handle_);
}

}  // namespace rdzv
