// What the ranks of a forming group have shown of their launch. It only grows while any of them
// waits, so a doubt that one has raised outlasts that rank.
#pragma once

#include <cstdint>

#include "proto/evidence.hpp"

namespace rdzv {

class LaunchEvidence {
 public:
  enum class Verdict : uint8_t {
    kSame,
    kOther,
    kInDoubt,  // they differ in a clue that some of the ranks lack, and those may be of either
  };

  LaunchEvidence() = default;
  explicit LaunchEvidence(const Clues& first) : any_(first), all_(first) { weigh(any_); }

  Verdict judge(const Clues& clues) const {
    if (first_difference(clues, all_)) return Verdict::kOther;
    return first_difference(clues, any_) ? Verdict::kInDoubt : Verdict::kSame;
  }

  void add(const Clues& clues) {
    std::erase_if(all_, [&](const auto& clue) { return !clues.contains(clue.first); });
    Clues fresh = clues;
    std::erase_if(fresh, [&](const auto& clue) { return any_.contains(clue.first); });
    weigh(fresh);
    any_.merge(fresh);
  }

  const Clues& clues() const { return any_; }
  size_t footprint() const { return bytes_; }

 private:
  static constexpr size_t kBytesPerClue = 160;

  void weigh(const Clues& clues) {
    for (const auto& [what, value] : clues) {
      bytes_ += 2 * (kBytesPerClue + what.size() + value.size());
    }
  }

  Clues any_;  // that any rank has
  Clues all_;  // that every rank has
  size_t bytes_ = 0;
};

}  // namespace rdzv
