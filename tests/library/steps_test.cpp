#include "ranks.hpp"

TEST_CASE("first calls with different labels wait apart, and may try again") {
  Job first("job", 0, 2);
  Job second("job", 1, 2);
  first.step("qp")->start_exchange(10);
  second.set_timeout(100ms);
  CHECK(error_of([&] { second.step("mr")->exchange(21); }).code() == RDZV_TIMEOUT);
  CHECK(error_of([&] { second.exchange(31); }).code() == RDZV_TIMEOUT);
  second.set_timeout(30s);
  CHECK(second.step("qp")->exchange(11) == std::vector{10, 11});
  CHECK(await(first).as_vector<int>() == std::vector{10, 11});
  CHECK(first.name() == "job");
}

TEST_CASE("the option labels only the first call, and gives way to the call's own label") {
  Options options{"job", 0, 2};
  options.step = "qp";
  Job first(options);
  options.rank = 1;
  options.step = "other";
  Job second(options);
  first.start_barrier();
  second.step("qp")->barrier();
  await(first);
  meet(first, second);
  CHECK(second.rank() == 1);
}

TEST_CASE("a label is refused if it is empty or has a NUL, or if the job is pairwise") {
  Job job("job", 0, 1);
  CHECK(error_of([&] { job.step("")->barrier(); }).code() == RDZV_INVALID_ARGUMENT);
  CHECK(error_of([&] { job.step("a\0b"s)->barrier(); }).code() == RDZV_INVALID_ARGUMENT);
  Job pairwise = Job::from_network(network_file(1), 0);
  const Error error = error_of([&] { pairwise.step("qp")->barrier(); });
  CHECK(error.code() == RDZV_UNSUPPORTED);
  CHECK(mentions(error, "Options::network_as_mesh"));
  pairwise.barrier();
}

TEST_CASE("every kind of later call can carry a label, with small results and large") {
  on_ranks(2, [](Job& job) {
    job.barrier();
    const std::string large(2 << 20, static_cast<char>('a' + job.rank()));
    CHECK(job.step("qp")->exchange(job.rank()) == std::vector<Rank>{0, 1});
    CHECK(job.step("mr")->exchange(large).at(job.rank()) == large);
    CHECK(job.step("each")->exchange_each(std::vector(2, job.rank())) == std::vector<Rank>{0, 1});
    job.step("ready")->start_barrier();
    await(job);
    job.barrier();
  });
}

TEST_CASE("later calls with different labels are a mismatch, and so is one with none") {
  for (const std::string other : {"mr", ""}) {
    Job first("job" + other, 0, 2);
    Job second("job" + other, 1, 2);
    meet(first, second);
    first.step("qp")->start_exchange(1);
    const Error error =
        error_of([&] { other.empty() ? second.exchange(2) : second.step(other)->exchange(2); });
    CHECK(error.code() == RDZV_MISMATCH);
    CHECK(mentions(error, "\"qp\""));
    CHECK(error_of([&] { await(first); }).code() == RDZV_MISMATCH);
  }
}

TEST_CASE("a label lasts as long as its Step, and then the one around it is back") {
  Job first("job", 0, 2);
  Job second("job", 1, 2);
  meet(first, second);
  const Job::Step outer = first.step("outer");
  first.step("inner")->start_barrier();
  second.step("inner")->barrier();
  await(first);
  first.start_exchange(0);
  CHECK(second.step("outer")->exchange(1) == std::vector{0, 1});
}

TEST_CASE("a labelled call that is refused for its payload leaves the job as it was") {
  Job job("job", 0, 1);
  job.barrier();
  CHECK(error_of([&] { job.step("qp")->exchange(Json{"{"}); }).code() == RDZV_BAD_JSON);
  const std::string huge(8 << 20, 'x');
  CHECK(error_of([&] { job.step("qp")->exchange(huge); }).code() == RDZV_TOO_LARGE);
  CHECK(job.step("qp")->exchange(7) == std::vector{7});
}
