#include <rdma_rendezvous/store.hpp>

#include "ranks.hpp"

namespace {

Options newcomer() {
  Options options;
  options.job = "job";
  options.grow = true;
  return options;
}

}  // namespace

TEST_CASE("a grow gives nothing while nobody waits, and then a larger job") {
  Job first("job", 0, 1);
  first.barrier();
  CHECK_FALSE(first.grow());
  Job second = Job::start_join(newcomer());
  CHECK_FALSE(second.finish());
  first.start_grow(1);
  await(first);
  first = first.take_job().value();
  await(second);
  CHECK(second.rank() == 1);
  CHECK(second.size() == 2);
  CHECK(second.previous_ranks() == std::vector<std::optional<Rank>>{0, std::nullopt});
  meet(first, second);
}

TEST_CASE("a newcomer's wait can be cancelled, and is only for a newcomer") {
  Job waiting = Job::start_join(newcomer());
  waiting.cancel();
  CHECK(error_of([&] { await(waiting); }).code() == RDZV_CANCELLED);
  CHECK(error_of([] { Job::start_join({"job", 0, 1}); }).code() == RDZV_INVALID_ARGUMENT);
  Options both = newcomer();
  both.replace = true;
  CHECK(error_of([&] { const Job job(both); }).code() == RDZV_INVALID_ARGUMENT);
}

TEST_CASE("an evicted rank cannot reach the store of the successor") {
  std::vector<Job> jobs;
  std::vector<std::optional<Store>> stores(2);
  jobs.emplace_back("job", 0, 2);
  jobs.emplace_back("job", 1, 2);
  on_threads(2, [&](Rank r) { stores[r].emplace(jobs[r].store()); });
  stores[1]->set("leader", "old"s);
  jobs[0].set_timeout(500ms);
  jobs[0].start_shrink_evicting();
  await(jobs[0]);
  Job alone = jobs[0].take_job().value();
  alone.set_timeout(30s);
  Store fresh = alone.store();
  CHECK(fresh.keys().empty());
  fresh.set("leader", "new"s);

  // These may fail or reach the old store, but no more.
  error_of([&] { stores[1]->set("leader", "stale"s); });
  error_of([&] { jobs[1].store().set("leader", "stale"s); });
  error_of([&] {
    StoreOptions by_name;
    by_name.name = fresh.name();
    Store(by_name).set("leader", "stale"s);
  });
  CHECK(error_of([&] { jobs[1].barrier(); }).code() == RDZV_EVICTED);
  CHECK(fresh.get<std::string>("leader") == "new");
}
