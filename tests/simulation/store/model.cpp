#include "tests/simulation/store/model.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tests/simulation/world.hpp"

namespace rdzv::sim {
namespace {

using namespace store;
using State = StoreModel::State;

void require(bool holds, const std::string& key, Revision revision, const char* fault) {
  if (!holds) throw Violation(fmt::format("key {} at revision {}: {}", key, revision, fault));
}

Entry held(const State& state, const std::string& key) {
  const auto found = state.find(key);
  return found == state.end() ? Entry{key} : found->second;
}

std::string text_of(const Entry& entry) { return std::string(entry.value.data.view()); }

Writer owner_of(const Entry& entry) {
  return entry.owned_since == 0 ? 0 : std::stoull(text_of(entry));
}

bool same(const Entry& a, const Entry& b) {
  return a.key == b.key && a.revision == b.revision && a.owned_since == b.owned_since &&
         a.value.data == b.value.data;
}

bool same_under(const std::string& prefix, const State& whole, const State& part) {
  auto next = part.begin();
  for (const auto& [key, entry] : whole) {
    if (!key.starts_with(prefix)) continue;
    if (next == part.end() || !same(entry, next->second)) return false;
    ++next;
  }
  return next == part.end();
}

bool is_expected(const Write& write, const Entry& entry) {
  if (write.edit == Edit::kSetIf && (write.or_absent || entry.revision == 0)) {
    return write.or_absent && entry.revision == 0;
  }
  return write.expected.data == entry.value.data;
}

std::string value_after(const Write& write, size_t index, const Entry& before) {
  std::string given(write.items[index].value.data.view());
  if (write.edit == Edit::kAppend) return text_of(before) + given;
  if (write.edit != Edit::kAdd) return given;
  return std::to_string((before.revision == 0 ? 0 : std::stoull(text_of(before))) + write.amount);
}

// For a compare-and-set, whose result is what the key holds either way.
bool took_effect(const Write& write, const Entry& result) {
  if (compares(write.edit)) return result.value.data == write.items[0].value.data;
  return result.revision != 0;
}

}  // namespace

StoreModel::Sent StoreModel::on_sent(Writer writer, Request request) {
  const auto* write = std::get_if<Write>(&request);
  if (write != nullptr && deletes(write->edit)) {
    deletes_.emplace(writer, write->items[0].key);
  }
  return {writer, std::move(request), seen_, ++clock_};
}

void StoreModel::on_answer(const Sent& sent, const Reply& reply) {
  answers_.push_back({sent, reply, ++clock_});
  const auto* found = std::get_if<Entries>(&reply);
  if (found == nullptr) return;
  for (const Entry& entry : found->entries) seen_ = std::max(seen_, entry.revision);
  const auto* write = std::get_if<Write>(&sent.request);
  if (write == nullptr) return;
  const Entry& first = found->entries.at(0);
  require(found->wrote == took_effect(*write, first), first.key, first.revision,
          "a write is wrong about whether it wrote");
  if (found->wrote) writes_[sent.moment] = first.revision;
  if (found->entries.size() > 1) halfway_.insert(first.revision);
}

void StoreModel::on_watched(const std::string& prefix, const State& state, Revision since,
                            Revision revision) {
  seen_ = std::max(seen_, revision);
  views_.push_back({prefix, state, since, revision});
  if (prefix.empty()) states_.try_emplace(revision, state);
}

uint64_t StoreModel::check() const {
  for (const auto& [revision, state] : states_) {
    const auto before = states_.find(revision - 1);
    if (before != states_.end()) check_step(revision, before->second, state);
  }
  for (const View& view : views_) check(view);
  check_repeats();
  return std::ranges::count_if(answers_, [&](const Answer& answer) { return check(answer); });
}

void StoreModel::require_no_key_of(const std::set<Writer>& writers) const {
  if (states_.empty()) return;
  for (const auto& [key, entry] : states_.rbegin()->second) {
    require(!writers.contains(owner_of(entry)), key, entry.revision, "it outlives its owner");
  }
}

std::optional<std::pair<Revision, Revision>> StoreModel::span() const {
  if (writes_.empty()) return std::nullopt;
  const auto [low, high] =
      std::ranges::minmax_element(writes_, {}, [](const auto& each) { return each.second; });
  return std::pair(low->second, high->second);
}

// No two writes set the same value. A key that comes back with its owner keeps its token.
void StoreModel::check_repeats() const {
  std::map<std::string_view, const Entry*> first;
  for (const auto& [revision, state] : states_) {
    for (const auto& [key, entry] : state) {
      if (!key.starts_with("k/")) continue;
      const Entry& earlier =
          *first.try_emplace(entry.value.data.view().substr(0, 32), &entry).first->second;
      if (earlier.revision == entry.revision) continue;
      const auto before = states_.find(entry.revision - 1);
      require(entry.owned_since != 0 && entry.owned_since == earlier.owned_since &&
                  (before == states_.end() || !before->second.contains(key)),
              key, entry.revision, "a write has been applied twice");
    }
  }
}

void StoreModel::check_step(Revision revision, const State& before, const State& after) const {
  for (const auto& [key, was] : before) {
    const Writer owner = owner_of(was);
    const Entry now = held(after, key);
    if (owner == 0) continue;
    if (now.revision != 0) {
      require(owner_of(now) == owner && now.owned_since == was.owned_since, key, revision,
              "another has written it while it was owned");
    } else {
      require(
          ended_.contains(owner) || unreached_.contains(owner) || deletes_.contains({owner, key}),
          key, revision, "it was taken from a live owner");
    }
  }
}

// Until its latest change, nothing may have happened under the watcher's prefix.
void StoreModel::check(const View& view) const {
  const auto now = states_.find(view.revision);
  require(now == states_.end() || same_under(view.prefix, now->second, view.state), view.prefix,
          view.revision, "a watcher has a state that the store had not");
  for (auto at = states_.lower_bound(view.since); at != states_.end(); ++at) {
    if (at->first >= view.revision || !states_.contains(view.since)) return;
    State first;
    for (const auto& each : states_.at(view.since)) {
      if (each.first.starts_with(view.prefix)) first.insert(each);
    }
    require(same_under(view.prefix, at->second, first), view.prefix, at->first,
            "a watcher has missed a change");
  }
}

bool StoreModel::require_moment(const Answer& answer, const std::string& key,
                                const auto& fits) const {
  Revision ceiling = UINT64_MAX;
  for (auto at = writes_.upper_bound(answer.moment); at != writes_.end(); ++at) {
    ceiling = std::min(ceiling, at->second);
  }
  for (Revision revision = answer.sent.floor; revision < ceiling; revision++) {
    const auto state = states_.find(revision);
    if (state == states_.end()) return false;
    if (!halfway_.contains(revision) && fits(state->second)) return true;
  }
  require(false, key, answer.sent.floor, "an answer fits no state that it could have met");
  return false;
}

bool StoreModel::check(const Answer& answer) const {
  const auto* write = std::get_if<Write>(&answer.sent.request);
  if (const auto* failed = std::get_if<Failed>(&answer.reply)) {
    return write != nullptr && failed->error.code == RDZV_KEY_OWNED &&
           require_moment(answer, write->items[0].key, [&](const State& state) {
             return std::ranges::any_of(write->items, [&](const Item& item) {
               const Writer owner = owner_of(held(state, item.key));
               return owner != 0 && owner != answer.sent.writer;
             });
           });
  }
  const auto* found = std::get_if<Entries>(&answer.reply);
  if (found == nullptr) return false;
  const auto* read = std::get_if<Read>(&answer.sent.request);
  require(found->entries.size() == (read != nullptr ? read->keys.size() : write->items.size()), "",
          answer.sent.floor, "an answer has too few entries, or too many");
  bool known = read == nullptr || require_moment(answer, read->keys[0], [&](const State& state) {
                 return std::ranges::all_of(found->entries, [&](const Entry& entry) {
                   return same(held(state, entry.key), entry);
                 });
               });
  for (size_t i = 0; i < found->entries.size(); i++) {
    const Entry& entry = found->entries[i];
    const std::string& key = read != nullptr ? read->keys[i] : write->items[i].key;
    if (write != nullptr && took_effect(*write, entry)) {
      require(entry.revision > answer.sent.floor, key, entry.revision, "a write is in the past");
      known &= check_write(answer, i, entry);
      continue;
    }
    require(read == nullptr || !read->wait || entry.revision != 0, key, 0, "a get did not wait");
    require(write == nullptr || !compares(write->edit) || !is_expected(*write, entry), key,
            entry.revision, "it held what was expected, but was not set");
    known &= require_moment(answer, key, [&](const State& state) {
      const Entry was = held(state, key);
      const bool releases = write != nullptr && write->edit == Edit::kRelease;
      return releases ? owner_of(was) != answer.sent.writer : same(was, entry);
    });
  }
  return known;
}

bool StoreModel::check_write(const Answer& answer, size_t index, const Entry& result) const {
  const auto& write = std::get<Write>(answer.sent.request);
  const std::string& key = write.items[index].key;
  const Revision revision = result.revision;
  if (!states_.contains(revision - 1) || !states_.contains(revision)) return false;
  const Entry before = held(states_.at(revision - 1), key);
  const Entry after = held(states_.at(revision), key);
  require(owner_of(before) == 0 || owner_of(before) == answer.sent.writer, key, revision,
          "a write has displaced its owner");
  if (deletes(write.edit)) {
    require(before.revision != 0 && after.revision == 0, key, revision, "it was not deleted");
    return true;
  }
  require(!compares(write.edit) || is_expected(write, before), key, revision,
          "it was set, but did not hold what was expected");
  require(after.revision == revision && text_of(after) == value_after(write, index, before), key,
          revision, "a write has left the wrong value");
  require(write.edit != Edit::kAdd || same(after, result), key, revision, "the sum is wrong");
  require(after.owned_since ==
              (before.owned_since != 0 || !write.owned ? before.owned_since : revision),
          key, revision, "its incarnation is wrong");
  return true;
}

}  // namespace rdzv::sim
