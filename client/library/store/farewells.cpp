#include "client/library/store/farewells.hpp"

#include <unistd.h>

#include <atomic>
#include <list>
#include <memory>

#include "client/link/daemon_link.hpp"

namespace rdzv::store {
namespace {

constexpr size_t kMostOwed = 1024;

struct Farewell {
  pid_t process = 0;
  std::string socket;
  Open open;
};
using Farewells = std::list<Farewell>;

// Whoever takes the list has it alone. A lock could be held for ever in a forked child.
std::atomic<Farewells*> owed_farewells = nullptr;

void put_back(std::unique_ptr<Farewells> list) {
  for (Farewells* none = nullptr; !list->empty(); none = nullptr) {
    if (owed_farewells.compare_exchange_strong(none, list.get())) {
      [[maybe_unused]] const Farewells* shared = list.release();
      return;
    }
    const std::unique_ptr<Farewells> other(owed_farewells.exchange(nullptr));
    if (other) list->splice(list->end(), *other);
    if (list->size() > kMostOwed) list->resize(kMostOwed);
  }
}

bool is_paid(const Farewell& farewell) {
  DaemonLink link(farewell.socket);
  if (link.try_connect() != 0) return false;
  link.queue(local::tag(local::StoreRequest{encode(farewell.open)}, 1));
  link.queue(local::tag(local::StoreRequest{encode(Close{})}, 2));
  link.flush();
  return !link.write_failed();
}

}  // namespace

void owe_farewell(const std::string& socket, Open open) {
  put_back(std::make_unique<Farewells>(1, Farewell{getpid(), socket, std::move(open)}));
}

void pay_farewells(const std::string& socket) {
  std::unique_ptr<Farewells> list(owed_farewells.exchange(nullptr));
  if (!list) return;
  list->remove_if([&](const Farewell& each) {
    return each.process != getpid() || (each.socket == socket && is_paid(each));
  });
  put_back(std::move(list));
}

}  // namespace rdzv::store
