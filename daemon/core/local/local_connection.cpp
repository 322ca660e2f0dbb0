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
  for (const auto& [id, rank] : ranks_) {
    const SharedRequest request = rank.request.lock();
    if (services_.has_started(rank.member.id) || (request && request->committed())) return;
  }
  close(mesh::Departure::kDaemonStopped);
}

void LocalConnection::evict(MemberId member, const Error& error) {
  const auto found = std::find_if(ranks_.begin(), ranks_.end(), [&](const auto& entry) {
    return entry.second.member.id == member;
  });
  if (found == ranks_.end()) return;
  const local::RequestId join = found->first;
  const SharedRequest call = found->second.request.lock();
  if (call) io_.count_failure(error.code);
  (call ? call : open_request(join))->fail(error);
  if (join == 0 && ranks_.size() == 1) return close(mesh::Departure::kCancelled);
  ranks_.erase(found);
  services_.leave(member, mesh::Departure::kCancelled);
}

std::vector<LocalRank> LocalConnection::ranks() const {
  using Pairwise = std::shared_ptr<const PairwiseRank>;
  const Overloaded name_of{
      [](const std::string& rejoined) -> std::string_view { return rejoined; },
      [](const local::PackedJoinMesh& join) -> std::string_view { return join.member.job; },
      [](const Pairwise& member) -> std::string_view { return member->file; }};
  std::vector<LocalRank> all;
  all.reserve(ranks_.size());
  for (const auto& [id, rank] : ranks_) {
    all.push_back({handle_, rank.member, std::visit(name_of, rank.join),
                   std::holds_alternative<Pairwise>(rank.join),
                   rank.calling() ? std::optional(rank.called_at) : std::nullopt});
  }
  return all;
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
      if (const auto* body = std::get_if<Bytes>(&item)) on_frame(*body, {});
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
  if (largest_job_ == 0) return kLargestJoin;
  return self_.settings.max_payload + 2 * RequestReader::kSmallFrame + kPartOverhead * largest_job_;
}

void LocalConnection::on_frame(const Bytes& body, Origin origin) {
  if (RequestCheck::is_slow(body)) return decode_slowly(body, origin);
  auto request = decode_message<local::PackedRequest>(body, kLongestQuickList);
  if ((state_ == State::kNew) != (request && std::holds_alternative<local::Hello>(*request))) {
    throw ParseError("Hello must come first, and once");
  }
  if (request) {
    dispatch(*request, origin);
  } else if (origin.id != 0 || !has_untagged_call()) {
    decline(origin.id, unknown_request());
  }
}

void LocalConnection::dispatch(local::PackedRequest& request, Origin origin) {
  std::visit(
      [&]<class Message>(Message& message) {
        if constexpr (std::is_constructible_v<Services::Query, Message>) {
          handle(Services::Query(std::move(message)), origin);
        } else {
          handle(message, origin);
        }
      },
      request);
}

void LocalConnection::decode_slowly(const Bytes& body, Origin origin) {
  const auto charge = std::make_shared<Charge>(ledger_, uid_);
  if (auto error = charge->try_set(kListGrowth * body.size())) {
    return origin.id == 0 ? reject(*error) : decline(origin.id, *error);
  }
  const auto check = std::make_shared<RequestCheck>(body, self_.settings);
  decoding_.emplace(
      io_, uid_, [check, charge] { check->run(); },
      [this, check, origin] { on_decoded(*check, origin); });
}

void LocalConnection::on_decoded(RequestCheck& check, Origin origin) {
  decoding_.reset();
  try {
    if (!check.request) {
      origin.id == 0 ? reject(*check.error) : decline(origin.id, *check.error);
    } else if (auto* join = std::get_if<local::JoinPairwise>(&*check.request)) {
      add_pairwise(std::move(join->member), origin, check.error);
    } else {
      dispatch(*check.request, origin);
    }
  } catch (const ParseError& error) {
    reject(not_understood(error));
  }
  if (state_ == State::kPaused) io_.perform(action::Pause{handle_});
}

void LocalConnection::on_skipped(const RequestReader::Skipped& skipped) {
  const bool joined = largest_job_ != 0;
  const Error error = skipped.reason.value_or(
      joined ? payload_too_large(self_.settings)
             : Error(RDZV_TOO_LARGE,
                     fmt::format("a request is over the limit of {} bytes", skipped.limit)));
  if (joined) io_.count_failure(error.code);
  joined || uses_store_ ? decline(skipped.id, error) : reject(error);
}

void LocalConnection::handle(const local::Hello& hello, Origin /*origin*/) {
  state_ = State::kReading;
  if (hello.oldest_version > local::kVersion || hello.newest_version < local::kVersion) {
    return reject(
        {RDZV_UNSUPPORTED,
         fmt::format("the client speaks versions {} to {} of the local protocol, but the daemon "
                     "(release {}) speaks only version {}. Upgrade the {}",
                     hello.oldest_version, hello.newest_version, release(), local::kVersion,
                     hello.oldest_version > local::kVersion ? "daemon" : "client")});
  }
  if ((hello.features & local::kWelcome) == 0) return;
  open_request(0)->reply(local::Welcome{local::kFeatures, release()});
}

// What is wrong inside a request that has an id costs only that request.
void LocalConnection::handle(local::Tagged& tagged, Origin origin) {
  const auto known = requests_.find(tagged.id);
  if (origin.id != 0 || tagged.id == 0 || ranks_.contains(tagged.id) ||
      (known != requests_.end() && !known->second.expired())) {
    throw ParseError("a request needs an id of its own");
  }
  if ((tagged.needs & ~local::kFeatures) != 0) {
    return decline(tagged.id,
                   {RDZV_UNSUPPORTED,
                    fmt::format("the daemon on {} (release {}) is too old for what this client "
                                "asks. Upgrade the daemon",
                                self_.name(), release())});
  }
  const Bytes body = std::move(tagged.request).to_bytes();
  ledger_.charge(uid_, body);
  try {
    on_frame(body, {tagged.id, tagged.join});
  } catch (const ParseError& error) {
    decline(tagged.id, not_understood(error));
  }
}

void LocalConnection::handle(local::PackedJoinMesh& join, Origin origin) {
  BasicMeshRank<Bytes>& member = join.member;
  if (member.placement.size() > kLargestPlacement) member.placement = {};
  const uint64_t bytes = member.job.size() + member.root.host.size();
  JoinedRank* rank =
      add_rank(origin, member.rank, member.size, bytes, check_join(member, self_.settings));
  if (rank != nullptr) rank->join = std::move(join);
}

void LocalConnection::handle(local::JoinPairwise& join, Origin origin) {
  const std::optional<Error> error = check_join(join.member, self_.settings);
  add_pairwise(std::move(join.member), origin, error);
}

void LocalConnection::add_pairwise(PairwiseRank member, Origin origin, std::optional<Error> error) {
  uint64_t bytes = member.file.size() + member.hosts.capacity() * sizeof(HostPort);
  for (const HostPort& host : member.hosts) bytes += host.host.capacity();
  JoinedRank* rank = add_rank(origin, member.rank, member.hosts.size(), bytes, std::move(error));
  if (rank != nullptr) rank->join = std::make_shared<const PairwiseRank>(std::move(member));
}

LocalConnection::JoinedRank* LocalConnection::add_rank(Origin origin, Rank rank, uint32_t size,
                                                       uint64_t bytes, std::optional<Error> error) {
  if (ranks_.contains(origin.id)) throw ParseError("a second join needs an id");
  if (!error && !ranks_.empty()) error = ledger_.check_connection(uid_);
  if (!error) error = ledger_.check_memory(uid_, kRankBytes + bytes);
  if (error) {
    io_.count_failure(error->code);
    origin.id == 0 ? reject(*error) : decline(origin.id, *error);
    return nullptr;
  }
  JoinedRank& joined = ranks_.try_emplace(origin.id, ledger_, uid_).first->second;
  if (ranks_.size() > 1) joined.holding.emplace(ledger_, uid_, Ledger::Resource::kConnection);
  joined.member = {scheduler_.next_serial(), rank, pid_};
  joined.size = size;
  joined.charge.set(kRankBytes + bytes);
  largest_job_ = std::max(largest_job_, size);
  return &joined;
}

void LocalConnection::handle(local::PackedCall& message, Origin origin) {
  const auto found = ranks_.find(origin.join);
  if (found == ranks_.end() || found->second.calling()) {
    throw ParseError("a call needs a job, and no call under way");
  }
  JoinedRank& rank = found->second;
  const bool pairwise = std::holds_alternative<std::shared_ptr<const PairwiseRank>>(rank.join);
  const auto check = std::make_shared<CallCheck>(message, rank.size, pairwise, self_.settings);
  const bool slow = check->is_slow();
  SharedRequest request = open_request(origin.id);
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
  call->set_payload_bytes(check.payload_bytes());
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

void LocalConnection::handle(const local::Leave& leave, Origin origin) {
  const auto departure = leave.cancelled ? mesh::Departure::kCancelled : mesh::Departure::kLeft;
  if (origin.id == 0) return close(departure);
  const auto rank = ranks_.extract(origin.join);
  if (!rank) throw ParseError("no rank has joined under that id");
  services_.leave(rank.mapped().member.id, departure);
}

void LocalConnection::handle(const local::Rejoin& join, Origin origin) {
  check_roster(join.roster, join.rank);
  const std::string& name = join.roster.job;
  JoinedRank* rank = add_rank(origin, join.rank, join.roster.size, name.size(), std::nullopt);
  if (rank == nullptr) return;
  rank->join = name;
  if (const auto error = services_.rejoin(uid_, rank->member, join)) {
    ranks_.erase(origin.id);
    origin.id == 0 ? reject(*error) : decline(origin.id, *error);
  }
}

void LocalConnection::handle(const local::Abandon& message, Origin origin) {
  const auto found = ranks_.find(origin.join);
  if (found == ranks_.end()) throw ParseError("no rank has joined under that id");
  JoinedRank& rank = found->second;
  rank.check.reset();
  rank.unchecked.reset();
  rank.request.reset();  // its outcome may be on the way, and the client passes over that
  services_.abandon(rank.member, message);
}

void LocalConnection::handle(const local::Watch& message, Origin origin) {
  if (message.roster) check_roster(*message.roster, message.rank);
  services_.watch(message, open_request(origin.id));
}

void LocalConnection::handle(local::StoreRequest& request, Origin origin) {
  if (origin.id == 0) throw ParseError("a request to a store needs an id");
  uses_store_ = true;
  services_.use_store(std::move(request.message).to_bytes(), open_request(origin.id), pid_);
}

void LocalConnection::handle(Services::Query query, Origin origin) {
  // These look at every job or rank, so the next request waits for another turn.
  if (std::holds_alternative<local::GetStatus>(query) ||
      std::holds_alternative<local::GetMetrics>(query) ||
      std::holds_alternative<local::Cancel>(query)) {
    requests_taken_ += kRequestsAtOnce;
  }
  services_.answer(std::move(query), open_request(origin.id), pid_);
}

SharedRequest LocalConnection::open_request(local::RequestId id) {
  auto request = std::make_shared<Request>(io_, ledger_, handle_, uid_, id,
                                           std::max<size_t>(ranks_.size(), 1));
  if (id == 0) return request;
  if (requests_.size() >= sweep_at_) {
    std::erase_if(requests_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * requests_.size() + 4;
  }
  requests_[id] = request;
  return request;
}

bool LocalConnection::has_untagged_call() const {
  const auto rank = ranks_.find(0);
  const SharedRequest request = rank == ranks_.end() ? nullptr : rank->second.request.lock();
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
  for (const auto& [id, rank] : std::exchange(ranks_, {})) {
    services_.leave(rank.member.id, departure);
  }
  services_.on_closed(handle_);
}

}  // namespace rdzv
