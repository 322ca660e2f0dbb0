// bench-connect-all star|mesh|choose RAILS [QUEUE-PAIRS]
//
// A rank on the model of adapters. It prints how long one call took, and the bytes that it received
// in each exchange of that call. In a star, only rank 0 is connected to the others.
#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <rdma_rendezvous/verbs.hpp>
#include <string>

namespace verbs = rdma_rendezvous::verbs;

namespace {

std::string received;

rdzv_code record(rdzv_code code, rdzv_result** result) {
  if (code != RDZV_OK) return code;
  size_t bytes = 0;
  for (size_t i = 0; i < rdzv_result_count(*result); i++)
    bytes += rdzv_result_part(*result, i).size;
  received += (received.empty() ? "" : ", ") + std::to_string(bytes);
  return code;
}

template <class Call>
[[noreturn]] void measure(rdma_rendezvous::Job& job, Call call) {
  job.barrier();
  job.barrier();  // the first also waits for processes to start
  const auto start = std::chrono::steady_clock::now();
  [[maybe_unused]] const auto made = call();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  job.barrier();
  std::printf("{\"ms\": %f, \"received\": [%s]}\n", time.count(), received.c_str());
  std::fflush(stdout);
  std::_Exit(0);  // so that the devices' logs hold only that call
}

}  // namespace

// The verbs library finds these two before the library's own.

rdzv_code rdzv_exchange(rdzv_job* job, rdzv_kind kind, const void* data, size_t size,
                        rdzv_result** result, rdzv_error** error) {
  static const auto kReal = reinterpret_cast<decltype(&rdzv_exchange)>(dlsym(RTLD_NEXT, __func__));
  return record(kReal(job, kind, data, size, result, error), result);
}

rdzv_code rdzv_exchange_each(rdzv_job* job, const rdzv_part* parts, size_t part_count,
                             rdzv_result** result, rdzv_error** error) {
  static const auto kReal =
      reinterpret_cast<decltype(&rdzv_exchange_each)>(dlsym(RTLD_NEXT, __func__));
  return record(kReal(job, parts, part_count, result, error), result);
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
