#include "client/verbs/by_name/listener.hpp"

#include <poll.h>

#include "client/verbs/choice/explanation.hpp"
#include "client/verbs/choice/messages.hpp"

namespace rdzv::verbs {
namespace {

constexpr size_t kMostUnconfirmed = 1024;
constexpr size_t kMostQuestions = 4096;
constexpr uint32_t kMostWaitingPings = 512;
constexpr Duration kLongestDial = 10s;  // its probes take seconds, whatever the store's timeout

}  // namespace

Listener::Listener(rdzv_store* store, const char* name, ibv_pd* pd,
                   const rdzv_verbs_options* options)
    : side_(pd, options, Position::of_listener()), timeout_(from_ms(rdzv_store_timeout_ms(store))) {
  const Choice& best = side_.best();
  side_.domain_on(*best.port);  // so that a bad buffer fails now
  const std::string port = to_json(port_endpoint(best, side_.tuning(), local_hostname()));
  rdzv_listener* made = nullptr;
  rdma_rendezvous::detail::call(rdzv_store_listen, store, name, json_value(port), 0, &made);
  listener_ = rdma_rendezvous::Listener(made);
  listener_.fd();  // from now on, one who dials is at hand for answer()
}

std::optional<Peer> Listener::accept(int64_t wait_ms) {
  if (wait_ms < RDZV_FOREVER) {
    throw Error(RDZV_INVALID_ARGUMENT, "a time to wait is RDZV_FOREVER, or at least 0");
  }
  const Time until = wait_ms == RDZV_FOREVER ? Time::max() : monotonic_now() + from_ms(wait_ms);
  while (true) {
    forget_questions();
    if (std::optional<Peer> ready = take_confirmed()) return ready;
    answer();
    if (std::optional<Peer> ready = take_confirmed()) return ready;
    const Duration left = until - monotonic_now();
    if (left <= 0s) return std::nullopt;
    wait(std::min<Duration>(left, unconfirmed_.empty() ? 1min : kLookAgain));
  }
}

void Listener::answer() {
  for (size_t room = kMostUnconfirmed - unconfirmed_.size(); room > 0; room--) {
    std::optional<rdma_rendezvous::Connection> connection = listener_.accept({});
    if (!connection) break;
    answer(std::move(*connection));
  }
  forget_questions();
}

void Listener::forget_questions() {
  questions_.remove_if([](Question& question) {
    return question.connection.gone() || monotonic_now() > question.deadline;
  });
  while (questions_.size() > kMostQuestions) questions_.pop_front();
  if (questions_.empty()) prober_.reset();
}

bool Listener::is_dialled_by(const std::string& process) const {
  return std::ranges::any_of(
      questions_, [&](const Question& question) { return question.connection.peer() == process; });
}

std::string Listener::reply_to(const json::Value& question) {
  const std::string ask = fields::text(question, "ask");
  if (ask == "answer") {
    if (prober_) prober_->answer();
    return "{}";
  }
  std::set<AddressKind> kinds;
  if (ask == "all") {
    for (const json::Value& kind : fields::required(question, "kinds").children)
      kinds.insert(parse_number(kind.raw, UINT8_MAX));
  }
  side_.refresh();
  PortList list = ask == "all" ? side_.ports().full_list(kinds) : side_.likeliest_list();
  if (side_.tuning().probe) {
    if (!prober_) prober_.emplace(side_.tuning(), kMostWaitingPings);
    prober_->open(side_.ports(), list);
  }
  fields::Members members =
      to_members(RankProfile{.host_key = host_key_of(""),
                             .list_key = list_key_of({}),
                             .preference = side_.ports().preference(side_.position()->value(), 1),
                             .probe = side_.tuning().probe});
  members.emplace_back("list", to_json(list));
  return json::object(members);
}

Peer Listener::peer_for(const json::Value& offer) {
  const json::Value* to =
      offer.children.empty() ? nullptr : fields::member(offer.children[0], "to");
  side_.refresh();
  const Choice* choice = to == nullptr ? &side_.best() : side_.ports().find(parse_endpoint(*to));
  if (choice == nullptr)
    throw Error(RDZV_MISMATCH,
                location(parse_endpoint(*to)) + " cannot be used any more. Dial again");
  return side_.make_peer(*choice,
                         why_taken(side_.ports(), *choice->port, side_.position()->value()) +
                             ", and the side that dialled chose it");
}

// Only a failure of this side's ports, or to make queue pairs on them, is thrown.
void Listener::answer(rdma_rendezvous::Connection connection) {
  const std::string payload = connection.value().data;
  std::optional<Peer> peer;
  try {
    const json::Value request = payload.starts_with('{') ? json::parse(payload) : json::Value();
    if (request.find("ask") != nullptr) {
      connection.reply(rdma_rendezvous::Json{reply_to(request)});
      questions_.push_back(
          {std::move(connection), monotonic_now() + std::max(timeout_, kLongestDial)});
      return;
    }
    const std::vector<Endpoint> theirs = endpoints_from_json(payload);
    peer = peer_for(json::parse(payload));
    peer->connection = std::move(connection);
    peer->connect_to(theirs);
    peer->connection.reply(rdma_rendezvous::Json{peer->offer()});
    unconfirmed_.push_back({std::move(*peer), monotonic_now() + timeout_});
  } catch (const std::exception& error) {
    (peer ? peer->connection : connection).close(error.what());
    const auto* failure = dynamic_cast<const Error*>(&error);
    if (!peer && failure != nullptr && failure->code == RDZV_VERBS) throw;
  }
}

std::optional<Peer> Listener::take_confirmed() {
  for (auto at = unconfirmed_.begin(); at != unconfirmed_.end();) {
    rdma_rendezvous::Connection& connection = at->peer.connection;
    const rdzv_code code = rdzv_connection_wait(connection.get(), RDZV_CONFIRMED, 0, nullptr);
    if (code == RDZV_PENDING && monotonic_now() < at->deadline) {
      ++at;
      continue;
    }
    Peer peer = std::move(at->peer);
    at = unconfirmed_.erase(at);
    if (code == RDZV_OK) return peer;
    peer.connection.close("the other side took too long to connect its queue pairs");
  }
  return std::nullopt;
}

void Listener::wait(Duration most) {
  // With no room for the next who dials, the descriptor would stay readable.
  pollfd watched{unconfirmed_.size() < kMostUnconfirmed ? listener_.fd() : -1, POLLIN};
  poll(&watched, 1, static_cast<int>(to_ms(most)));
}

}  // namespace rdzv::verbs
