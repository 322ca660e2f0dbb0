// What the calls carry.
#include "ranks.hpp"

namespace {

struct Endpoint {
  uint64_t address;
  uint32_t qp;
  uint32_t rkey;
};

struct Port {
  int number;
};

}  // namespace

template <>
struct rdma_rendezvous::Codec<Port> {
  static constexpr rdzv_kind kind = RDZV_JSON;
  static std::string encode(const Port& port) { return std::to_string(port.number); }
  static Port decode(std::string_view payload) { return {std::stoi(std::string(payload))}; }
};

TEST_CASE("a struct goes in and a vector of it comes out, round after round") {
  on_ranks(4, [](Job& job) {
    for (uint32_t round = 0; round < 50; round++) {
      const auto all = job.exchange(Endpoint{UINT64_MAX - job.rank(), job.rank(), round});
      REQUIRE(all.size() == 4);
      for (Rank r = 0; r < 4; r++) {
        CHECK((all[r].address == UINT64_MAX - r && all[r].qp == r && all[r].rkey == round));
      }
      if (round % 7 == 0) job.barrier();
    }
  });
}

#if __has_builtin(__builtin_clear_padding)
TEST_CASE("a struct's padding travels as zeros") {
  struct Padded {
    uint8_t port;
    uint32_t qp;
  };
  std::vector<Padded> values(2);
  std::memset(values.data(), 'x', 2 * sizeof(Padded));
  CHECK(rdma_rendezvous::Codec<Padded>::encode(values[0]) == "x\0\0\0xxxx"s);
  CHECK(rdma_rendezvous::Codec<std::vector<Padded>>::encode(values) == "x\0\0\0xxxxx\0\0\0xxxx"s);
}
#endif

TEST_CASE("empty, binary and large payloads arrive byte for byte") {
  std::vector<std::string> payloads{"", "\0"s, "", std::string(3 << 20, '\0')};
  for (int byte = 0; byte < 256; byte++) payloads[2] += static_cast<char>(byte);
  for (size_t i = 0; i < payloads[3].size(); i++) payloads[3][i] = static_cast<char>(i % 251);
  on_ranks(4, [&](Job& job) { CHECK((job.exchange(payloads[job.rank()]) == payloads)); });
}

TEST_CASE("parts of every size are aligned and end in a NUL") {
  Job job("job", 0, 1);
  for (const size_t size : {0, 1, 7, 8, 4095, 4096, 65536, 1 << 20, 4 << 20}) {
    CAPTURE(size);
    job.start_exchange(std::string(size, 'x'));
    const Result result = await(job);
    const auto* data = static_cast<const char*>(result.part(0).data);
    CHECK(reinterpret_cast<uintptr_t>(data) % 8 == 0);
    CHECK((data == std::string(size, 'x')));
  }
}

TEST_CASE("JSON, vectors and types with a codec of their own are exchanged") {
  on_ranks(2, [](Job& job) {
    const std::string text = R"( {"b": 1.10, "a": 18446744073709551616} )";
    CHECK(job.exchange(Json{text}).at(1 - job.rank()).text == text);
    CHECK(job.exchange(std::vector<uint16_t>(job.rank() * 3, 7)) ==
          std::vector<std::vector<uint16_t>>{{}, {7, 7, 7}});
    CHECK(job.exchange(Port{80 + static_cast<int>(job.rank())}).at(1).number == 81);
  });
}

TEST_CASE("a payload of another type is a mismatch that names its rank") {
  on_ranks(2, [](Job& job) {
    const std::vector<Rank> other{1 - job.rank()};
    const Error sizes = error_of([&] {
      if (job.rank() == 0) job.exchange(uint32_t{1});
      if (job.rank() == 1) job.exchange(uint64_t{1});
    });
    CHECK(sizes.code() == RDZV_MISMATCH);
    CHECK(sizes.ranks() == other);
    const Error kinds = error_of([&] {
      if (job.rank() == 0) job.exchange('1');
      if (job.rank() == 1) job.exchange(Json{"1"});
    });
    CHECK(kinds.ranks() == other);
    job.barrier();
  });
}

TEST_CASE("a per-peer exchange transposes") {
  on_ranks(3, [](Job& job) {
    const Rank me = job.rank();
    CHECK(job.exchange_each(std::vector<Rank>{10 * me, 10 * me + 1, 10 * me + 2}) ==
          std::vector<Rank>{me, 10 + me, 20 + me});
  });
}

TEST_CASE("a per-peer exchange may address only some ranks") {
  on_ranks(5, [](Job& job) {
    using Parts = std::map<Rank, Rank>;
    const Rank left = (job.rank() + 4) % 5;
    CHECK(job.exchange_each(Parts{{(job.rank() + 1) % 5, job.rank()}}) == Parts{{left, left}});
    CHECK(job.exchange_each(Parts{}).empty());
  });
}

TEST_CASE("a per-peer exchange of vectors needs a value from and for every rank") {
  on_ranks(2, [](Job& job) {
    CHECK(error_of([&] { job.exchange_each(std::vector<int>{1}); }).code() ==
          RDZV_INVALID_ARGUMENT);
    if (job.rank() == 1) {
      job.exchange_each(std::map<Rank, int>{});
    } else {
      CHECK(error_of([&] {
              job.exchange_each(std::vector<int>{1, 2});
            }).ranks() == std::vector<Rank>{1});
    }
  });
}

TEST_CASE("a refused call leaves the job as it was, for every rank") {
  on_ranks(2, [](Job& job) {
    for (int round = 0; round < 2; round++) {
      if (job.rank() == 0) {
        CHECK(error_of([&] { job.exchange(Json{"{"}); }).code() == RDZV_BAD_JSON);
        const Error large = error_of([&] { job.exchange(std::string((4 << 20) + 1, 'x')); });
        CHECK(large.code() == RDZV_TOO_LARGE);
        CHECK(mentions(large, "max-payload"));
        CHECK(error_of([&] { job.exchange(std::string(20 << 20, 'x')); }).code() == RDZV_TOO_LARGE);
        const std::string half(3 << 20, 'x');
        CHECK(error_of([&] {
                job.exchange_each(std::vector{half, half});
              }).code() == RDZV_TOO_LARGE);
      }
      CHECK(job.exchange(job.rank()) == std::vector<Rank>{0, 1});
    }
  });
}

TEST_CASE("a barrier holds every rank until the last has come") {
  std::atomic<int> arrived = 0;
  on_ranks(4, [&](Job& job) {
    for (int round = 1; round <= 50; round++) {
      arrived++;
      job.barrier();
      CHECK(arrived >= 4 * round);
    }
  });
}

TEST_CASE("a process can be in several jobs at once") {
  on_threads(2, [](Rank rank) {
    Job first("first", rank, 2);
    Job second("second", 1 - rank, 2);
    first.start_exchange(10 + rank);
    CHECK(second.exchange(20 + rank) == std::vector<Rank>{21, 20});
    CHECK(await(first).as_vector<Rank>() == std::vector<Rank>{10, 11});
  });
}

TEST_CASE("a network file takes one call") {
  const std::string file = network_file(3);
  on_threads(3, [&](Rank rank) {
    const auto all = exchange_network(file, rank, Port{static_cast<int>(rank) + 5});
    REQUIRE(all.size() == 3);
    CHECK((all[0].number == 5 && all[1].number == 6 && all[2].number == 7));
  });
  CHECK(error_of([&] { exchange_network(file, 3, Port{}); }).code() == RDZV_INVALID_RANK);
  CHECK(error_of([&] { exchange_network(file, 2, Port{}, 200ms); }).code() == RDZV_TIMEOUT);
}

TEST_CASE("a pairwise job takes JSON and barriers, and refuses the rest") {
  const std::string file = network_file(2);
  on_threads(2, [&](Rank rank) {
    Job job = Job::from_network(file, rank);
    CHECK(job.protocol() == RDZV_PAIRWISE);
    CHECK(job.size() == 2);
    CHECK(rdzv_job_device(job.get()) == "mlx5_" + std::to_string(rank));
    CHECK(mentions(error_of([&] { job.exchange("bytes"s); }), "JSON"));
    CHECK(error_of([&] { job.exchange_each(std::vector<Port>(2)); }).code() == RDZV_UNSUPPORTED);
    job.barrier();
    if (rank == 0) job.barrier();
    if (rank == 1) CHECK(job.exchange(Json{"1"}).at(0).text == "null");
  });
}

TEST_CASE("a network file can describe a mesh job") {
  const std::string file = network_file(2);
  on_threads(2, [&](Rank rank) {
    Options options;
    options.network = file;
    options.network_as_mesh = true;
    options.rank = rank;
    Job job(options);
    CHECK(job.protocol() == RDZV_MESH);
    CHECK(rdzv_job_device(job.get()) == "mlx5_" + std::to_string(rank));
    CHECK(job.exchange(rank) == std::vector<Rank>{0, 1});
  });
}
