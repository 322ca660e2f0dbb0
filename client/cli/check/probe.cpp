// The traffic that shows whether two ports reach each other.
#include <algorithm>
#include <random>
#include <utility>

#include "client/cli/check/traffic.hpp"
#include "common/text.hpp"

namespace rdzv::check {
namespace {

// More than the largest MTU, so that a link that drops full packets is caught.
constexpr uint32_t kBlock = 4096 + 256;
constexpr uint32_t kSmall = 8;
constexpr size_t kPings = 9;
constexpr uint64_t kReceiveBit = 1ULL << 32;  // in a request's id, beside the connection's index

// Each rank's differs, so data that reaches the wrong peer is caught too.
std::vector<uint8_t> pattern(Rank rank) {
  std::minstd_rand random(rank + 1);
  std::vector<uint8_t> bytes(kBlock);
  for (uint8_t& byte : bytes) byte = random() >> 8;
  return bytes;
}

// An inbox has a block for each of write, read and send.
uint8_t* block(const Connection& connection, Step step) {
  return connection.inbox +
         kBlock * (static_cast<size_t>(step) - static_cast<size_t>(Step::kWrite));
}

bool verify(Connection& connection, Step step) {
  const std::vector<uint8_t> expected = pattern(connection.task.peer);
  const auto wrong = std::mismatch(expected.begin(), expected.end(), block(connection, step)).first;
  if (wrong == expected.end()) return true;
  connection.fail(step, Fault::kDamaged,
                  fmt::format("the data of rank {} arrived wrong, from byte {} of {}",
                              connection.task.peer, wrong - expected.begin(), kBlock));
  return false;
}

struct Request {
  Step step;
  uint32_t size;
};

// Each that succeeds starts the next, so a failure is always of the step that it is blamed on. The
// small write tells a path that drops full packets from one that drops all.
constexpr std::array kRequests{Request{Step::kWrite, kSmall}, Request{Step::kWrite, kBlock},
                               Request{Step::kRead, kBlock}, Request{Step::kSend, kBlock}};
constexpr size_t kFullWrite = 1;

class Probe : public Traffic {
 public:
  Probe(Adapters& adapters, const std::vector<Task>& tasks, Rank rank)
      : Traffic(adapters, tasks, {pattern(rank), size_t{3} * kBlock, 2}),
        rank_(rank),
        states_(tasks.size()) {}

  void prepare() override {
    for (size_t i = 0; i < states_.size(); i++) {
      Connection& connection = at(i);
      if (!connection.finding.passed()) continue;
      ibv_sge memory{reinterpret_cast<uintptr_t>(block(connection, Step::kSend)), kBlock,
                     connection.lkey};
      ibv_recv_wr request{.wr_id = kReceiveBit | i, .sg_list = &memory, .num_sge = 1};
      ibv_recv_wr* refused = nullptr;
      if (const int error = ibv_post_recv(connection.qp.get(), &request, &refused)) {
        connection.fail(Step::kConnect, Fault::kOther,
                        "cannot post a receive: " + errno_text(error));
      }
    }
  }

  void first_half(Duration patience) override {
    for (size_t i = 0; i < states_.size(); i++) {
      if (at(i).finding.passed()) post(i, 0);
    }
    wait(monotonic_now() + patience,
         [&] { return std::ranges::none_of(states_, &State::pending); });
    for (size_t i = 0; i < states_.size(); i++) {
      if (std::exchange(states_[i].pending, false))
        fail(i, Fault::kSilent, "no answer within " + format_duration(patience));
    }
  }

  void second_half(Duration patience) override {
    inspect_arrivals(patience);
    // Each rank starts with the next, so that they do not all read from the same one.
    const size_t start = std::ranges::count_if(
        connections_.all(), [&](const Connection& c) { return c.task.peer <= rank_; });
    const Time deadline = monotonic_now() + patience;
    timing_ = true;
    for (size_t i = 0; i < states_.size() && monotonic_now() < deadline; i++)
      time_reads((start + i) % states_.size(), deadline);
  }

 private:
  struct State {
    size_t request = 0;  // the latest, in kRequests
    bool pending = false;
    bool received = false;
  };

  Connection& at(size_t index) { return connections_.all()[index]; }

  bool wait(Time deadline, const std::function<bool()>& done) {
    return connections_.wait(
        deadline, timing_, [this](const ibv_wc& completion) { complete(completion); }, done);
  }

  void post(size_t index, size_t request) {
    const auto [step, size] = kRequests.at(request);
    Connection& connection = at(index);
    states_[index].request = request;
    states_[index].pending = connection.post(
        index, step, step == Step::kRead ? block(connection, step) : connection.source, size);
  }

  void fail(size_t index, Fault fault, std::string cause) {
    const size_t request = states_[index].request;
    at(index).fail(timing_ ? Step::kRead : kRequests.at(request).step,
                   fault == Fault::kSilent && request == kFullWrite ? Fault::kLargeLost : fault,
                   std::move(cause));
  }

  void complete(const ibv_wc& completion) {
    const auto index = static_cast<uint32_t>(completion.wr_id);
    State& state = states_.at(index);
    const bool succeeded = completion.status == IBV_WC_SUCCESS;
    if ((completion.wr_id & kReceiveBit) != 0) {
      state.received = succeeded;
      return;
    }
    if (!std::exchange(state.pending, false)) return;  // it came after the deadline
    if (!succeeded)
      return fail(index, fault_of(completion.status), ibv_wc_status_str(completion.status));
    if (timing_ || state.request + 1 == kRequests.size()) return;
    if (kRequests.at(state.request).step != Step::kRead || verify(at(index), Step::kRead))
      post(index, state.request + 1);
  }

  void inspect_arrivals(Duration patience) {
    // Every send has been acknowledged by now, but its completion here may lag a little.
    wait(monotonic_now() + std::min<Duration>(patience, 1s), [&] {
      for (size_t i = 0; i < states_.size(); i++) {
        if (!states_[i].received && at(i).finding.passed()) return false;
      }
      return true;
    });
    for (size_t i = 0; i < states_.size(); i++) {
      if (!states_[i].received) {
        at(i).fail(Step::kReceive, Fault::kOther, "the peer's send never arrived");
        continue;
      }
      // The send came after the write, so the write is in place.
      verify(at(i), Step::kWrite);
      verify(at(i), Step::kSend);
    }
  }

  void time_reads(size_t index, Time deadline) {
    using Clock = std::chrono::steady_clock;
    Connection& connection = at(index);
    std::vector<std::chrono::nanoseconds> times;
    while (times.size() < kPings && connection.finding.passed()) {
      const auto start = Clock::now();
      states_[index].pending =
          connection.post(index, Step::kRead, block(connection, Step::kRead), kSmall);
      if (!wait(deadline, [&] { return !states_[index].pending; })) return;
      times.emplace_back(Clock::now() - start);
    }
    if (!connection.finding.passed()) return;
    std::ranges::sort(times);
    connection.finding.round_trip_ns = times[kPings / 2].count();
  }

  Rank rank_;
  std::vector<State> states_;  // beside the connections
  bool timing_ = false;
};

}  // namespace

std::unique_ptr<Traffic> make_probe(Adapters& adapters, const std::vector<Task>& tasks, Rank rank) {
  return std::make_unique<Probe>(adapters, tasks, rank);
}

}  // namespace rdzv::check
