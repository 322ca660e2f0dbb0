#include "daemon/core/report/near_misses.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "daemon/core/report/findings.hpp"
#include "daemon/core/report/wording.hpp"

namespace rdzv {
namespace {

constexpr Duration kRemember = 60s;
constexpr size_t kMostRemembered = 16;  // for each user
constexpr size_t kMostRanges = 16;
// How many of a user's jobs are looked at on each side of a name.
constexpr size_t kNeighbours = 64;
constexpr size_t kMostTold = 3;

// Each edit adds, drops or changes a character, or swaps two.
bool within_edits(std::string_view a, std::string_view b, size_t edits) {
  const size_t same = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  a.remove_prefix(same);
  b.remove_prefix(same);
  if (a.empty() || b.empty()) return a.size() + b.size() <= edits;
  if (edits-- == 0) return false;
  const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return within_edits(a.substr(1), b, edits) || within_edits(a, b.substr(1), edits) ||
         within_edits(a.substr(1), b.substr(1), edits) ||
         (swapped && within_edits(a.substr(2), b.substr(2), edits));
}

bool covers(const RankSet& all, const RankSet& some) {
  const auto& ranges = all.ranges();
  return std::all_of(some.ranges().begin(), some.ranges().end(), [&](const RankSet::Range& range) {
    const auto around = std::partition_point(ranges.begin(), ranges.end(), [&](const auto& each) {
      return each.first + each.count < range.first + range.count;
    });
    return around != ranges.end() && around->first <= range.first;
  });
}

// Empty unless it explains why ranks are missing.
std::string describe(const NearMisses::Search& search, const std::string& name,
                     const Sighting& seen, const std::string& until) {
  const std::string& own = search.name.job;
  const bool same_root = seen.root == search.root;
  if (same_root && (!search.at_root || name == own)) return "";
  if (seen.size != search.size || seen.ranks.empty() || !covers(search.missing, seen.ranks)) {
    return "";
  }
  const char* verb = !until.empty()            ? "waited"
                     : seen.ranks.count() == 1 ? "is waiting"
                                               : "are waiting";
  std::string text = fmt::format("{} {} on {}{}", seen.ranks.text(), verb, seen.host, until);
  if (public_name(name) != public_name(own)) {
    text += " as " + job_title(name);
  } else if (digest_of(name) != digest_of(own)) {
    text += digest_of(name).empty()  ? " with no secret"
            : digest_of(own).empty() ? " with a secret"
                                     : " with another secret";
  } else if (name != own) {
    text += step_of(name).empty() ? " with no step" : " at step " + quote(step_of(name));
  }
  return same_root ? text : fmt::format("{} for another root, {}", text, seen.root_label);
}

}  // namespace

bool similar_names(std::string_view a, std::string_view b) {
  const std::string one = lower(public_name(a));
  const std::string other = lower(public_name(b));
  const size_t shorter = std::min(one.size(), other.size());
  if (shorter >= 3 && (one.starts_with(other) || other.starts_with(one))) return true;
  return within_edits(one, other, shorter < 2 ? 0 : shorter < 6 ? 1 : 2);
}

void NearMisses::remember_timeout(const mesh::JobName& name, Sighting sighting) {
  std::list<Past>& past = past_[name.uid];
  const auto same = std::find_if(past.begin(), past.end(), [&](const Past& each) {
    return each.name == name.job && each.sighting.root == sighting.root &&
           each.sighting.size == sighting.size;
  });
  if (same != past.end()) {
    // Those who timed out at about the same time are told together.
    if (same->until + 5s > scheduler_.now()) {
      RankSet ranks = same->sighting.ranks;
      if (ranks.ranges().size() < kMostRanges) ranks.merge(sighting.ranks);
      sighting.host = same->sighting.host;
      sighting.ranks = std::move(ranks);
    }
    past.erase(same);
  }
  past.push_back({name.job, std::move(sighting), scheduler_.now()});
  if (past.size() > kMostRemembered) past.pop_front();
  expire_.start_within(kRemember);
}

void NearMisses::explain(const Search& search, std::string& text) const {
  std::vector<std::string> told;  // the names
  const auto tell = [&](const std::string& name, const Sighting& seen, const std::string& until) {
    const std::string clause = describe(search, name, seen, until);
    if (clause.empty() || told.size() == kMostTold) return;
    append_clause(text, "but " + clause);
    told.push_back(name);
  };
  auto at = waiting_.lower_bound(search.name);
  size_t count = kNeighbours;
  for (; count < 2 * kNeighbours && at != waiting_.begin(); count++) --at;
  for (; count > 0 && at != waiting_.end() && told.size() < kMostTold; count--, ++at) {
    const mesh::JobName& name = at->first;
    if (name.uid != search.name.uid || !similar_names(name.job, search.name.job)) continue;
    if (const auto seen = at->second()) tell(name.job, *seen, "");
  }
  const auto past = past_.find(search.name.uid);
  if (past == past_.end()) return;
  for (const Past& each : past->second) {
    if (!similar_names(each.name, search.name.job)) continue;
    if (std::find(told.begin(), told.end(), each.name) != told.end()) continue;
    const Duration ago = scheduler_.now() - each.until;
    tell(each.name, each.sighting,
         ago < 1s ? " until just now" : fmt::format(" until {}s ago", ago / 1s));
  }
}

void NearMisses::expire() {
  for (auto& [uid, past] : past_) {
    past.remove_if([&](const Past& each) { return each.until + kRemember <= scheduler_.now(); });
    if (!past.empty()) expire_.start_within(past.front().until + kRemember - scheduler_.now());
  }
  std::erase_if(past_, [](const auto& entry) { return entry.second.empty(); });
}

}  // namespace rdzv
