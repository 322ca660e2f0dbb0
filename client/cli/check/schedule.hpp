// Pairs things off in rounds, as a tournament does. Pure.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace rdzv::check {

// Pairs of numbers below some count, in which none is there twice.
using Round = std::vector<std::pair<size_t, size_t>>;

// Every pair once, or an even sample if that would take more than `most` rounds. A sample of two or
// more rounds still links all to each other. The first round pairs those that are far apart.
std::vector<Round> schedule(size_t count, size_t most);

}  // namespace rdzv::check
