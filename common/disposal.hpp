// Spreads the freeing of large buffers over the turns of a loop. The kernel takes about a tenth of
// a second to take back a gigabyte, and the end of one job can let go of that much at once.
//
// While a Disposal exists it serves the thread that made it. Elsewhere a buffer is freed at once.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <utility>

namespace rdzv {

class Disposal {
 public:
  using Garbage = std::unique_ptr<void, void (*)(void*)>;
  // Smaller ones are on the heap, where freeing takes no system call.
  static constexpr size_t kLargeBuffer = 1 << 20;

  Disposal();
  Disposal(const Disposal&) = delete;
  ~Disposal();

  // Frees it now if this turn's share allows, and otherwise in a later turn.
  static void take(Garbage garbage, size_t bytes);

  // Begins a new share, and spends it on what waits.
  void next_turn();
  bool busy() const { return !waiting_.empty(); }

 private:
  std::deque<std::pair<Garbage, size_t>> waiting_;
  size_t freed_ = 0;  // in this turn
};

}  // namespace rdzv
