// rdma-rendezvous, through its public library. A sample is a new job: each rank connects to its
// host's daemon, joins, exchanges, and copies the values into a vector of its own.
//
//   RANKS JOBS FORM VALUE-SIZE MEETING-PLACE SOCKET...
//
//   FORM         MEETING-PLACE
//   host-list    a host list     an endpoint from each rank, as under Slurm
//   no-list      the root        the same, as under Open MPI's mpirun
//   no-launcher  the root        the same, with only a rank and a size
//   later-call   the root        only the second exchange of such a job
//   bytes        the root        a value of VALUE-SIZE from each rank
//   each         the root        one for each peer
//   plain        the root        the same, by giving everyone all of them
//   pairwise     a network file  an endpoint from each rank
//
// The ranks are dealt to the sockets in equal blocks.
#include <unistd.h>

#include <map>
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

// One rank's part in one job.
struct Turn {
  Gate& gate;
  Options options;
  uint32_t rank;
  uint32_t ranks;
  uint32_t job;
  size_t value_size;
};

std::span<const uint8_t> bytes_of(const rdzv_part& part) {
  return {static_cast<const uint8_t*>(part.data), part.size};
}

// Makes a call, and takes each rank's value from its part with `pick`.
template <class Call, class Pick>
void collect(const Turn& turn, Job& job, Call make_call, Pick pick, std::optional<Result>& kept,
             Buffer& all) {
  rdzv_result* owned = nullptr;
  make_call(job.get(), &owned);
  const Result& result = kept.emplace(owned);
  require(result.count() == turn.ranks, "the result has a wrong number of parts");
  for (uint32_t r = 0; r < turn.ranks; r++) place(all, turn.ranks, r, pick(result.part(r)));
}

// Times joining and collecting. Leaving and freeing the result come after the clock has stopped, as
// closing does for the other systems.
template <class Call, class Pick>
Buffer time_job(const Turn& turn, Call make_call, Pick pick) {
  Buffer all(turn.ranks * turn.value_size);
  std::optional<Job> job;
  std::optional<Result> kept;
  turn.gate.time([&] { collect(turn, job.emplace(turn.options), make_call, pick, kept, all); });
  return all;
}

auto exchange_of(const Buffer& payload, rdzv_kind kind = RDZV_BYTES) {
  return [&payload, kind](rdzv_job* job, rdzv_result** result) {
    call(rdzv_exchange, job, kind, payload.data(), payload.size(), result);
  };
}

Buffer values_for_every_peer(const Turn& turn) {
  Buffer values(turn.ranks * turn.value_size);
  for (uint32_t peer = 0; peer < turn.ranks; peer++) {
    place(values, turn.ranks, peer, make_value(turn.rank, turn.job, turn.value_size, peer));
  }
  return values;
}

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

void verify_endpoints(const Turn& turn, const Buffer& all) {
  Buffer expected(all.size());
  for (uint32_t r = 0; r < turn.ranks; r++)
    place(expected, turn.ranks, r, endpoint_of(r, turn.job));
  require(all == expected, "a job gave a wrong vector");
}

void run_exchange(const Turn& turn) {
  const Buffer mine = endpoint_of(turn.rank, turn.job);
  verify_endpoints(turn, time_job(turn, exchange_of(mine, RDZV_JSON), bytes_of));
}

void run_bytes(const Turn& turn) {
  const Buffer mine = make_value(turn.rank, turn.job, turn.value_size);
  verify(time_job(turn, exchange_of(mine), bytes_of), turn.ranks, turn.job);
}

void run_later_call(const Turn& turn) {
  Job job(turn.options);
  job.barrier();
  const Buffer mine = endpoint_of(turn.rank, turn.job);
  Buffer all(turn.ranks * turn.value_size);
  std::optional<Result> kept;
  turn.gate.time([&] { collect(turn, job, exchange_of(mine, RDZV_JSON), bytes_of, kept, all); });
  verify_endpoints(turn, all);
}

void run_each(const Turn& turn) {
  const Buffer mine = values_for_every_peer(turn);
  std::vector<rdzv_part> parts(turn.ranks);
  for (uint32_t peer = 0; peer < turn.ranks; peer++) {
    parts[peer] = {peer, RDZV_BYTES, &mine[peer * turn.value_size], turn.value_size};
  }
  const auto exchange_each = [&](rdzv_job* job, rdzv_result** result) {
    call(rdzv_exchange_each, job, parts.data(), parts.size(), result);
  };
  verify(time_job(turn, exchange_each, bytes_of), turn.ranks, turn.job, turn.rank);
}

void run_plain(const Turn& turn) {
  const Buffer mine = values_for_every_peer(turn);
  const auto addressed_to_me = [&](const rdzv_part& part) {
    require(part.size == mine.size(), "a part has a wrong size");
    return bytes_of(part).subspan(turn.rank * turn.value_size, turn.value_size);
  };
  verify(time_job(turn, exchange_of(mine), addressed_to_me), turn.ranks, turn.job, turn.rank);
}

// Tells a rank its job, in the variables of a launcher and in the options that it gives.
Options describe_job(const std::string& form, const Seat& seat, const std::string& meeting_place,
                     uint32_t job) {
  if (form == "pairwise") return {.rank = seat.rank, .network = meeting_place};
  if (form == "host-list") {
    act_as_slurm(seat, meeting_place, getppid(), job);
    return {};
  }
  const std::string name = "bench-" + std::to_string(getppid()) + "-" + std::to_string(job);
  if (form == "no-list") {
    act_as_mpirun(seat);
    return {.job = name, .root = meeting_place};
  }
  return {.job = name, .rank = seat.rank, .size = seat.ranks, .root = meeting_place};
}

void drive(const Arguments& arguments) {
  const std::map<std::string, void (*)(const Turn&)> forms{
      {"host-list", run_exchange},    {"no-list", run_exchange}, {"no-launcher", run_exchange},
      {"later-call", run_later_call}, {"each", run_each},        {"plain", run_plain},
      {"pairwise", run_exchange},     {"bytes", run_bytes}};
  require(arguments.own.size() >= 4 && forms.contains(arguments.own[0]),
          "expected a form, a value's size, a meeting place, and sockets");
  const std::string& form = arguments.own[0];
  const size_t value_size = std::stoul(arguments.own[1]);
  const std::string& meeting_place = arguments.own[2];
  const auto sockets = std::span(arguments.own).subspan(3);
  const auto hosts = static_cast<uint32_t>(sockets.size());

  const uint32_t ranks = arguments.ranks;
  Gate gate(ranks);
  fork_ranks(ranks, [&](uint32_t rank) {
    Options options;
    for (uint32_t job = 0; job < arguments.jobs; job++) {
      options = describe_job(form, {rank, ranks, hosts}, meeting_place, job);
      options.socket = sockets[rank * sockets.size() / ranks];
      forms.at(form)({gate, options, rank, ranks, job, value_size});
    }
    if (form == "host-list" || form == "no-list") {
      require(Job(options).local_size() == ranks / hosts, "the library missed the launcher");
    }
  });
}

}  // namespace
}  // namespace rdzv::bench

int main(int argc, char** argv) { return rdzv::bench::run_driver(argc, argv, rdzv::bench::drive); }
