// The traffic that measures bandwidth: batches of RDMA writes over one queue pair. A batch doubles
// until it lasts long enough to time, so a link of any speed takes about as long.
#include <algorithm>

#include "client/cli/check/traffic.hpp"

namespace rdzv::check {
namespace {

constexpr uint32_t kMessage = 256 << 10;
constexpr uint32_t kDepth = 32;
constexpr uint64_t kFirstBatch = 16 << 10;
constexpr size_t kSamples = 5;
constexpr Duration kLeastBatch = 20ms;
// An emulated device loses its CPU for tens of milliseconds, which must not pass for a slow link.
constexpr Duration kLeastEmulatedBatch = 100ms;

class Stream : public Traffic {
 public:
  Stream(Adapters& adapters, const std::vector<Task>& tasks)
      : Traffic(adapters, tasks, {std::vector<uint8_t>(kMessage), kMessage, kDepth}) {}

  void first_half(Duration patience) override { measure_all(true, patience); }
  void second_half(Duration patience) override { measure_all(false, patience); }

 private:
  void measure_all(bool leads, Duration patience) {
    const Time deadline = monotonic_now() + patience;
    for (size_t index = 0; index < connections_.all().size(); index++) {
      const Connection& connection = connections_.all()[index];
      if (connection.task.leads == leads && connection.finding.passed()) measure(index, deadline);
    }
  }

  // Returns whether all of it was acknowledged.
  bool write_batch(size_t index, uint64_t bytes, Time deadline) {
    Connection& connection = connections_.all()[index];
    uint32_t under_way = 0;
    const auto complete = [&](const ibv_wc& completion) {
      if (completion.wr_id != index) return;
      under_way--;
      if (completion.status != IBV_WC_SUCCESS)
        connection.fail(Step::kWrite, fault_of(completion.status),
                        ibv_wc_status_str(completion.status));
    };
    const bool in_time = connections_.wait(deadline, !connection.emulated, complete, [&] {
      while (bytes > 0 && under_way < kDepth && connection.finding.passed()) {
        const auto size = static_cast<uint32_t>(std::min<uint64_t>(bytes, kMessage));
        connection.post(index, Step::kWrite, connection.source, size);
        bytes -= size;
        under_way++;
      }
      return under_way == 0 || !connection.finding.passed();
    });
    return in_time && connection.finding.passed();
  }

  void measure(size_t index, Time deadline) {
    Connection& connection = connections_.all()[index];
    const Duration least = connection.emulated ? kLeastEmulatedBatch : kLeastBatch;
    std::vector<Duration> times;
    uint64_t bytes = kFirstBatch;
    while (times.size() < kSamples) {
      const Time start = monotonic_now();
      if (!write_batch(index, bytes, deadline)) break;
      times.push_back(monotonic_now() - start);
      if (times.back() >= least) continue;
      times.clear();
      bytes *= 2;
    }
    if (times.empty())
      return connection.fail(Step::kWrite, Fault::kSilent, "its writes were not answered in time");
    if (!connection.finding.passed()) return;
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
