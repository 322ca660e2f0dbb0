#include "daemon/core/store/session.hpp"

#include <fmt/core.h>

#include <utility>

#include "common/overloaded.hpp"
#include "common/text.hpp"
#include "daemon/core/store/pieces.hpp"

namespace rdzv::store {
namespace {

// With its route, and the search for its root.
constexpr size_t kAttachmentBytes = 8192;
constexpr size_t kHandleBytes = 768;
constexpr size_t kForwardedBytes = 512;
constexpr size_t kChallengeBytes = 48;
constexpr Duration kLookAgain = 200ms;
// A process that has just been killed takes a moment to close its socket.
constexpr Duration kVouchDelay = 100ms;

}  // namespace

Session::Session(const Parts& parts, Routes& routes, Setup setup)
    : parts_(parts),
      routes_(routes),
      setup_(std::move(setup)),
      holding_(parts.ledger, name().uid, Ledger::Resource::kJob, name().quota_key()),
      charge_(parts.ledger, name().uid, kAttachmentBytes + 4 * name().text.size()),
      route_(routes.to(name().uid, setup_.root)),
      task_(parts.scheduler, name().uid, [this] { run(); }),
      vouch_(parts.scheduler, name().uid, [this] { vouch(); }),
      watch_(*route_, task_),
      cache_(parts, name().uid, [this](Message message) { send(std::move(message)); }) {}

void Session::open(const Open& open, SharedRequest request, uint32_t pid) {
  const Handle connection = request->connection();
  Client client{std::move(request), Enter{{}, connection, pid, open.rank, open.token, open.attempt},
                Charge(parts_.ledger, name().uid, kHandleBytes)};
  const Client& added = clients_.emplace(connection, std::move(client)).first->second;
  if (store_ != 0) return admit(added);
  if (!problem_told_.empty()) added.opening->reply(local::Notice{true, problem_told_});
  task_.start_within(0s);
}

void Session::run() {
  if (ended_) return cache_.free_some() ? task_.start(0s) : parts_.scheduler.post(setup_.freed);
  if (root_ != 0 && route_->id != 0 && route_->id != root_) {
    return on_lost("another daemon now answers under its name");
  }
  if (root_ == 0) reach_root();
  if (store_ != 0 || ended_) return;
  task_.start(kLookAgain);
  const std::string now = problem();
  if (std::exchange(problem_told_, now) == now) return;
  for (const auto& [connection, client] : clients_) client.opening->reply(local::Notice{true, now});
}

void Session::reach_root() {
  routes_.recheck(route_);
  if (route_->locator && route_->locator->hopeless()) return fail(*route_->locator->hopeless());
  if (route_->id == 0) return;
  root_ = route_->id;
  pin_ = parts_.peers.pin(root_);
  send(Attach{{}, name().text, name().of_job});
}

void Session::admit(const Client& client) {
  send(client.entry);
  answer(*client.opening, Opened{store_, parts_.peers.name_of(root_), parts_.largest_values(),
                                 parts_.self.settings.max_json_depth});
}

void Session::serve(Request message, const Bytes& bytes, SharedRequest request) {
  if (store_ == 0) throw ParseError("the store is not open yet");
  if (auto* read = std::get_if<Read>(&message)) {
    return cache_.read(std::move(request), std::move(*read));
  }
  Client& client = clients_.at(request->connection());
  const Forward forward{{}, request->connection(), request->id(), bytes};
  if (const auto* end = std::get_if<Cancel>(&message)) {
    return cancel(client, *end, bytes, request->id());
  }
  if (const auto* more = std::get_if<More>(&message)) {
    const auto watch = client.forwarded.find(more->watch);
    if (watch != client.forwarded.end() && std::exchange(watch->second.answered, false)) {
      send(forward);
    }
    return;
  }
  // Its size stays charged here until the root has answered, which bounds what waits there. A user
  // whose quota is full can still delete a key.
  const auto* write = std::get_if<Write>(&message);
  const bool frees = write != nullptr && write->edit >= Edit::kDelete;
  Charge charge(parts_.ledger, name().uid);
  if (auto error = parts_.ledger.check_memory(name().uid, kForwardedBytes);
      error && (!frees || parts_.ledger.check_reply(name().uid, kForwardedBytes))) {
    return request->decline(*error);
  }
  charge.set(kForwardedBytes + (root_ == parts_.self.id ? 0 : bytes.size()));
  if (const auto* respond = std::get_if<Respond>(&message)) {
    const auto side = client.forwarded.find(respond->connection);
    if (side != client.forwarded.end() && side->second.trace)
      side->second.trace->on_sent(respond->value);
  }
  auto trace =
      ConnectionTrace::begin(parts_.history, parts_.ledger,
                             {name().uid, name().of_job, name().text}, client.entry, message);
  client.forwarded.emplace(forward.id,
                           Forwarded{std::move(request), std::move(charge), std::move(trace)});
  send(forward);
}

void Session::cancel(Client& client, const Cancel& message, const Bytes& bytes, RequestId id) {
  const Handle connection = client.entry.client;
  const auto node = client.forwarded.extract(message.request);
  if (!node) return cache_.cancel({connection, message.request}, problem());
  answer(*node.mapped().request, Cancelled{{}, problem()});
  send(Forward{{}, connection, id, bytes});
}

void Session::close(Handle connection, bool may_return) {
  cache_.drop_reads_of(connection);
  clients_.erase(connection);
  if (clients_.empty()) return end(may_return);
  if (store_ != 0) send(Exit{{}, connection});
}

void Session::handle(const Message& message) {
  std::visit(Overloaded{[&](const Attached& attached) {
                          if (store_ != 0) return;
                          store_ = attached.header.store;
                          for (const auto& [connection, client] : clients_) admit(client);
                        },
                        [&](const Detached& detached) {
                          const Error& error = detached.error;
                          error.code == RDZV_STORE_LOST ? on_lost(error.message) : fail(error);
                        },
                        [&](const Return& answer) { take(answer); },
                        [&](const Fetched& fetched) { cache_.handle(fetched); },
                        [&](const Drop& drop) { cache_.handle(drop); },
                        [&](const Challenge& challenge) {
                          challenges_.emplace_back(parts_.scheduler.now() + kVouchDelay,
                                                   challenge.challenge);
                          charge_.add(kChallengeBytes);
                          vouch_.start_at(challenges_.front().first);
                        },
                        [](const auto& /*for_the_root*/) {}},
             message);
}

void Session::take(const Return& answer) {
  const auto client = clients_.find(answer.client);
  if (client == clients_.end()) return;
  const auto found = client->second.forwarded.find(answer.id);
  if (found == client->second.forwarded.end()) return;
  Forwarded& forwarded = found->second;
  forwarded.answered = true;
  forwarded.charge.set(kForwardedBytes);
  if (forwarded.trace) forwarded.trace->on_reply(answer.reply);
  const bool sent = forwarded.request->reply(local::StoreReply{answer.reply});
  if (!sent && !answer.last) {
    const Cancel end{answer.id, "its user's quota of memory is used up"};
    send(Forward{{}, answer.client, UINT64_MAX, encode(end).to_bytes()});
  }
  if (!sent || answer.last) client->second.forwarded.erase(found);
}

void Session::vouch() {
  for (; !challenges_.empty(); challenges_.pop_front()) {
    const auto [due, challenge] = challenges_.front();
    if (due > parts_.scheduler.now() || vouch_.tired()) return vouch_.start_at(due);
    vouch_.spend(kEffortPerMessage);
    charge_.set(charge_.bytes() - kChallengeBytes);
    send(Vouch{{}, challenge});
  }
}

void Session::on_lost(const std::string& reason) {
  fail({RDZV_STORE_LOST, fmt::format("lost {}, the root of store {}: {}", root_label(),
                                     quote(public_name(name().text)), reason)});
}

void Session::fail(const Error& error) {
  for (const auto& [connection, client] : std::exchange(clients_, {})) {
    cache_.drop_reads_of(connection);
    answer(*client.opening, Failed{error});
  }
  end(true);
}

void Session::end(bool may_return) {
  if (store_ != 0) send(Detach{{}, may_return});
  ended_ = true;
  pin_.reset();
  vouch_.stop();
  task_.start(0s);
}

void Session::send(Message message) {
  std::visit([&](auto& each) { each.header = {setup_.id, store_}; }, message);
  send_in_pieces(parts_, root_, name().uid, encode(message));
}

std::string Session::root_label() const {
  return setup_.root.host.empty() ? parts_.self.name() : setup_.root.text();
}

std::string Session::problem() const {
  if (root_ != 0) return parts_.peers.problem(root_);
  return route_->locator ? route_->locator->problem() : parts_.peers.problem(route_->id);
}

StoreStatus Session::status() const {
  return {name().text,     name().uid,    name().of_job, root_label(),
          clients_.size(), cache_.size(), problem()};
}

}  // namespace rdzv::store
