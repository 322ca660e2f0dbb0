// Our store, through its public library.
//
//   RANKS    JOBS gloo  ROOT SOCKET...  each rank opens a new store, sets a key, and gets all
//   WRITES   JOBS write ROOT SOCKET...  the last socket sets 100 keys in turn, one at a time
//   KEYS     1    fill  ROOT SOCKET...  leaves a store with so many keys
#include <rdma_rendezvous/store.hpp>
#include <utility>

#include "tests/bench/drivers/gate.hpp"
#include "tests/bench/drivers/payload.hpp"
#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

using rdma_rendezvous::Store;

// The handles of a job are dealt to the sockets in equal blocks.
Store open_store(const Arguments& arguments, uint32_t job, uint32_t index) {
  const auto sockets = std::span(arguments.own).subspan(2);
  return Store({"bench-" + std::to_string(job), arguments.own[1],
                sockets[index * sockets.size() / arguments.ranks]});
}

std::string text_of(const Buffer& value) { return {value.begin(), value.end()}; }

void gloo(const Arguments& arguments) {
  const uint32_t ranks = arguments.ranks;
  Gate gate(ranks);
  fork_ranks(ranks, [&](uint32_t rank) {
    for (uint32_t job = 0; job < arguments.jobs; job++) {
      const std::string mine = text_of(make_value(rank, job, gloo_value_size(ranks)));
      Buffer all(ranks * mine.size());
      std::optional<Store> store;
      gate.time([&] {
        store = open_store(arguments, job, rank);
        store->set(gloo_key(job, rank), mine);
        for (uint32_t r = 0; r < ranks; r++) {
          const std::string value = store->entry(gloo_key(job, r)).value.data;
          place(all, ranks, r, {reinterpret_cast<const uint8_t*>(value.data()), value.size()});
        }
      });
      verify(all, ranks, job);
    }
  });
}

void write_in_turn(const Arguments& arguments) {
  Gate gate(1);
  for (uint32_t job = 0; job < arguments.jobs; job++) {
    Store store = open_store(arguments, job, arguments.ranks - 1);
    const std::string value = text_of(make_value(0, job));
    gate.time([&] {
      for (uint32_t i = 0; i < arguments.ranks; i++) store.set(std::to_string(i % 100), value);
    });
    require(store.entry("0").value.data == value, "a value is wrong");
  }
}

void fill(const Arguments& arguments) {
  Store store = open_store(arguments, 0, 0);
  Gate(1).time([&] {
    std::map<std::string, std::string> batch;
    for (uint32_t key = 0; key < arguments.ranks; key++) {
      batch[std::to_string(key)] = text_of(make_value(key, 0));
      if (batch.size() == 1000 || key + 1 == arguments.ranks)
        store.set_many(std::exchange(batch, {}));
    }
  });
}

void drive(const Arguments& arguments) {
  require(arguments.own.size() >= 3, "expected a form, a root, and sockets");
  const std::map<std::string, void (*)(const Arguments&)> forms{
      {"gloo", gloo}, {"write", write_in_turn}, {"fill", fill}};
  require(forms.contains(arguments.own[0]), "there is no such form");
  forms.at(arguments.own[0])(arguments);
}

}  // namespace
}  // namespace rdzv::bench

int main(int argc, char** argv) { return rdzv::bench::run_driver(argc, argv, rdzv::bench::drive); }
