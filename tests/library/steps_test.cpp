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
