// A few daemons that consist of nothing but their channels, joined by a network in memory. A test
// puts the part that it is about on top of one, or gives one a whole core, and plays the others by
// hand.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "common/overloaded.hpp"
#include "daemon/core/core.hpp"
#include "daemon/core/net/peers.hpp"

namespace rdzv::test {

constexpr Uid kUser = 1000;

struct Node : Peers::Listener {
  explicit Node(uint8_t number)
      : self{.settings = {.name = std::string(1, static_cast<char>('a' + number))},
             .machine = {.security = Security::kKeyed, .descriptor_limit = 1024},
             .id = number + 1U},
        scheduler(number, Time(1000s)) {
    self.machine.listening = {*Address::from_literal("10.0.0." + std::to_string(self.id), 7477)};
  }
  ~Node() override { scheduler.settle(); }

  mesh::Daemon daemon() const { return {self.id, self.name(), self.machine.listening}; }

  void on_message(mesh::DaemonId from, const mesh::Message& message) override {
    heard.push_back(message);
    last_sender = from;
    if (handler) handler(from, message);
  }
  void on_delivered(mesh::DaemonId /*to*/, mesh::AttemptId attempt) override {
    delivered.push_back(attempt);
  }
  void on_lost(const PeerLoss& loss) override { losses.push_back(loss); }

  template <class Message>
  std::vector<Message> all() const {
    std::vector<Message> found;
    for (const mesh::Message& message : heard) {
      if (const auto* one = std::get_if<Message>(&message)) found.push_back(*one);
    }
    return found;
  }

  void handle(const Event& event, Time now) {
    if (core) return core->handle(event, now);
    if (const auto* accepted = std::get_if<event::LinkAccepted>(&event)) {
      peers.accept(accepted->handle, accepted->from);
    }
    io.route(event);
    scheduler.settle();
  }
  void advance(Time now) {
    if (core) return core->advance(now);
    scheduler.set_time(now);
    scheduler.run_turn();
  }
  std::vector<Action> take_actions() { return core ? core->take_actions() : io.take_actions(); }
  bool busy() const { return core ? core->busy() : scheduler.busy(); }

  Self self;
  Scheduler scheduler;
  Io io{self};
  Ledger ledger{self};
  Surroundings net{scheduler, io, self};
  Peers peers{net, ledger, *this};
  std::unique_ptr<Core> core;  // if there is one, it stands in for all of those

  std::function<void(mesh::DaemonId, const mesh::Message&)> handler;
  std::vector<mesh::Message> heard;
  mesh::DaemonId last_sender = 0;
  std::vector<mesh::AttemptId> delivered;
  std::vector<PeerLoss> losses;
};

class Network {
 public:
  explicit Network(uint8_t count) {
    for (uint8_t number = 0; number < count; number++) nodes.emplace_back(number);
  }

  // Makes a link, by sending something that needs one.
  void connect(Node& from, const Node& to) {
    from.peers.send_data(to.daemon(), {.uid = kUser, .attempt = 1});
    run_for(200ms);
    for (Node& node : nodes) {
      node.heard.clear();
      node.delivered.clear();
    }
  }

  void run_for(Duration span) {
    for (const Time end = now_ + span; now_ <= end; now_ += 10ms) {
      for (bool more = true; more;) {
        more = false;
        for (Node& node : nodes) more = (&node != paused && take_turn(node)) || more;
      }
    }
  }

  // Both ends are told.
  void break_links() {
    for (const auto& [end, other] : std::exchange(links_, {})) {
      inboxes_[end.first].push_back({event::Closed{end.second}});
    }
  }

  // For the node's next turn.
  void deliver(Node& node, Event event, std::string bytes = "") {
    inboxes_[&node].push_back({std::move(event), std::move(bytes)});
  }

  std::deque<Node> nodes;
  Node* paused = nullptr;
  // A link that is given a larger frame carries nothing more in that direction.
  size_t largest_frame = SIZE_MAX;
  // Changes a frame on its way.
  std::function<void(std::string&)> meddle;
  // Sees all that a node sends in one turn, by connection.
  std::function<void(const std::map<Handle, std::string>&)> watch;

 private:
  using End = std::pair<Node*, Handle>;
  struct Arrival {
    Event event;
    std::string bytes;
  };

  bool take_turn(Node& node) {
    node.advance(now_);
    for (Arrival& arrival : std::exchange(inboxes_[&node], {})) {
      if (auto* received = std::get_if<event::Received>(&arrival.event)) {
        received->bytes = arrival.bytes;
      }
      node.handle(arrival.event, now_);
    }
    node.advance(now_);
    std::map<Handle, std::string> writes;
    const std::vector<Action> actions = node.take_actions();
    std::vector<Handle> closed;
    for (const Action& action : actions) {
      std::visit(Overloaded{[&](const action::Dial& dial) { accept(node, dial); },
                            [&](const action::Close& close) { closed.push_back(close.handle); },
                            [&](const action::Send& send) {
                              std::string frame = send.bytes.flatten();
                              if (meddle) meddle(frame);
                              writes[send.handle] += frame;
                            },
                            [](const auto& /*other*/) {}},
                 action);
    }
    if (watch) watch(writes);
    for (auto& [handle, bytes] : writes) write({&node, handle}, std::move(bytes));
    for (const Handle handle : closed) {
      const auto link = links_.extract({&node, handle});
      if (link) inboxes_[link.mapped().first].push_back({event::Closed{link.mapped().second}});
    }
    return !actions.empty() || node.busy();
  }

  void accept(Node& from, const action::Dial& dial) {
    const End near{&from, dial.handle};
    const End far{&nodes.at(dial.address.ip.back() - 1), last_handle_ += 2};
    links_[near] = far;
    links_[far] = near;
    inboxes_[&from].push_back({event::Connected{dial.handle}});
    inboxes_[far.first].push_back(
        {event::LinkAccepted{far.second, from.self.machine.listening[0]}});
  }

  void write(const End& from, std::string bytes) {
    if (bytes.size() > largest_frame) links_.erase(from);
    const auto link = links_.find(from);
    if (link == links_.end()) return;
    inboxes_[link->second.first].push_back(
        {event::Received{link->second.second}, std::move(bytes)});
  }

  Time now_{1000s};
  Handle last_handle_ = 1;
  std::map<End, End> links_;
  std::map<Node*, std::vector<Arrival>> inboxes_;
};

}  // namespace rdzv::test
