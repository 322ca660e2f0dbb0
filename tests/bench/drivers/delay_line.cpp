// The network between hosts in namespaces: gives each a TUN device called "line", and hands every
// IPv4 packet to its destination after a fixed delay. Prints "ready" once the devices exist.
//
//   bench-delay-line HOSTS MILLISECONDS
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include <chrono>
#include <cstdio>
#include <deque>
#include <map>

#include "tests/bench/drivers/hosts.hpp"
#include "tests/bench/drivers/payload.hpp"
#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

using Clock = std::chrono::steady_clock;

class DelayLine {
 public:
  DelayLine(uint32_t hosts, Clock::duration delay) : delay_(delay) {
    for (uint32_t host = 0; host < hosts; host++) {
      enter_host(host);
      Fd device(open("/dev/net/tun", O_RDWR | O_NONBLOCK));
      ifreq request{};
      std::snprintf(request.ifr_name, IFNAMSIZ, "line");
      request.ifr_flags = IFF_TUN | IFF_NO_PI;
      require_call(device && ioctl(device.get(), TUNSETIFF, &request) == 0, "/dev/net/tun");
      watched_.push_back({device.get(), POLLIN, 0});
      devices_.emplace(tcp_address(host, 0).sin_addr.s_addr, std::move(device));
    }
  }

  [[noreturn]] void run() {
    while (true) {
      wait();
      for (const pollfd& device : watched_) {
        if (device.revents != 0) take_from(device.fd);
      }
      for (; !packets_.empty() && packets_.front().due <= Clock::now(); packets_.pop_front()) {
        const Packet& packet = packets_.front();
        require_call(write(packet.device, packet.bytes.data(), packet.bytes.size()) > 0, "write");
      }
    }
  }

 private:
  struct Packet {
    Clock::time_point due;
    int device;
    Buffer bytes;
  };

  void wait() {
    const std::chrono::nanoseconds left =
        packets_.empty() ? std::chrono::hours(1) : packets_.front().due - Clock::now();
    const int64_t count = std::max<int64_t>(left.count(), 0);
    const timespec limit{count / std::nano::den, count % std::nano::den};
    require_call(ppoll(watched_.data(), watched_.size(), &limit, nullptr) >= 0, "ppoll");
  }

  void take_from(int device) {
    for (ssize_t size; (size = read(device, buffer_.data(), buffer_.size())) > 0;) {
      iphdr header{};
      std::memcpy(&header, buffer_.data(), sizeof header);
      const auto destination = devices_.find(header.daddr);
      if (header.version != IPVERSION || destination == devices_.end()) continue;
      packets_.push_back({Clock::now() + delay_, destination->second.get(),
                          Buffer(buffer_.begin(), buffer_.begin() + size)});
    }
  }

  Clock::duration delay_;
  std::map<in_addr_t, Fd> devices_;
  std::vector<pollfd> watched_;
  std::deque<Packet> packets_;  // no more than TCP's windows allow
  Buffer buffer_ = Buffer(IP_MAXPACKET);
};

}  // namespace
}  // namespace rdzv::bench

int main(int argc, char** argv) {
  using namespace rdzv::bench;
  return exit_status([&] {
    require(argc == 3, "expected HOSTS MILLISECONDS. Start it with ./dev bench");
    DelayLine line(std::stoul(argv[1]), std::chrono::milliseconds(std::stoul(argv[2])));
    prctl(PR_SET_TIMERSLACK, 1);
    const sched_param priority{1};
    if (sched_setscheduler(0, SCHED_FIFO, &priority) != 0) {
      std::perror("without real-time priority, the delay grows when the machine is busy");
    }
    dprintf(STDOUT_FILENO, "ready\n");
    line.run();
  });
}
