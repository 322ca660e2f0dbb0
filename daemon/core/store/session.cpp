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
constexpr size_t kForwardedBytes = 512;
constexpr size_t kChallengeBytes = 48;
constexpr Duration kLookAgain = 200ms;
constexpr Duration kAttachAgain = 1s;  // after a refusal
// A process that has just been killed takes a moment to close its socket.
constexpr Duration kVouchDelay = 100ms;

}  // namespace

Session::Session(const Parts& parts, Routes& routes, Ties& ties, Setup setup)
    : parts_(parts),
      routes_(routes),
      ties_(ties),
      setup_(std::move(setup)),
      charge_(parts.ledger, name().uid,
              kAttachmentBytes + 4 * (name().text.size() + name().job.size())),
      route_(routes.to(name().uid, setup_.root)),
      task_(parts.scheduler, name().uid, [this] { run(); }),
      vouch_(parts.scheduler, name().uid, [this] { vouch(); }),
      watch_(*route_, task_),
      unused_since_(parts.scheduler.now()) {}

void Session::run() {
  const Time now = parts_.scheduler.now();
  const Time give_up = unused_since_ + parts_.self.settings.history_time;
  if (clients_.empty() && !ended_ && !stopped_ && (leavers_.empty() || now >= give_up)) {
    detach();
    ended_ = true;
  }
  for (; !stale_caches_.empty(); stale_caches_.pop_front()) {
    if (stale_caches_.front()->free_some()) return task_.start(0s);
  }
  if (ended_) return parts_.scheduler.post(setup_.freed);
  if (stopped_) return;
  if (root_ != 0 && route_->id != 0 && route_->id != root_) {
    return on_lost("another daemon now answers under its name");
  }
  if (root_ == 0 && now >= attach_at_) reach_root();
  if (store_ != 0) return;
  task_.start_within(clients_.empty() ? kAttachAgain : kLookAgain);
  const std::string trouble = problem();
  if (std::exchange(problem_told_, trouble) == trouble) return;
  for (const auto& [token, client] : clients_) {
    if (client.opening) client.opening->reply(local::Notice{true, trouble});
  }
}

// A name that is only presumed to mean this host will not do: it could give a store to each host.
void Session::reach_root() {
  routes_.recheck(route_);
  if (route_->locator) {
    if (const std::optional<Error>& error = route_->locator->hopeless()) on_refused(*error);
    return;
  }
  root_ = route_->id;
  pin_ = parts_.peers.pin(root_);
  const bool returns = !leavers_.empty() || std::ranges::any_of(clients_, [](const auto& each) {
    return each.second.party.entry.returns;
  });
  send(Attach{{}, name().text, name().of_job, name().job, returns});
}

void Session::on_attached(const Attached& attached) {
  if (std::exchange(has_namesake_, attached.namesake) != has_namesake_) {
    for (const auto& [token, client] : clients_) {
      if (client.admitted) answer(*client.opening, Namesake{has_namesake_});
    }
  }
  if (store_ != 0 || attached.header.store == 0) return;
  store_ = attached.header.store;
  cache_ = std::make_unique<Cache>(parts_, name().uid,
                                   [this](Message message) { send(std::move(message)); });
  refusal_.clear();
  problem_told_.clear();
  for (const auto& [token, leaver] : leavers_) send(Exit{{}, token, leaver.attempt});
  bool has_lost = false;
  for (auto& [token, client] : clients_) {
    has_lost |= client.record.store != 0 && client.record.store != store_;
    enter(client);
  }
  if (!has_lost) return;
  parts_.io.metrics().stores_lost++;
  parts_.io.log(LogLevel::kWarning, "store",
                fmt::format("{} of uid {} has lost its keys at its root, {}{}", name().title(),
                            name().uid, root_label(), loss_.empty() ? "" : ": " + loss_));
}

// A handle that has been open waits for the root to think again, since it may have connections.
void Session::on_refused(const Error& error) {
  const Failed failed{error};
  detach();
  refusal_ = failed.error.message;
  attach_at_ = parts_.scheduler.now() + kAttachAgain;
  for (auto at = clients_.begin(); at != clients_.end();) {
    Client& client = (at++)->second;
    if (client.record.store != 0) continue;
    if (client.opening) answer(*client.opening, failed);
    end(client, Cause::kClosed, "could not open the store");
  }
  task_.start(0s);
}

void Session::on_lost(const std::string& reason) {
  loss_ = reason;
  const Failed failed{{RDZV_STORE_LOST, fmt::format("lost {}, the root of {}: {}", root_label(),
                                                    name().title(), reason)}};
  detach();
  for (auto at = clients_.begin(); at != clients_.end();) {
    Client& client = (at++)->second;
    if (!client.admitted) continue;
    answer(*client.opening, failed);
    interrupt(client);
    if (!client.lasts()) erase(client, Cause::kHostLost, "has lost contact with the store's root");
  }
  task_.start(1ms);
}

void Session::fail(const Error& error) {
  while (!clients_.empty()) {
    Client& client = clients_.begin()->second;
    if (client.opening) answer(*client.opening, Failed{error});
    end(client, Cause::kClosed, "has been cancelled");
  }
}

void Session::stop() {
  stopped_ = true;
  detach();
}

void Session::detach() {
  if (store_ != 0) send(Detach{});
  for (auto& [token, client] : clients_) {
    if (cache_) cache_->drop_reads_of(client.connection);
    client.entered.reset();
    client.entering = false;
    ties_.on_root_lost(client.party);
  }
  if (cache_) stale_caches_.push_back(std::move(cache_));
  charge_.set(charge_.bytes() - challenges_.size() * kChallengeBytes);
  challenges_.clear();
  vouch_.stop();
  pin_.reset();
  root_ = store_ = 0;
  attachments_++;
}

// What needs the root is dropped while the client has yet to hear that it was lost, and to open the
// store again. It then asks anew.
void Session::serve(Request message, const Bytes& bytes, SharedRequest request) {
  Client& client = clients_.at(tokens_.at(request->connection()));
  if (!client.admitted && !client.lasts()) throw ParseError("the store is not open yet");
  const bool is_open = client.admitted && client.entered;
  std::visit(Overloaded{[&](Read& read) {
                          if (!is_open) return;
                          if (!parts_.peers.answers(root_)) cache_->end_lease();
                          cache_->read(std::move(request), std::move(read));
                        },
                        [&](const More& more) {
                          const auto watch = client.forwarded.find(more.watch);
                          if (watch != client.forwarded.end() &&
                              std::exchange(watch->second.answered, false)) {
                            send(Forward{{}, client.record.token, request->id(), bytes});
                          }
                        },
                        [&](const Cancel& end) { cancel(client, end, bytes, request->id()); },
                        [&](const Accept& accept) {
                          if (is_open) ties_.serve(client.party, accept, std::move(request));
                        },
                        [&](const Close& /*close*/) {
                          end(client, Cause::kClosed, "has closed the store");
                          answer(*request, Entries{});
                        },
                        [&](const auto& other) {
                          if constexpr (requires { ties_.serve(client.party, other, request); }) {
                            ties_.serve(client.party, other, std::move(request));
                          } else {
                            forward(client, message, bytes, std::move(request));
                          }
                        }},
             message);
}

// Its size stays charged here until the root has answered, which bounds what waits there. A user
// whose quota is full can still free some of it, and make sure of the keys that it owns.
void Session::forward(Client& client, const Request& message, const Bytes& bytes,
                      SharedRequest request) {
  const auto* write = std::get_if<Write>(&message);
  const bool releases = write != nullptr && write->edit == Edit::kRelease;
  if (!client.admitted && !releases) return;
  const bool is_vital = write != nullptr ? deletes(write->edit) || write->edit == Edit::kReclaim
                                         : std::holds_alternative<Discard>(message);
  const Uid uid = name().uid;
  if (auto error = parts_.ledger.check_memory(uid, kForwardedBytes);
      error && (!is_vital || parts_.ledger.check_reply(uid, kForwardedBytes))) {
    return request->decline(*error);
  }
  const RequestId id = request->id();
  Charge charge(parts_.ledger, uid, kForwardedBytes + (root_ == parts_.self.id ? 0 : bytes.size()));
  if (releases) parts_.ledger.charge(uid, bytes);
  client.forwarded.emplace(
      id, Forwarded{std::move(request), std::move(charge), releases ? bytes : Bytes()});
  if (client.entered) send(Forward{{}, client.record.token, id, bytes});
}

void Session::cancel(Client& client, const Cancel& message, const Bytes& bytes, RequestId id) {
  if (ties_.cancel(client.party, message)) return;
  if (const auto node = client.forwarded.extract(message.request)) {
    answer(*node.mapped().request, Cancelled{{}, problem()});
    if (client.entered) send(Forward{{}, client.record.token, id, bytes});
  } else if (cache_) {
    cache_->cancel({client.connection, message.request}, problem());
  }
}

void Session::handle(const Message& message) {
  const auto of_client = [&](ClientId token, auto take) {
    const auto found = clients_.find(token);
    if (found != clients_.end() && found->second.entering) take(found->second);
  };
  std::visit(
      Overloaded{
          [&](const Attached& attached) { on_attached(attached); },
          [&](const Detached& detached) {
            const Error& error = detached.error;
            error.code == RDZV_STORE_LOST || store_ != 0 ? on_lost(error.message)
                                                         : on_refused(error);
          },
          [&](const Entered& entered) {
            of_client(entered.client, [&](Client& client) { on_entered(client, entered); });
          },
          [&](const Exited& exited) {
            const auto found = leavers_.find(exited.client);
            if (found == leavers_.end() || found->second.attempt != exited.attempt) return;
            leavers_.erase(found);
            if (clients_.empty()) task_.start(0s);
          },
          [&](const Return& answer) {
            of_client(answer.client, [&](Client& client) { take(client, answer); });
          },
          [&](const Listening& news) {
            of_client(news.client, [&](Client& client) { ties_.handle(client.party, news); });
          },
          [&](const Found& found) {
            of_client(found.client, [&](Client& client) { ties_.handle(client.party, found); });
          },
          [&](const Challenge& challenge) {
            challenges_.emplace_back(parts_.scheduler.now() + kVouchDelay, challenge.challenge);
            charge_.add(kChallengeBytes);
            vouch_.start_at(challenges_.front().first);
          },
          [&](const auto& other) {
            if constexpr (requires { cache_->handle(other); }) {
              if (cache_) cache_->handle(other);
            }
          }},
      message);
}

void Session::take(Client& client, const Return& answer) {
  const auto found = client.forwarded.find(answer.id);
  if (found == client.forwarded.end()) return;
  Forwarded& forwarded = found->second;
  forwarded.answered = true;
  forwarded.charge.set(kForwardedBytes);
  const bool sent = forwarded.request->reply(local::StoreReply{answer.reply});
  if (!sent && !answer.last) {
    send(Forward{{}, answer.client, UINT64_MAX, encode(Cancel{answer.id}).to_bytes()});
  }
  if (!sent || answer.last) client.forwarded.erase(found);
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

void Session::send(Message message) {
  std::visit([&](auto& each) { each.header = {number(), store_}; }, message);
  if (root_ == parts_.self.id && std::holds_alternative<Forward>(message)) {
    return send_to_self(parts_, name().uid, std::move(message));
  }
  send_in_pieces(parts_, root_, name().uid, encode(message));
}

std::string Session::root_label() const {
  return setup_.root.host.empty() ? parts_.self.name() : setup_.root.text();
}

std::string Session::problem() const {
  if (!refusal_.empty()) return refusal_;
  if (root_ != 0) return parts_.peers.problem(root_);
  return route_->locator ? route_->locator->problem() : parts_.peers.problem(route_->id);
}

StoreStatus Session::status() const {
  return {name().shown(), name().uid,      name().of_job,
          root_label(),   clients_.size(), cache_ ? cache_->size() : 0,
          problem()};
}

}  // namespace rdzv::store
