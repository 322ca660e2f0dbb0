#include "common/disposal.hpp"

#include <doctest/doctest.h>

#include "common/bytes.hpp"

using namespace rdzv;

namespace {

struct Counted : Lease {
  explicit Counted(int& live) : live_(++live) {}
  ~Counted() override { live_--; }
  int& live_;
};

void make_and_drop(int count, size_t size, int& live) {
  for (int i = 0; i < count; i++) {
    Bytes(std::string(size, 'x')).attach(std::make_unique<Counted>(live));
  }
}

}  // namespace

TEST_CASE("large buffers are freed 32 MiB a turn, and keep their leases until then") {
  int live = 0;
  {
    Disposal disposal;
    make_and_drop(10, 8 << 20, live);
    CHECK(live == 6);
    make_and_drop(10, 1000, live);
    CHECK(live == 6);
    disposal.next_turn();
    CHECK(live == 2);
    CHECK(disposal.busy());
  }
  CHECK(live == 0);
  make_and_drop(10, 8 << 20, live);
  CHECK(live == 0);
}
