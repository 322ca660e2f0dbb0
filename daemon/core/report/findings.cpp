#include "daemon/core/report/findings.hpp"

#include <fmt/format.h>

#include "daemon/core/report/wording.hpp"

namespace rdzv {
namespace {
constexpr size_t kMostSentences = 16;
}

Findings::Cause Findings::cause(const std::string& host, const std::string& text, Blame blame) {
  const auto [found, added] = by_text_.try_emplace({text, host.empty(), blame}, sentences_.size());
  const Cause index = found->second;
  if (added) sentences_.push_back({text, blame});
  if (!host.empty() && named_.try_emplace({index, host}).second) {
    sentences_[index].hosts.push_back(host);
  }
  return index;
}

void Findings::add(Cause cause, Rank first, uint32_t count) {
  Sentence& sentence = sentences_[cause];
  sentence.ranks.append(first, count);
  if (sentence.blame == Blame::kMissing) missing_.append(first, count);
}

void Findings::missing(Rank first, uint32_t count, const std::string& host,
                       const std::string& text) {
  if (count != 0) add(cause(host, text), first, count);
}

void Findings::note(std::string text) {
  if (notes_.size() < kMostSentences) notes_.push_back(std::move(text));
}

mesh::Diagnosis Findings::diagnosis() const {
  std::string text = lead_;
  std::vector<std::string> awaited;
  size_t told = 0;
  for (const Sentence& sentence : sentences_) {
    if (sentence.blame == Blame::kWaited && !missing_.empty()) continue;
    const auto& hosts = sentence.hosts;
    if (sentence.blame == Blame::kMissing) {
      if (hosts.empty()) awaited.push_back(sentence.ranks.text());
      awaited.insert(awaited.end(), hosts.begin(), hosts.end());
    }
    if (told++ >= kMostSentences) continue;
    append_clause(text, fmt::format("{} {}", ranks_on(sentence.ranks, hosts), sentence.cause));
  }
  if (told > kMostSentences) {
    append_clause(text, fmt::format("and so on: in all, {} are missing", missing_.text()));
  }
  for (const std::string& note : notes_) append_clause(text, note);
  if (text.empty()) text = "every rank has arrived, and the data is on its way";
  return {missing_, awaited.empty() ? "the other hosts" : some_of(awaited, 3), text};
}

uint64_t digest_of(const RankSet& missing) {
  if (missing.empty()) return mesh::Report::kNobodyMissing;
  const auto& ranges = missing.ranges();
  const std::string_view bytes(reinterpret_cast<const char*>(ranges.data()),
                               ranges.size() * sizeof(RankSet::Range));
  return std::hash<std::string_view>()(bytes) | 2;  // which is neither of the two that mean more
}

void append_clause(std::string& text, const std::string& clause) {
  if (!text.empty()) text += text.ends_with('?') ? " Also, " : "; ";
  text += clause;
}

}  // namespace rdzv
