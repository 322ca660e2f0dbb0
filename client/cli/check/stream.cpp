// The traffic that measures bandwidth: batches of RDMA writes. A batch doubles until it lasts long
// enough to time, so a link of any speed takes about as long.
//
// It writes as `ib_write_bw -q 4` does, so that the two figures can be compared: the same size and
// depth, and relaxed ordering, without which some CPUs take writes at under half the rate.
#include <algorithm>
#include <span>

#include "client/cli/check/traffic.hpp"

namespace rdzv::check {
namespace {

constexpr uint32_t kMessage = 64 << 10;
constexpr uint32_t kDepth = 128;
// One alone may not fill a link, and takes one path through a bond or the switches.
constexpr size_t kQueuePairs = 4;
constexpr uint64_t kFirstBatch = 16 << 10;
constexpr size_t kSamples = 5;
constexpr Duration kLeastBatch = 20ms;
// An emulated device loses its CPU for tens of milliseconds, which must not pass for a slow link.
constexpr Duration kLeastEmulatedBatch = 100ms;

std::vector<Task> for_each_queue_pair(const std::vector<Task>& tasks) {
  std::vector<Task> repeated;
  for (const Task& task : tasks) repeated.insert(repeated.end(), kQueuePairs, task);
  return repeated;
}

class Stream : public Traffic {
 public:
  Stream(Adapters& adapters, const std::vector<Task>& tasks)
      : Traffic(adapters, for_each_queue_pair(tasks),
                {.source = std::vector<uint8_t>(kMessage),
                 .inbox_size = kMessage,
                 .send_depth = kDepth,
                 .relaxed_ordering = true}) {}

  void first_half(Duration patience) override { measure_all(true, patience); }
  void second_half(Duration patience) override { measure_all(false, patience); }

 private:
  // A task is known by the index of its first connection.
  std::span<Connection> of_task(size_t first) { return {&connections_.all()[first], kQueuePairs}; }
  bool is_sound(size_t first) {
    return std::ranges::all_of(of_task(first), &Finding::passed, &Connection::finding);
  }

  void measure_all(bool leads, Duration patience) {
    const Time deadline = monotonic_now() + patience;
    for (size_t first = 0; first < connections_.all().size(); first += kQueuePairs) {
      if (of_task(first)[0].task.leads == leads && is_sound(first)) measure(first, deadline);
    }
  }

  // Returns whether all of it was acknowledged.
  bool write_batch(size_t first, uint64_t bytes, Time deadline) {
    const std::span<Connection> own = of_task(first);
    std::array<uint32_t, kQueuePairs> under_way{};
    bool sound = true;
    const auto complete = [&](const ibv_wc& completion) {
      const size_t which = completion.wr_id - first;
      if (which >= kQueuePairs) return;
      under_way.at(which)--;
      if (completion.status == IBV_WC_SUCCESS) return;
      own[which].fail(Step::kWrite, fault_of(completion.status),
                      ibv_wc_status_str(completion.status));
      sound = false;
    };
    const bool in_time = connections_.wait(deadline, !own[0].emulated, complete, [&] {
      while (bytes > 0 && sound) {
        const size_t idlest = std::ranges::min_element(under_way) - under_way.begin();
        if (under_way.at(idlest) == kDepth) break;
        const auto size = static_cast<uint32_t>(std::min<uint64_t>(bytes, kMessage));
        sound = own[idlest].post(first + idlest, Step::kWrite, own[idlest].source, size);
        bytes -= size;
        under_way.at(idlest)++;
      }
      return std::ranges::max(under_way) == 0 || !sound;
    });
    return in_time && sound;
  }

  void measure(size_t first, Time deadline) {
    Connection& connection = of_task(first)[0];
    const Duration least = connection.emulated ? kLeastEmulatedBatch : kLeastBatch;
    std::vector<Duration> times;
    uint64_t bytes = kFirstBatch;
    while (times.size() < kSamples) {
      const Time start = monotonic_now();
      if (!write_batch(first, bytes, deadline)) break;
      times.push_back(monotonic_now() - start);
      if (times.back() >= least) continue;
      times.clear();
      bytes *= 2;
    }
    if (!is_sound(first)) return;
    if (times.empty())
      return connection.fail(Step::kWrite, Fault::kSilent, "its writes were not answered in time");
    std::ranges::sort(times);
    connection.finding.kbps =
        std::max<uint64_t>(1, bytes * 8 * 1000 / times[times.size() / 2].count());
  }
};

}  // namespace

std::unique_ptr<Traffic> make_stream(Adapters& adapters, const std::vector<Task>& tasks) {
  return std::make_unique<Stream>(adapters, tasks);
}

}  // namespace rdzv::check
