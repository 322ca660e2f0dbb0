// Wires the parts together, and hands each event, message and request to the one that it is for.
#include "daemon/core/core.hpp"

#include <fmt/core.h>

#include <utility>

#include "common/overloaded.hpp"
#include "daemon/core/fleet/remote_queries.hpp"
#include "daemon/core/local/local_connection.hpp"
#include "daemon/core/queries.hpp"
#include "daemon/core/runtime/journal.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {

// Each part is declared after those that it uses.
struct Core::Parts final : Services, Peers::Listener {
  Parts(Self initial, uint64_t seed, Time now, JournalFiles* files)
      : self(std::move(initial)), scheduler(seed, now), journal(scheduler, io, ledger, files) {
    self.id = scheduler.random() | 1;
    bans.recall();
    hosted.recall();
    stores.recall();
    journal.end_recall();
  }
  ~Parts() override {
    scheduler.settle();
    tunnels.shut_down();
  }

  void accept(const event::ClientAccepted& accepted);

  void call(const local::PackedJoinMesh& join, OwnedCall call) override;
  void call(std::shared_ptr<const PairwiseRank> rank, OwnedCall call) override {
    if (self.draining && !call->member().has_called) return call->fail(draining(self.settings));
    pairwise.call(std::move(rank), std::move(call));
  }
  std::optional<Error> rejoin(Uid uid, const Member& member, const local::Rejoin& join) override {
    return hosted.rejoin(uid, member, join);
  }
  void call(OwnedCall call) override;
  void abandon(const Member& member, const local::Abandon& message) override;
  void watch(const local::Watch& message, SharedRequest request) override {
    hosted.watch(request, message);
  }
  bool has_started(MemberId member) const override { return hosted.of(member) != nullptr; }
  void leave(MemberId member, mesh::Departure departure) override {
    pending.leave(member, departure);
    newcomers.leave(member, departure);
    hosted.leave(member, departure);
    pairwise.leave(member, departure);
  }
  void answer(Query query, SharedRequest request, uint32_t pid) override {
    std::visit(
        Overloaded{
            [&](local::Drain& drain) { set_draining(drain.on, request); },
            [&](local::Cancel& cancel) {
              request->reply(cancellations.cancel({request->uid(), pid, self.name()}, cancel));
            },
            [&](local::AskHosts& ask) { queries.ask_hosts(ask, request, pid); },
            [&](auto& each) { queries.answer(each, request); }},
        query);
  }
  void set_draining(bool on, const SharedRequest& request);
  void use_store(const Bytes& message, SharedRequest request, uint32_t pid) override {
    stores.serve(message, std::move(request), pid);
  }
  void on_closed(Handle connection) override {
    stores.close(connection);
    hosted.unwatch(connection);
    queries.drop_queries_of(connection);
    scheduler.post([this, connection] { connections.erase(connection); });
  }

  void on_message(mesh::DaemonId from, const mesh::Message& message) override;
  void on_delivered(mesh::DaemonId to, mesh::AttemptId attempt) override {
    hosted.on_delivered(to, attempt);
  }
  void on_lost(const PeerLoss& loss) override {
    forming.on_lost(loss);
    rooted.on_lost(loss);
    pending.on_lost(loss);
    newcomers.on_lost(loss);
    hosted.on_lost(loss);
    stores.on_lost(loss);
  }

  Self self;
  Scheduler scheduler;
  Io io{self};
  Ledger ledger{self};
  Journal journal;
  const Surroundings net{scheduler, io, self};

  History history{scheduler, self};
  Bans bans{scheduler, io, ledger, self, journal};
  NearMisses near_misses{scheduler};
  Peers peers{net, ledger, *this};
  Routes routes{net, peers};
  Tunnels tunnels{net, ledger, peers, routes};
  Outcomes outcomes{scheduler, io, ledger};

  JobRecords records{history};
  const RootParts as_root{net, ledger, peers, records};
  RootJobTable rooted{as_root, bans};
  FormingTable forming{as_root, near_misses, [this](const auto& lineup) { rooted.start(lineup); }};

  const HostParts as_host{scheduler, self, ledger, peers, outcomes, history};
  PendingTable pending{as_host, routes, tunnels, near_misses};
  HostJobTable hosted{
      as_host, net,
      pending, journal,
      bans,    [this](MemberId member, const Error& why) { cancellations.expel(member, why); }};
  Newcomers newcomers{as_host, net, routes, hosted};
  PairwiseService pairwise{net, ledger, outcomes, history};
  StoreService stores{net, ledger, peers, routes, history, journal};

  Connections connections;
  const Listing listing{
      {self, connections, history, pending, newcomers, hosted, forming, rooted, pairwise}};
  Queries queries{{net, ledger, peers, history, outcomes, listing, stores, connections}};
  Cancellations cancellations{
      {net, ledger, peers, history, bans, listing, connections, hosted, stores}};
  RemoteQueries remote_queries{
      net, ledger, peers, cancellations, queries.of_peers(), [this](Uid asker) {
        return queries.status(asker);
      }};
  bool stopping = false;
};

void Core::Parts::accept(const event::ClientAccepted& accepted) {
  std::optional<Error> error = ledger.check_connection(accepted.uid);
  const char* cause = "quota";
  if (accepted.uid == self.machine.ambiguous_uid) {
    cause = cause_name(Fault::Cause::kNotAllowed);
    error.emplace(RDZV_DENIED,
                  fmt::format("the daemon on {} runs in a user namespace that does not map this "
                              "user, so it sees uid {} for all such users and cannot keep their "
                              "jobs apart. Run it outside the namespace, or map the user",
                              self.name(), accepted.uid));
  }
  if (!error && !stopping) {
    connections.try_emplace(accepted.handle, scheduler, io, ledger, self, *this, accepted);
    return;
  }
  if (error) {
    io.count_refusal(cause);
    io.log(LogLevel::kWarning, cause, error->message);
    io.perform(action::Send{accepted.handle, local::encode(local::Failure{*error})});
  }
  io.perform(action::Close{accepted.handle});
}

void Core::Parts::call(const local::PackedJoinMesh& join, OwnedCall call) {
  if (has_started(call->member().id) || is_succession(call->operation())) {
    return this->call(std::move(call));
  }
  if (is_entry(call->operation())) return newcomers.admit(join, std::move(call));
  if (self.draining) {
    const mesh::JobName name = PendingTable::name_of(join, *call);
    if (!pending.has(name) && !forming.has(name)) return call->fail(draining(self.settings));
  }
  pending.admit(join, std::move(call));
}

void Core::Parts::call(OwnedCall call) {
  if (HostJob* job = hosted.of(call->member().id)) return job->call(std::move(call));
  call->decline({RDZV_INVALID_ARGUMENT, "this rank's job cannot make that call"});
}

void Core::Parts::abandon(const Member& member, const local::Abandon& message) {
  if (HostJob* job = hosted.of(member.id)) job->abandon(member, message);
}

void Core::Parts::set_draining(bool on, const SharedRequest& request) {
  if (request->uid() != 0 && request->uid() != self.machine.own_uid) {
    return request->decline({RDZV_DENIED, "only root, or the daemon's own user, may drain it"});
  }
  if (std::exchange(self.draining, on) != on) {
    io.log(LogLevel::kInfo, "drain",
           on ? "draining: new jobs are refused" : "taking new jobs again");
  }
  queries.answer(local::GetStatus{}, request);
}

// A message that several parts can take is for the job that it names: by id once that has started.
void Core::Parts::on_message(mesh::DaemonId from, const mesh::Message& message) {
  const auto offer = [&](const auto& each, auto&... parts) {
    const auto to = [&](auto& part) {
      if constexpr (requires { part.handle(from, each); }) part.handle(from, each);
    };
    (to(parts), ...);
  };
  std::visit(
      Overloaded{
          [&](const mesh::Ask& ask) { ask.job == 0 ? offer(ask, forming) : offer(ask, rooted); },
          [&](const mesh::Report& report) {
            report.job == 0 ? offer(report, pending) : offer(report, hosted, newcomers);
          },
          [&](const mesh::Cancel& cancel) {
            cancel.job == 0 ? offer(cancel, forming) : offer(cancel, rooted);
          },
          [&](const mesh::StoreData& data) { stores.handle(from, data); },
          [&](const auto& each) {
            offer(each, forming, rooted, pending, newcomers, hosted, queries, cancellations,
                  remote_queries);
          }},
      message);
}

Core::Core(Self self, uint64_t seed, Time now, JournalFiles* journal)
    : parts_(std::make_unique<Parts>(std::move(self), seed, now, journal)) {}

Core::~Core() = default;

void Core::handle(const Event& event, Time now) {
  Parts& parts = *parts_;
  parts.scheduler.set_time(now);
  std::visit(Overloaded{[&](const event::ClientAccepted& e) { parts.accept(e); },
                        [&](const event::LinkAccepted& e) { parts.peers.accept(e.handle, e.from); },
                        [&](const event::Refused& e) {
                          parts.io.count_refusal(cause_name(e.cause));
                          parts.peers.make_room();
                        },
                        [&](const auto& /*of_a_handle*/) { parts.io.route(event); }},
             event);
  parts.scheduler.settle();
}

void Core::advance(Time now) {
  parts_->scheduler.set_time(now);
  parts_->scheduler.run_turn();
}

bool Core::busy() const { return parts_->scheduler.busy(); }

Time Core::deadline() const { return parts_->scheduler.next_due(); }

std::vector<Action> Core::take_actions() {
  parts_->journal.flush();
  return parts_->io.take_actions();
}

void Core::update(Settings settings) {
  parts_->self.settings = std::move(settings);
  parts_->peers.check_allowed();
  parts_->scheduler.settle();
}

void Core::update(Machine machine) { parts_->self.machine = std::move(machine); }

void Core::stop(Time now) {
  Parts& parts = *parts_;
  parts.scheduler.set_time(now);
  parts.stopping = true;
  parts.stores.stop();
  parts.hosted.stop();
  for (auto& [handle, connection] : parts.connections) connection.dismiss();
  parts.forming.stop();
  parts.rooted.stop();
  parts.peers.ping_all();
  parts.scheduler.settle();
}

bool Core::drained() const {
  const Parts& parts = *parts_;
  return parts.hosted.drained() && parts.rooted.drained() && parts.outcomes.empty() &&
         parts.peers.drained();
}

uint64_t Core::accounted_memory() const {
  return parts_->ledger.memory() + parts_->history.memory();
}

}  // namespace rdzv
