#include "common/disposal.hpp"

#include <new>

namespace rdzv {
namespace {

constexpr size_t kBytesPerTurn = 32 << 20;

thread_local Disposal* current = nullptr;

}  // namespace

Disposal::Disposal() { current = this; }

Disposal::~Disposal() { current = nullptr; }

void Disposal::take(Garbage garbage, size_t bytes) {
  if (current == nullptr) return;
  if (current->freed_ < kBytesPerTurn) {
    current->freed_ += bytes;
    return;
  }
  try {
    current->waiting_.emplace_back(std::move(garbage), bytes);
  } catch (const std::bad_alloc&) {
    return;  // memory is needed now
  }
}

void Disposal::next_turn() {
  for (freed_ = 0; busy() && freed_ < kBytesPerTurn; waiting_.pop_front()) {
    freed_ += waiting_.front().second;
  }
}

}  // namespace rdzv
