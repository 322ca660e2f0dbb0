#include "client/cli/check/schedule.hpp"

#include <algorithm>

namespace rdzv::check {

// Modulo an odd number, each round has the pairs with one sum. That leaves one without a partner,
// who gets the last if the count is even.
std::vector<Round> schedule(size_t count, size_t most) {
  if (count < 2) return {};
  const size_t modulus = count % 2 == 0 ? count - 1 : count;
  std::vector<Round> rounds(std::min(modulus, most));
  for (size_t index = 0; index < rounds.size(); index++) {
    // The first two sums are neighbours, so that no sample falls apart into cliques.
    const size_t offset = index < 2 ? index : 1 + (index - 1) * (modulus - 1) / (rounds.size() - 1);
    const size_t sum = modulus - 1 + offset;
    for (size_t a = 0; a < modulus; a++) {
      const size_t b = (sum - a) % modulus;
      if (a < b) rounds[index].emplace_back(a, b);
      if (a == b && modulus < count) rounds[index].emplace_back(a, modulus);
    }
  }
  return rounds;
}

}  // namespace rdzv::check
