// PyTorch's TCPStore on libuv, with its server already listening in a process of its own, as under
// torchrun. Each job's clients connect anew.
//
//   RANKS JOBS HOSTS append     append, barrier and get
//   RANKS JOBS HOSTS multi-get  set and multiGet
//   RANKS JOBS HOSTS gloo       set, and get each key
#include <array>
#include <map>
#include <optional>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "common/fd.hpp"
#include "tests/bench/drivers/gate.hpp"
#include "tests/bench/drivers/hosts.hpp"
#include "tests/bench/drivers/payload.hpp"
#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

c10d::TCPStoreOptions store_options() {
  c10d::TCPStoreOptions options;
  options.waitWorkers = false;
  options.useLibUV = true;
  options.timeout = std::chrono::seconds(60);
  return options;
}

[[noreturn]] void serve(uint32_t ranks, const Fd& ready) {
  grow_descriptor_table(ranks);
  c10d::TCPStoreOptions options = store_options();
  Fd listener = listen_on(0, options.port);
  options.isServer = true;
  options.masterListenFd = listener.release();
  const c10d::TCPStore store(address_of(0), options);
  require(store.isLibUvBackend(), "this PyTorch was built without libuv");
  const pid_t self = getpid();
  require_call(write(ready.get(), &self, sizeof self) == sizeof self, "write");
  while (true) pause();
}

pid_t start_server(uint32_t ranks) {
  std::array<int, 2> ends{};
  require_call(pipe(ends.data()) == 0, "pipe");
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  fork_server([&] { serve(ranks, writer); });
  writer.reset();
  pid_t server = 0;
  require(read(reader.get(), &server, sizeof server) == sizeof server, "the server did not start");
  return server;
}

// In the first two forms the values are put in order after the clock has stopped, in TCPStore's
// favour.

Buffer by_append(Gate& gate, uint32_t rank, uint32_t ranks, uint32_t job) {
  const c10d::TCPStoreOptions options = store_options();
  const Buffer mine = make_value(rank, job);
  const std::string key = std::to_string(job);
  std::optional<c10d::TCPStore> connection;
  Buffer values;
  gate.time([&] {
    c10d::TCPStore& store = connection.emplace(address_of(0), options);
    store.append(key, mine);
    store.barrier(key + "/barrier", ranks, options.timeout);
    values = store.get(key);
  });
  Buffer all(ranks * kValueSize);
  require(values.size() == all.size(), "the result has a wrong size");
  for (size_t at = 0; at < values.size(); at += kValueSize) {
    const auto value = std::span(values).subspan(at, kValueSize);
    place(all, ranks, rank_of(value), value);
  }
  return all;
}

Buffer by_multi_get(Gate& gate, uint32_t rank, uint32_t ranks, uint32_t job) {
  const c10d::TCPStoreOptions options = store_options();
  const Buffer mine = make_value(rank, job);
  std::vector<std::string> keys(ranks);
  for (uint32_t r = 0; r < ranks; r++) keys[r] = std::to_string(job) + "/" + std::to_string(r);
  std::optional<c10d::TCPStore> connection;
  std::vector<Buffer> values;
  gate.time([&] {
    c10d::TCPStore& store = connection.emplace(address_of(0), options);
    store.set(keys[rank], mine);
    values = store.multiGet(keys);
  });
  Buffer all(ranks * kValueSize);
  for (uint32_t r = 0; r < ranks; r++) place(all, ranks, r, values.at(r));
  return all;
}

Buffer as_gloo(Gate& gate, uint32_t rank, uint32_t ranks, uint32_t job) {
  const c10d::TCPStoreOptions options = store_options();
  const Buffer mine = make_value(rank, job, gloo_value_size(ranks));
  Buffer all(ranks * mine.size());
  std::optional<c10d::TCPStore> connection;
  gate.time([&] {
    c10d::TCPStore& store = connection.emplace(address_of(0), options);
    store.set(gloo_key(job, rank), mine);
    for (uint32_t r = 0; r < ranks; r++) place(all, ranks, r, store.get(gloo_key(job, r)));
  });
  return all;
}

void drive(const Arguments& arguments) {
  const uint32_t ranks = arguments.ranks;
  const size_t hosts = std::stoul(arguments.own.at(0));
  const std::string& form = arguments.own.at(1);
  const std::map<std::string, decltype(&by_append)> forms{
      {"append", by_append}, {"multi-get", by_multi_get}, {"gloo", as_gloo}};
  require(forms.contains(form), "the forms are append, multi-get and gloo");
  const auto exchange = forms.at(form);
  Gate gate(ranks, {start_server(ranks)});
  fork_ranks(ranks, [&](uint32_t rank) {
    enter_host(rank * hosts / ranks);
    for (uint32_t job = 0; job < arguments.jobs; job++) {
      verify(exchange(gate, rank, ranks, job), ranks, job);
    }
  });
}

}  // namespace
}  // namespace rdzv::bench

int main(int argc, char** argv) { return rdzv::bench::run_driver(argc, argv, rdzv::bench::drive); }
