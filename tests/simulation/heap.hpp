// Counts the bytes that each core really holds, by watching the program's allocations. That is a
// measure of its memory which owes nothing to the core's own accounts.
#pragma once

#include <cstdint>
#include <utility>

namespace rdzv::sim {

class HeapAccount {
 public:
  HeapAccount();
  HeapAccount(const HeapAccount&) = delete;
  ~HeapAccount();

  // What `work` allocates counts here until it is freed, by whomever.
  void count(auto work) {
    struct Restore {
      Balance* before;
      ~Restore() { current = before; }
    } const restore{std::exchange(current, balance_)};
    work();
  }
  uint64_t bytes() const { return balance_->bytes; }

  // Lasts until its account and its last block have gone.
  struct Balance {
    uint64_t bytes;
    uint64_t references;
  };
  static inline Balance* current = nullptr;
  static inline uint64_t allocations = 0;  // in all accounts, ever

 private:
  Balance* balance_;
};

}  // namespace rdzv::sim
