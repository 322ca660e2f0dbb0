#include "client/library/place.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "client/launch/digest.hpp"

namespace rdzv {
namespace {

// Leaves room for the colors of a few splits within the default max-job-name.
constexpr size_t kLongestParentName = 200;

struct Choice {
  int64_t color = -1;
  int64_t key = 0;
};

std::optional<Choice> read_choice(std::string_view payload) {
  std::istringstream words{std::string(payload.substr(0, 64))};
  words.imbue(std::locale::classic());
  std::string word;
  Choice choice;
  words >> word >> choice.color >> choice.key;
  if (payload != split_payload(choice.color, choice.key)) return std::nullopt;
  return choice;
}

}  // namespace

std::string split_payload(int64_t color, int64_t key) {
  return fmt::format("split {} {}", color, key);
}

const Place::Read& Place::read() const {
  const std::lock_guard lock(reading_);
  if (read_) return *read_;
  Read fresh{decode_roster(encoded_)};
  if (rank_ >= fresh.roster.size) throw ParseError("this rank is not in the job's roster");
  fresh.placement = fresh.roster.placement();
  if (fresh.roster.descent) fresh.survivors = fresh.roster.descent->survivors.list();
  return read_.emplace(std::move(fresh));
}

const std::string& Place::root() const {
  const std::lock_guard lock(reading_);
  return roots_.front();
}

void Place::set_root(const std::string& root) const {
  const std::lock_guard lock(reading_);
  const auto known = std::ranges::find(roots_, root);
  known == roots_.end() ? roots_.push_front(root) : roots_.splice(roots_.begin(), roots_, known);
}

std::optional<Rank> Place::previous_rank(Rank rank) const {
  if (!split_from_.empty()) return split_from_[rank];
  const auto& descent = roster().descent;
  if (!descent) return std::nullopt;
  if (descent->newcomers.empty()) return read().survivors[rank];
  return descent->rank_of(rank);
}

std::shared_ptr<const Place> Place::in_successor(const Bytes& roster) const {
  const Roster next = decode_roster(roster);
  const bool follows = next.descent && next.descent->parent == this->roster().id;
  const std::optional<Rank> rank = follows ? next.descent->rank_of(rank_) : std::nullopt;
  if (!rank) throw Error(RDZV_INTERNAL, "the daemon gave a successor that this rank is not in");
  const bool same_root = next.root.name == this->roster().root.name;
  return std::make_shared<Place>(roster, *rank, same_root ? root() : next.root.label());
}

// Every member works out the same roster, so no daemon need be asked.
std::shared_ptr<const Place> Place::in_subgroup(const ResultTable& payloads, mesh::Round round,
                                                uint32_t nth) const {
  std::vector<Choice> choices;
  RankSet odd;
  for (Rank rank = 0; rank < payloads.count(); rank++) {
    const std::optional<Choice> choice = read_choice(payloads.at(rank).data);
    if (!choice) odd.append(rank);
    choices.push_back(choice.value_or(Choice()));
  }
  if (!odd.empty()) {
    throw Error(RDZV_MISMATCH,
                fmt::format("this rank called split, but {} called exchange. Every rank must make "
                            "the same calls in the same order",
                            odd.text()),
                odd);
  }
  const int64_t color = choices[rank_].color;
  if (color < 0) return nullptr;
  std::vector<Rank> members;
  for (Rank rank = 0; rank < choices.size(); rank++) {
    if (choices[rank].color == color) members.push_back(rank);
  }
  std::ranges::stable_sort(members, {}, [&](Rank rank) { return choices[rank].key; });
  Roster part = roster().select(members);
  part.id =
      std::stoull(digest(fmt::format("{} {} {}", roster().id, round, color)), nullptr, 16) | 1;
  part.job =
      name_with_secret(fmt::format("{}/{}{}", public_name(part.job).substr(0, kLongestParentName),
                                   color, nth > 1 ? fmt::format(".{}", nth) : ""),
                       digest_of(part.job));
  const Rank rank = std::ranges::find(members, rank_) - members.begin();
  auto place = std::make_shared<Place>(encode_roster(part), rank, root());
  place->split_from_ = std::move(members);
  return place;
}

}  // namespace rdzv
