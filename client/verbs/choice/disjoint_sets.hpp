#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

namespace rdzv::verbs {

// Sets of the numbers below a size. Each set is named by its smallest member.
class DisjointSets {
 public:
  explicit DisjointSets(size_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  uint32_t find(uint32_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  // Returns whether they were apart.
  bool join(uint32_t a, uint32_t b) {
    a = find(a);
    b = find(b);
    parents_[std::max(a, b)] = std::min(a, b);
    return a != b;
  }

  // The set of each number.
  std::vector<uint32_t> names() {
    for (uint32_t member = 0; member < parents_.size(); member++) parents_[member] = find(member);
    return parents_;
  }

 private:
  std::vector<uint32_t> parents_;
};

}  // namespace rdzv::verbs
