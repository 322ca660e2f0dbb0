// rdma-rendezvous, through its public library. A sample is a new job: each rank connects to its
// host's daemon, joins, exchanges, and copies the values into a vector of its own.
//
//   RANKS JOBS FORM MEETING-PLACE SOCKET...
//
//   FORM        MEETING-PLACE
//   host-list   a host list    an endpoint from each rank, as under Slurm
//   later-call  the root       only the second exchange of a job that has no launcher
//
// The ranks are dealt to the sockets in equal blocks.
#include <unistd.h>

#include <rdma_rendezvous/rendezvous.hpp>

#include "tests/bench/drivers/gate.hpp"
#include "tests/bench/drivers/launcher.hpp"
#include "tests/bench/drivers/payload.hpp"
#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

using rdma_rendezvous::Job;
using rdma_rendezvous::Options;
using rdma_rendezvous::Result;
using rdma_rendezvous::detail::call;

// As the verbs library writes one. Its "num" tells the rank, and its "psn" the job.
Buffer endpoint_of(uint32_t rank, uint32_t job) {
  constexpr std::string_view kText =
      R"({"num":1000000,"lid":0,"psn":1000000,"link_layer":"ethernet","gid":"10.0.0.1",)"
      R"("gid_type":"roce_v2","gid_index":3,"mtu":4096,"read_depth":16,"host":"n1",)"
      R"("device":"mlx5_0","port":1,"regions":[{"addr":"0x7f2a40001000","length":512,"rkey":26}]})";
  static_assert(kText.size() == kValueSize);
  constexpr size_t kEndOfNum = kText.find(",\"lid");
  constexpr size_t kEndOfPsn = kText.find(",\"link");
  Buffer value(kValueSize);
  std::memcpy(value.data(), kText.data(), kValueSize);
  const auto put = [&](size_t end, uint32_t number) {
    for (; number > 0; number /= 10) value[--end] = '0' + number % 10;
  };
  put(kEndOfNum, rank);
  put(kEndOfPsn, job);
  return value;
}

void exchange(Job& job, const Buffer& mine, std::optional<Result>& kept, Buffer& all) {
  rdzv_result* owned = nullptr;
  call(rdzv_exchange, job.get(), RDZV_JSON, mine.data(), mine.size(), &owned);
  const Result& result = kept.emplace(owned);
  const auto ranks = static_cast<uint32_t>(result.count());
  for (uint32_t r = 0; r < ranks; r++) {
    const rdzv_part part = result.part(r);
    place(all, ranks, r, {static_cast<const uint8_t*>(part.data), part.size});
  }
}

// Leaving and freeing the result come after the clock has stopped, as closing does for the other
// systems.
void do_job(Gate& gate, const Options& options, const Seat& seat, uint32_t number, bool later) {
  const Buffer mine = endpoint_of(seat.rank, number);
  Buffer all(seat.ranks * kValueSize);
  {
    std::optional<Job> job;
    std::optional<Result> kept;
    if (later) job.emplace(options).barrier();
    gate.time([&] { exchange(later ? *job : job.emplace(options), mine, kept, all); });
  }
  Buffer expected(all.size());
  for (uint32_t r = 0; r < seat.ranks; r++) place(expected, seat.ranks, r, endpoint_of(r, number));
  require(all == expected, "a job gave a wrong vector");
}

// Tells a rank its job, in the variables of a launcher and in the options that it gives.
Options describe_job(const std::string& form, const Seat& seat, const std::string& meeting_place,
                     uint32_t job) {
  if (form == "host-list") {
    act_as_slurm(seat, meeting_place, getppid(), job);
    return {};
  }
  const std::string name = "bench-" + std::to_string(getppid()) + "-" + std::to_string(job);
  return {.job = name, .rank = seat.rank, .size = seat.ranks, .root = meeting_place};
}

void drive(const Arguments& arguments) {
  require(arguments.own.size() >= 3, "expected a form, a meeting place, and sockets");
  const std::string& form = arguments.own[0];
  const std::string& meeting_place = arguments.own[1];
  const auto sockets = std::span(arguments.own).subspan(2);
  const auto hosts = static_cast<uint32_t>(sockets.size());

  const uint32_t ranks = arguments.ranks;
  Gate gate(ranks);
  fork_ranks(ranks, [&](uint32_t rank) {
    const Seat seat{rank, ranks, hosts};
    Options options;
    for (uint32_t job = 0; job < arguments.jobs; job++) {
      options = describe_job(form, seat, meeting_place, job);
      options.socket = sockets[rank * sockets.size() / ranks];
      do_job(gate, options, seat, job, form == "later-call");
    }
    if (form != "later-call") {
      require(Job(options).local_size() == ranks / hosts, "the library missed the launcher");
    }
  });
}

}  // namespace
}  // namespace rdzv::bench

int main(int argc, char** argv) { return rdzv::bench::run_driver(argc, argv, rdzv::bench::drive); }
