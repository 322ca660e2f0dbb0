// An allocator for lists of which thousands may be large at once. Each large one has pages of its
// own, and gives them back when it goes. On the heap they would all go back in one long system
// call.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <new>

namespace rdzv {

template <class T>
struct PageAllocator {
  using value_type = T;
  static constexpr size_t kLarge = 48 << 10;

  T* allocate(size_t count) {
    if (count * sizeof(T) < kLarge) return std::allocator<T>().allocate(count);
    void* pages = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    return static_cast<T*>(pages);
  }
  void deallocate(T* items, size_t count) {
    if (count * sizeof(T) < kLarge) return std::allocator<T>().deallocate(items, count);
    munmap(items, count * sizeof(T));
  }

  bool operator==(const PageAllocator&) const = default;
};

}  // namespace rdzv
