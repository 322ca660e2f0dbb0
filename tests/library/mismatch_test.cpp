// Who is blamed when ranks give payloads of different types.
#include <array>

#include "ranks.hpp"

namespace {

using Ranks = std::vector<Rank>;

// Each rank gives a struct of its size in `sizes`, in the job's second call. Returns their errors.
std::vector<Error> errors_with(const std::vector<int>& sizes, const Options& options = {"job"}) {
  std::vector<Error> errors(sizes.size(), Error(RDZV_OK, ""));
  on_threads(sizes.size(), [&](Rank rank) {
    Options own = options;
    own.rank = rank;
    own.size = sizes.size();
    Job job(own);
    job.barrier();
    errors[rank] = error_of([&] {
      if (sizes[rank] == 8) job.exchange(std::array<char, 8>{});
      if (sizes[rank] == 12) job.exchange(std::array<char, 12>{});
      if (sizes[rank] == 16) job.exchange(std::array<char, 16>{});
      if (sizes[rank] == 0) job.exchange(Json{std::string(rank + 1, '1')});
    });
    job.barrier();
  });
  return errors;
}

}  // namespace

TEST_CASE("every rank names the one whose struct has another size, with its host and the call") {
  Options labelled{"job"};
  labelled.step = "qp";
  for (const Options& options : {Options{"job"}, labelled}) {
    const std::vector<Error> errors = errors_with({16, 16, 12, 16}, options);
    for (const Error& error : errors) {
      CAPTURE(std::string(error.what()));
      CHECK(error.code() == RDZV_MISMATCH);
      CHECK(error.ranks() == Ranks{2});
      CHECK(mentions(error, "job \"job\", call 2: rank 2 (a) is the odd one out"));
    }
    CHECK(mentions(errors[0], "it has 12 bytes, not 16"));
    CHECK(mentions(errors[2], "3 of the 4 ranks gave 16 bytes"));
  }
}

TEST_CASE("the odd ones out may be rank 0, several, or of another kind") {
  for (const Error& error : errors_with({8, 16, 16})) CHECK(error.ranks() == Ranks{0});
  for (const Error& error : errors_with({16, 8, 16, 12, 16})) CHECK(error.ranks() == Ranks{1, 3});
  for (const Error& error : errors_with({0, 8, 0})) CHECK(error.ranks() == Ranks{1});
  for (const Error& error : errors_with({8, 0, 8})) CHECK(error.ranks() == Ranks{1});
}

TEST_CASE("with no majority, nobody is called the odd one out") {
  for (const Error& error : errors_with({8, 8, 16, 16})) {
    CHECK(mentions(error, "no majority"));
    CHECK(!mentions(error, "odd"));
  }
}

TEST_CASE("a per-peer exchange names the odd one out only if it shows a majority") {
  on_threads(5, [](Rank rank) {
    Options options{"job", rank, 5};
    options.hosts = "a";
    Job job(options);
    const Error all = error_of([&] {
      if (rank == 3) job.exchange_each(std::vector<uint32_t>(5));
      if (rank != 3) job.exchange_each(std::vector<uint64_t>(5));
    });
    CHECK(mentions(all, "call 1: rank 3 (a) is the odd one out"));
    const Error ring = error_of([&] {
      if (rank == 3) job.exchange_each(std::map<Rank, uint32_t>{{4, 0}});
      if (rank != 3) job.exchange_each(std::map<Rank, uint64_t>{{(rank + 1) % 5, 0}});
    });
    CHECK(mentions(ring, rank >= 3 ? "no majority" : "nothing was thrown"));
  });
}

TEST_CASE("a result that outlives its job, and is read as the wrong type, blames its reader") {
  std::optional<Result> result;
  {
    Job first("job", 0, 2);
    Job second("job", 1, 2);
    second.start_exchange(uint32_t{1});
    first.exchange(uint32_t{0});
    result = await(second);
  }
  const Error error = error_of([&] { result->as_vector<uint64_t>(); });
  CHECK(error.ranks() == Ranks{1});
  CHECK(mentions(error, "rank 1 (a) is the odd one out"));
}
