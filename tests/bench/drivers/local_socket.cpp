#include "tests/bench/drivers/local_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

#include "tests/bench/drivers/process.hpp"

namespace rdzv::bench {
namespace {

Fd open_socket(uint32_t server, int flags, decltype(&connect) attach, const char* call) {
  sockaddr_un name{AF_UNIX, {}};
  std::memcpy(&name.sun_path[1], &server, sizeof server);
  Fd opened(socket(AF_UNIX, SOCK_STREAM | flags, 0));
  require_call(attach(opened.get(), reinterpret_cast<sockaddr*>(&name), sizeof name) == 0, call);
  return opened;
}

}  // namespace

Fd listen_locally(uint32_t server, int flags) {
  Fd listener = open_socket(server, flags, bind, "bind");
  require_call(listen(listener.get(), SOMAXCONN) == 0, "listen");
  return listener;
}

Fd connect_locally(uint32_t server) { return open_socket(server, 0, connect, "connect"); }

void send_all(int connection, std::span<const uint8_t> data) {
  require_call(write(connection, data.data(), data.size()) == std::ssize(data), "write");
}

bool receive_all(int connection, std::span<uint8_t> data) {
  return recv(connection, data.data(), data.size(), MSG_WAITALL) == std::ssize(data);
}

}  // namespace rdzv::bench
