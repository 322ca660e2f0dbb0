#include "daemon/core/fleet/remote_queries.hpp"

#include <fmt/core.h>

#include "common/text.hpp"

namespace rdzv {
namespace {

// A reply holds up the other messages on a link that all users share.
constexpr size_t kLargestRemoteReply = 4 << 20;
constexpr size_t kSmallRemoteReply = 16 << 10;

Bytes without_frame(const local::Reply& reply) {
  return std::visit([](const auto& each) { return encode_message(each); }, reply).to_bytes();
}

}  // namespace

RemoteQueries::Waiting::Waiting(RemoteQueries& all, const Key& key, mesh::Query message)
    : query(std::move(message)),
      charge(all.ledger_, query.uid, 2 * sizeof(Waiting) + query.request.size()),
      turn(all.net_.scheduler, query.uid, [&all, key] { all.answer(key); }) {
  turn.start(0s);
}

void RemoteQueries::handle(mesh::DaemonId from, const mesh::Query& message) {
  if (auto error = ledger_.check_reply(message.uid, 2 * sizeof(Waiting) + message.request.size())) {
    return send(from, message, local::Failure{*error, true});
  }
  const Key key{from, message.serial};
  waiting_.try_emplace(key, *this, key, message);
}

void RemoteQueries::answer(Key key) {
  Waiting& waiting = waiting_.at(key);
  waiting.turn.spend(kEffortPerTurn);  // it looks at every job
  send(key.first, waiting.query, reply_to(key.first, waiting.query));
  waiting_.erase(key);
}

local::Reply RemoteQueries::reply_to(mesh::DaemonId from, const mesh::Query& query) try {
  using Allowed = std::variant<local::GetStatus, local::Cancel, local::EvictRanks, local::FindPeers,
                               local::ReadPeers>;
  const auto request = decode_message<Allowed>(Bytes(query.request));
  if (!request) {
    return local::Failure{
        {RDZV_UNSUPPORTED, "this daemon takes no such request from another host. Upgrade it"},
        true};
  }
  const local::Cancel* cancel = std::get_if<local::Cancel>(&*request);
  if (cancel == nullptr) cancel = std::get_if<local::EvictRanks>(&*request);
  if (cancel != nullptr) {
    return cancellations_.cancel({query.uid, query.pid, peers_.name_of(from)}, *cancel);
  }
  if (const auto* find = std::get_if<local::FindPeers>(&*request)) {
    return of_peers_.reply_to(*find, query.uid);
  }
  if (const auto* read = std::get_if<local::ReadPeers>(&*request)) {
    return of_peers_.reply_to(*read, query.uid);
  }
  return local::StatusReply{status_(query.uid)};
} catch (const ParseError& error) {
  return local::Failure{not_understood(error), true};
}

void RemoteQueries::send(mesh::DaemonId to, const mesh::Query& query, const local::Reply& reply) {
  Bytes bytes = without_frame(reply);
  std::optional<Error> error;
  if (bytes.size() > (peers_.congested(to) ? kSmallRemoteReply : kLargestRemoteReply)) {
    error.emplace(RDZV_LIMIT, fmt::format("the answer of {} has {}, which is more than its link "
                                          "has room for. Run the command there",
                                          net_.self.name(), format_size(bytes.size())));
  } else if (bytes.size() > kSmallRemoteReply) {
    error = ledger_.check_reply(query.uid, bytes.size());
  }
  if (error) bytes = without_frame(local::Failure{*error, true});
  peers_.send(to, query.uid, mesh::QueryReply{query.serial, std::move(bytes)});
}

}  // namespace rdzv
