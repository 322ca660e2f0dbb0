#include "daemon/shell/address_changes.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cerrno>

namespace rdzv {
namespace {

Fd subscribe() {
  Fd notices(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
  const bool bound = notices && bind(notices.get(), reinterpret_cast<const sockaddr*>(&groups),
                                     sizeof groups) == 0;
  return bound ? std::move(notices) : Fd();
}

}  // namespace

// A new socket is rid of any number of notices at once.
bool AddressChanges::any() {
  char first = 0;
  if (notices_ && recv(notices_.get(), &first, 1, 0) < 0 && errno == EAGAIN) return false;
  notices_.reset();
  notices_ = subscribe();
  return true;
}

}  // namespace rdzv
