// An RDMA endpoint as `peers` shows it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rdzv::cli {

// What the endpoint does not tell is empty.
struct ShownEndpoint {
  std::string json;
  std::string host;
  std::string device;  // with its port
  std::string qpn;
  std::string psn;
  std::string address;  // its LID on InfiniBand, and else its GID
  std::string mtu;
};

// Those in a payload, in their order. None unless it is one, or an array of them and of nulls.
std::vector<ShownEndpoint> endpoints_in(std::string_view payload);

}  // namespace rdzv::cli
