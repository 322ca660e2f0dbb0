#include "tests/simulation/heap.hpp"

#include <cstdlib>
#include <new>

namespace rdzv::sim {
namespace {

struct alignas(__STDCPP_DEFAULT_NEW_ALIGNMENT__) Header {
  HeapAccount::Balance* balance;
  size_t size;
};

void release(HeapAccount::Balance* balance) {
  if (--balance->references == 0) std::free(balance);
}

void* allocate(size_t size) noexcept {
  auto* header = static_cast<Header*>(std::malloc(sizeof(Header) + size));
  if (header == nullptr) return nullptr;
  *header = {HeapAccount::current, size};
  if (header->balance != nullptr) {
    header->balance->bytes += size;
    header->balance->references++;
    HeapAccount::allocations++;
  }
  return header + 1;
}

void deallocate(void* block) noexcept {
  if (block == nullptr) return;
  Header* header = static_cast<Header*>(block) - 1;
  if (header->balance != nullptr) {
    header->balance->bytes -= header->size;
    release(header->balance);
  }
  std::free(header);
}

}  // namespace

HeapAccount::HeapAccount() : balance_(static_cast<Balance*>(std::malloc(sizeof(Balance)))) {
  if (balance_ == nullptr) throw std::bad_alloc();
  *balance_ = {0, 1};
}

HeapAccount::~HeapAccount() { release(balance_); }

}  // namespace rdzv::sim

void* operator new(size_t size) {
  if (void* block = rdzv::sim::allocate(size)) return block;
  throw std::bad_alloc();
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return rdzv::sim::allocate(size);
}
void operator delete(void* block) noexcept { rdzv::sim::deallocate(block); }
void operator delete(void* block, size_t /*size*/) noexcept { rdzv::sim::deallocate(block); }
void operator delete(void* block, const std::nothrow_t& /*tag*/) noexcept {
  rdzv::sim::deallocate(block);
}
