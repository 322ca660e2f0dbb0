// bench-connect-all star|mesh|choose RAILS [QUEUE-PAIRS]
//
// A rank on the model of adapters. It prints how long one call took, and the bytes that it received
// in each exchange of that call. In a star, only rank 0 is connected to the others.
//
// Here rank 0 also waits for its peers to get a processor, which on a cluster it would not. So it
// runs before them, and the exchanges are made again with nothing else to do. `own_ms` has the time
// of those in place of the first ones'.
#include <dlfcn.h>
#include <sched.h>

#include <chrono>
#include <cstdio>
#include <functional>
#include <optional>
#include <rdma_rendezvous/verbs.hpp>
#include <string>

namespace verbs = rdma_rendezvous::verbs;

namespace {

using Exchange = std::function<rdzv_code(rdzv_result**, rdzv_error**)>;

std::string received;
std::vector<Exchange> exchanges;
double exchanging_ms = 0;

double time_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

rdzv_code record(Exchange exchange, rdzv_result** result, rdzv_error** error) {
  rdzv_code code = RDZV_OK;
  exchanging_ms += time_of([&] { code = exchange(result, error); });
  if (code != RDZV_OK) return code;
  exchanges.push_back(std::move(exchange));
  size_t bytes = 0;
  for (size_t i = 0; i < rdzv_result_count(*result); i++)
    bytes += rdzv_result_part(*result, i).size;
  received += (received.empty() ? "" : ", ") + std::to_string(bytes);
  return code;
}

template <class Call>
[[noreturn]] void measure(rdma_rendezvous::Job& job, Call call) {
  const sched_param first{1};
  if (job.rank() == 0 && sched_setscheduler(0, SCHED_FIFO, &first) != 0) {
    std::perror("rank 0 has to share its processor");
  }
  job.barrier();
  job.barrier();  // the first also waits for processes to start
  std::optional<decltype(call())> made;
  const double ms = time_of([&] { made.emplace(call()); });
  job.barrier();
  const double again_ms = time_of([&] {
    for (const Exchange& exchange : exchanges) {
      if (exchange(nullptr, nullptr) != RDZV_OK) throw std::runtime_error("an exchange failed");
    }
  });
  job.barrier();
  std::printf("{\"ms\": %f, \"own_ms\": %f, \"received\": [%s]}\n", ms,
              ms - exchanging_ms + again_ms, received.c_str());
  std::fflush(stdout);
  std::_Exit(0);  // so that the devices' logs hold only that call
}

}  // namespace

// The verbs library finds these two before the library's own.

rdzv_code rdzv_exchange(rdzv_job* job, rdzv_kind kind, const void* data, size_t size,
                        rdzv_result** result, rdzv_error** error) {
  static const auto kReal = reinterpret_cast<decltype(&rdzv_exchange)>(dlsym(RTLD_NEXT, __func__));
  const std::string payload(static_cast<const char*>(data), size);
  return record([=](rdzv_result** to,
                    rdzv_error** why) { return kReal(job, kind, payload.data(), size, to, why); },
                result, error);
}

rdzv_code rdzv_exchange_each(rdzv_job* job, const rdzv_part* parts, size_t part_count,
                             rdzv_result** result, rdzv_error** error) {
  static const auto kReal =
      reinterpret_cast<decltype(&rdzv_exchange_each)>(dlsym(RTLD_NEXT, __func__));
  std::vector<rdzv_part> list(parts, parts + part_count);
  std::vector<std::string> payloads;
  payloads.reserve(part_count);
  for (const rdzv_part& part : list)
    payloads.emplace_back(static_cast<const char*>(part.data), part.size);
  return record(
      [=](rdzv_result** to, rdzv_error** why) mutable {
        for (size_t i = 0; i < part_count; i++) list[i].data = payloads[i].data();
        return kReal(job, list.data(), part_count, to, why);
      },
      result, error);
}

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  auto job = rdma_rendezvous::Job::from_environment();
  verbs::Options options;
  options.rails = std::stoul(words.at(1));
  if (words.size() > 2) options.queue_pairs = std::stoul(words[2]);
  if (words[0] == "star" && job.rank() != 0) options.peers = {0};
  if (words[0] == "choose") measure(job, [&] { return verbs::choose_rails(job, options); });
  measure(job, [&] { return verbs::connect_all(job, options); });
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
