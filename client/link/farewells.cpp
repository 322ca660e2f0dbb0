#include "client/link/farewells.hpp"

#include <unistd.h>

#include <atomic>
#include <list>
#include <memory>

namespace rdzv {
namespace {

constexpr size_t kMostOwed = 1024;

struct Owed {
  pid_t process = 0;
  std::string socket;
  Farewell farewell;
};
using Farewells = std::list<Owed>;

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

}  // namespace

void owe_farewell(const std::string& socket, Farewell farewell) {
  put_back(std::make_unique<Farewells>(1, Owed{getpid(), socket, std::move(farewell)}));
}

void pay_farewells(const std::string& socket, const std::function<bool(const Farewell&)>& pay) {
  std::unique_ptr<Farewells> list(owed_farewells.exchange(nullptr));
  if (!list) return;
  list->remove_if([&](const Owed& each) {
    return each.process != getpid() || (each.socket == socket && pay(each.farewell));
  });
  put_back(std::move(list));
}

}  // namespace rdzv
