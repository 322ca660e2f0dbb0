#include "proto/losses.hpp"

namespace rdzv {

RankSet Losses::all() const {
  RankSet ranks = died;
  ranks.merge(left);
  ranks.merge(host_lost);
  return ranks;
}

void Losses::merge(const Losses& other) {
  if (!other.evicted.empty()) evicted.merge(other.evicted.without(all()));
  for (const auto cause : {&Losses::left, &Losses::died, &Losses::host_lost}) {
    if (!(other.*cause).empty()) (this->*cause).merge((other.*cause).without(all()));
  }
}

std::string Losses::text() const {
  std::string text;
  const auto tell = [&](const RankSet& ranks, const char* of_one, const char* of_several) {
    if (ranks.empty()) return;
    text += (text.empty() ? "" : "; ") + ranks.text() + (ranks.count() == 1 ? of_one : of_several);
  };
  tell(died, " died", " died");
  tell(host_lost, " was lost with its host", " were lost with their hosts");
  tell(evicted, " was evicted", " were evicted");
  tell(left.without(evicted), " left", " left");
  return text;
}

}  // namespace rdzv
