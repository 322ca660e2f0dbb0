#include "client/cli/check/connections.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <memory>
#include <thread>

#include "client/verbs/queue_pair.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::check {
namespace {

// On RoCE an address that does not answer holds a thread for seconds. With only one, a few dead
// peers would use up the time of all the others.
constexpr size_t kMostThreads = 64;
// Writes that straddle cache lines cost an adapter much of its bandwidth.
constexpr size_t kAlignment = 4096;

}  // namespace

Fault fault_of(ibv_wc_status status) {
  return status == IBV_WC_RETRY_EXC_ERR ? Fault::kSilent : Fault::kOther;
}

void Connection::fail(Step step, Fault fault, std::string cause) {
  if (step < finding.step) finding = {step, fault, std::move(cause)};
}

bool Connection::post(uint64_t id, Step step, const uint8_t* address, uint32_t size) {
  ibv_sge memory{reinterpret_cast<uintptr_t>(address), size, lkey};
  ibv_send_wr request{.wr_id = id, .sg_list = &memory, .num_sge = 1, .opcode = IBV_WR_SEND};
  if (step != Step::kSend) {
    const rdzv_verbs_region& region = remote.regions[step == Step::kRead ? 0 : 1];
    request.opcode = step == Step::kRead ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
    request.wr.rdma = {region.address, region.rkey};
  }
  ibv_send_wr* refused = nullptr;
  const int error = ibv_post_send(qp.get(), &request, &refused);
  if (error != 0) fail(step, Fault::kOther, "cannot post the request: " + errno_text(error));
  return error == 0;
}

Connections::Connections(Adapters& adapters, const std::vector<Task>& tasks, const Needs& needs)
    : adapters_(adapters), connections_(tasks.size()) {
  std::map<uint32_t, std::vector<Connection*>> by_slot;
  for (size_t i = 0; i < tasks.size(); i++) {
    connections_[i].task = tasks[i];
    by_slot[tasks[i].slot].push_back(&connections_[i]);
  }
  for (const auto& [slot, users] : by_slot) {
    try {
      open_lane(slot, users, needs);
    } catch (const Error& error) {
      for (Connection* user : users) user->fail(Step::kConnect, Fault::kLocal, error.message);
    }
  }
}

void Connections::open_lane(uint32_t slot, const std::vector<Connection*>& users,
                            const Needs& needs) {
  ibv_pd* pd = adapters_.pd(slot);
  const PortFacts& port = adapters_.inventory().ports.at(slot);
  Lane& lane = lanes_[slot];
  const size_t size = needs.source.size() + users.size() * needs.inbox_size;
  lane.memory.resize(size + kAlignment);
  void* start = lane.memory.data();
  size_t room = lane.memory.size();
  auto* source = static_cast<uint8_t*>(std::align(kAlignment, size, start, room));
  std::ranges::copy(needs.source, source);
  verbs::Tuning registration;
  if (needs.relaxed_ordering) registration.access |= IBV_ACCESS_RELAXED_ORDERING;
  lane.mr = verbs::register_memory(pd, source, size, registration);
  lane.cq = verbs::create_cq(pd->context, users.size() * (needs.send_depth + 1));
  for (size_t i = 0; i < users.size(); i++) {
    Connection& user = *users[i];
    user.qp = verbs::create_qp(pd, {.send_cq = lane.cq.get(),
                                    .recv_cq = lane.cq.get(),
                                    .cap = {needs.send_depth, 1, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC,
                                    .sq_sig_all = 1});
    user.source = source;
    user.inbox = user.source + needs.source.size() + i * needs.inbox_size;
    user.lkey = lane.mr->lkey;
    user.emulated = port.emulated;
    user.local = verbs::describe(*user.qp, port.address);
    user.local.region_count = 2;
    user.local.regions[0] = {reinterpret_cast<uintptr_t>(user.source), needs.source.size(),
                             lane.mr->rkey};
    user.local.regions[1] = {reinterpret_cast<uintptr_t>(user.inbox), needs.inbox_size,
                             lane.mr->rkey};
  }
}

std::map<Rank, std::string> Connections::offers() const {
  const Endpoint blank = RDZV_VERBS_ENDPOINT_INIT;
  std::map<Rank, std::vector<Endpoint>> by_peer;
  for (const Connection& each : connections_)
    by_peer[each.task.peer].push_back(each.finding.passed() ? each.local : blank);
  std::map<Rank, std::string> offers;
  for (const auto& [peer, endpoints] : by_peer) offers[peer] = verbs::to_json(endpoints);
  return offers;
}

void Connections::read_offers(const std::map<Rank, std::string>& their_offers) {
  std::map<Rank, std::vector<Connection*>> by_peer;
  for (Connection& each : connections_) by_peer[each.task.peer].push_back(&each);
  for (const auto& [peer, text] : their_offers) {
    const std::vector<Endpoint> endpoints = verbs::endpoints_from_json(text);
    for (size_t i = 0; i < by_peer[peer].size(); i++) by_peer[peer][i]->remote = endpoints.at(i);
  }
}

void Connections::connect_one(Connection& connection, Time deadline) const {
  if (!connection.finding.passed()) return;
  if (connection.remote.qp_num == 0) return connection.fail(Step::kConnect, Fault::kUntried, "");
  if (monotonic_now() > deadline) {
    return connection.fail(Step::kConnect, Fault::kUntried,
                           "not tried, since others used up the time");
  }
  try {
    verbs::connect(*connection.qp, connection.local, connection.remote,
                   adapters_.tuning(connection.task.slot));
  } catch (const Error& error) {
    const bool on_roce_at_rtr =
        connection.local.link != RDZV_VERBS_INFINIBAND && connection.qp->state == IBV_QPS_INIT;
    connection.fail(Step::kConnect,
                    error.code == RDZV_MISMATCH ? Fault::kMismatch
                    : on_roce_at_rtr            ? Fault::kUnresolved
                                                : Fault::kOther,
                    error.message.substr(0, error.message.find(". ")));
  }
}

void Connections::connect(const std::map<Rank, std::string>& their_offers, Duration patience) {
  read_offers(their_offers);
  const Time deadline = monotonic_now() + patience;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < connections_.size(); i = next++)
      connect_one(connections_[i], deadline);
  };
  // One more thread for each millisecond that the work lasts, so a sound fabric needs few.
  std::vector<std::future<void>> threads;
  while (next < connections_.size() && threads.size() < kMostThreads) {
    threads.emplace_back(std::async(std::launch::async, work)).wait_for(1ms);
  }
  for (std::future<void>& thread : threads) thread.get();
}

bool Connections::wait(Time deadline, bool spin, const std::function<void(const ibv_wc&)>& handle,
                       const std::function<bool()>& done) {
  while (!done()) {
    const bool late = monotonic_now() > deadline;
    bool idle = true;
    for (const auto& entry : lanes_) {
      std::array<ibv_wc, 16> completions;
      const int count = entry.second.cq ? ibv_poll_cq(entry.second.cq.get(), completions.size(),
                                                      completions.data())
                                        : 0;
      for (int i = 0; i < count; i++) handle(completions[i]);
      if (count > 0) idle = false;
    }
    if (!idle) continue;
    if (late) return false;
    // There may be more ranks than cores.
    spin ? std::this_thread::yield() : std::this_thread::sleep_for(200us);
  }
  return true;
}

Findings Connections::findings() const {
  Findings findings;
  for (const Connection& each : connections_) {
    Finding& found = findings.emplace(each.task.id, each.finding).first->second;
    if (each.finding.step < found.step) found = each.finding;
  }
  return findings;
}

}  // namespace rdzv::check
