// Options, variables, and who is a member.
#include <cstdlib>

#include "ranks.hpp"

namespace {
rdzv_code joining(const Options& options) {
  return error_of([&] { const Job job(options); }).code();
}
}  // namespace

TEST_CASE("options win over variables, which fill in the rest") {
  setenv("RDMA_RENDEZVOUS_JOB", "theirs", 1);
  setenv("RDMA_RENDEZVOUS_RANK", "2", 1);
  setenv("RDMA_RENDEZVOUS_SIZE", "5", 1);
  setenv("RDMA_RENDEZVOUS_TIMEOUT", "7s", 1);
  const Job inherited = Job::from_environment();
  CHECK(inherited.name() == "theirs");
  CHECK(inherited.rank() == 2);
  CHECK(inherited.size() == 5);
  CHECK(inherited.timeout() == 7s);

  Options options{"mine", 0};
  options.timeout = 9s;
  const Job mixed(options);
  CHECK(mixed.name() == "mine");
  CHECK(mixed.rank() == 0);
  CHECK(mixed.size() == 5);
  CHECK(mixed.timeout() == 9s);
}

TEST_CASE("a job that cannot be is refused on joining") {
  CHECK(joining({}) == RDZV_INVALID_ARGUMENT);
  CHECK(joining({"job", 0, 0}) == RDZV_INVALID_ARGUMENT);
  CHECK(joining({"job", 2, 2}) == RDZV_INVALID_RANK);
  CHECK(joining({"job", 0, 2, "a:99999"}) == RDZV_INVALID_ARGUMENT);
  CHECK(joining({"job", 0, UINT32_MAX}) == RDZV_TOO_LARGE);
  CHECK(mentions(error_of([] { Job::from_network("absent.json", 0); }), "absent.json"));
}

TEST_CASE("joining with no daemon fails after 2 s, naming the socket") {
  Options options{"job", 0, 1};
  options.socket = "/run/absent/socket";
  const auto start = std::chrono::steady_clock::now();
  const Error error = error_of([&] { const Job job(options); });
  CHECK(std::chrono::steady_clock::now() - start >= 1900ms);
  CHECK(error.code() == RDZV_NO_DAEMON);
  CHECK(error.exit_status() == 4);
  CHECK(mentions(error, options.socket));
}

TEST_CASE("a job that failed before its members were fixed may try again") {
  Job first("job", 0, 2);
  first.set_timeout(100ms);
  CHECK(error_of([&] { first.exchange(1); }).code() == RDZV_TIMEOUT);
  first.cancel();
  CHECK(error_of([&] { first.exchange(2); }).code() == RDZV_CANCELLED);
  first.set_timeout(30s);
  first.start_exchange(3);
  CHECK(Job("job", 1, 2).exchange(4) == std::vector<int>{3, 4});
  CHECK(await(first).as_vector<int>() == std::vector<int>{3, 4});
}

TEST_CASE("a pairwise job may try again") {
  const std::string file = network_file(2);
  Job second = Job::from_network(file, 1);
  second.set_timeout(100ms);
  CHECK(error_of([&] { second.exchange(Json{"1"}); }).ranks() == std::vector<Rank>{0});
  second.set_timeout(30s);
  second.start_exchange(Json{"2"});
  CHECK(exchange_network(file, 0, Json{"3"}).at(1).text == "2");
  CHECK(await(second).as_vector<std::string>() == std::vector{"3"s, "2"s});
}

TEST_CASE("a job whose members were fixed repeats its error") {
  Job stays("job", 0, 2);
  {
    Job goes("job", 1, 2);
    meet(stays, goes);
  }
  const Error first = error_of([&] { stays.exchange(1); });
  CHECK(first.code() == RDZV_PEER_FAILED);
  CHECK(first.ranks() == std::vector<Rank>{1});
  const Error again = error_of([&] { stays.barrier(); });
  CHECK(again.code() == first.code());
  CHECK(again.ranks() == first.ranks());
  CHECK(again.what() == std::string(first.what()));
}

TEST_CASE("a name is free again once its first call is over") {
  Job old_first("job", 0, 2);
  Job old_second("job", 1, 2);
  meet(old_first, old_second);
  old_first.start_exchange(1U);
  on_ranks(3, [](Job& job) { CHECK(job.exchange(job.rank()) == std::vector<Rank>{0, 1, 2}); });
  CHECK(old_second.exchange(2U) == std::vector<Rank>{1, 2});
}

TEST_CASE("errors speak of the C++ interface") {
  CHECK(mentions(error_of([] { Job("job", 2, 2); }), "rank 2 (from Options::rank)"));
  CHECK(mentions(error_of([] { Job::from_environment(); }), "can also give Options::job, "));
  CHECK(mentions(error_of([] { exchange_network(network_file(1), 1, Json{"1"}); }), "Options::"));
  Job pairwise = Job::from_network(network_file(1), 0);
  CHECK(mentions(error_of([&] { pairwise.exchange_each(std::vector{1}); }),
                 "(Options::network_as_mesh)"));
  Job job("job", 0, 2);
  job.start_barrier();
  CHECK(mentions(error_of([&] { job.barrier(); }), "Call Job::finish()"));
}

TEST_CASE("the local rank is known from a certain placement") {
  CHECK(!Job("job", 1, 2).local_rank());
  CHECK(Job::from_network(network_file(3), 2).local_rank() == 2U);
}

TEST_CASE("a process keeps its position on its host when a subgroup renumbers it") {
  on_ranks(3, [](Job& job) {
    CHECK(rdzv_job_position(job.get()) == -1);
    const Job reversed = job.split(0, -int64_t{job.rank()}).value();
    CHECK(rdzv_job_local_rank(reversed.get()) == 2 - job.rank());
    CHECK(rdzv_job_position(job.get()) == job.rank());
    CHECK(rdzv_job_position(reversed.get()) == job.rank());
  });
}

TEST_CASE("a library on top can warn through the job") {
  std::vector<std::string> warnings;
  Options options{"job", 0, 1};
  options.on_notice = [&](rdzv_notice notice, const char* text) {
    if (notice == RDZV_WARNING) warnings.emplace_back(text);
  };
  const Job job(options);
  rdzv_job_warn(job.get(), "a port is down");
  CHECK(warnings == std::vector<std::string>{"a port is down"});
}
