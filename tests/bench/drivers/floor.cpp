// The floor: the least that any system with a local server must do. Each rank connects to one Unix
// socket and writes its value, and the server answers everyone once all have written.
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>

#include "common/fd.hpp"
#include "tests/bench/drivers/gate.hpp"
#include "tests/bench/drivers/local_socket.hpp"
#include "tests/bench/drivers/payload.hpp"
#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

[[noreturn]] void serve(int listener, uint32_t ranks) {
  grow_descriptor_table(ranks);
  const Fd poller(epoll_create1(0));
  const auto watch = [&](int descriptor) {
    epoll_event event{EPOLLIN, {.fd = descriptor}};
    require_call(epoll_ctl(poller.get(), EPOLL_CTL_ADD, descriptor, &event) == 0, "epoll_ctl");
  };
  watch(listener);

  Buffer value(kValueSize);
  Buffer all(ranks * kValueSize);
  std::vector<int> waiting;
  std::array<epoll_event, 256> events{};
  while (true) {
    const int count = epoll_wait(poller.get(), events.data(), events.size(), -1);
    for (int i = 0; i < count; i++) {
      const int ready = events[i].data.fd;
      if (ready == listener) {
        for (int accepted; (accepted = accept(listener, nullptr, nullptr)) >= 0;) watch(accepted);
      } else if (receive_all(ready, value)) {
        place(all, ranks, rank_of(value), value);
        waiting.push_back(ready);
      } else {
        close(ready);
      }
    }
    if (waiting.size() < ranks) continue;
    for (const int connection : waiting) send_all(connection, all);
    waiting.clear();
  }
}

void drive(const Arguments& arguments) {
  const uint32_t ranks = arguments.ranks;
  const Fd listener = listen_locally(0, SOCK_NONBLOCK);
  Gate gate(ranks, {fork_server([&] { serve(listener.get(), ranks); })});

  fork_ranks(ranks, [&](uint32_t rank) {
    Buffer all(ranks * kValueSize);
    for (uint32_t job = 0; job < arguments.jobs; job++) {
      const Buffer mine = make_value(rank, job);
      Fd connection;
      gate.time([&] {
        connection = connect_locally(0);
        send_all(connection.get(), mine);
        require(receive_all(connection.get(), all), "the server hung up");
      });
      verify(all, ranks, job);
    }
  });
}

}  // namespace
}  // namespace rdzv::bench

int main(int argc, char** argv) { return rdzv::bench::run_driver(argc, argv, rdzv::bench::drive); }
