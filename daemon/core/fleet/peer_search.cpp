#include "daemon/core/fleet/peer_search.hpp"

#include <tuple>

namespace rdzv {
namespace {

using Record = History::Record;

bool is_of_named_store(const History::Entry& entry) {
  return entry.kind() == Record::kConnections && entry.what.id == 0;
}

// The key that its job gave, without the step that an exchange of endpoints adds.
std::string_view key_of_job(const History::Entry& entry) {
  const std::string_view key = entry.key.second;
  if (entry.kind() != Record::kEndpoints) return key;
  return key.substr(0, key.size() - entry.what.job.step.size() - 1);
}

}  // namespace

PeerSearch::PeerSearch(const History& history, std::vector<LiveJob> live,
                       const local::FindPeers& query, Uid asker)
    : query_(query), asker_(asker), entries_(history.visible(asker, digest_of(query.job))) {
  for (LiveJob& job : live) {
    if (job.id == 0 || digest_of(job.status.name) != digest_of(query.job)) continue;
    const Uid uid = job.status.uid;
    live_.emplace(std::pair(uid, job.id), std::move(job.status));
  }
}

const JobStatus& PeerSearch::job_in(const Entry& entry) const {
  const auto live = entry.log ? live_.find({entry.what.job.uid, entry.what.id}) : live_.end();
  return live == live_.end() ? entry.what.job : live->second;
}

// A score of 0 rules an entry out.
const PeerSearch::Entry* PeerSearch::best(const auto& score) const {
  const Entry* found = nullptr;
  std::tuple<bool, int, uint64_t> highest;
  for (const Entry* entry : entries_) {
    const int points = query_.latest && entry->log ? 0 : score(*entry);
    const std::tuple standing{entry->what.job.uid == asker_, points, entry->order};
    if (points == 0 || standing <= highest) continue;
    found = entry;
    highest = standing;
  }
  return found;
}

const PeerSearch::Entry* PeerSearch::lead() const {
  std::string name = public_name(query_.job).empty() ? "" : query_.job;
  const std::string network = query_.network.empty() ? "" : History::key_of(query_.network);
  std::optional<Uid> owner;
  if (name.empty() && network.empty()) {
    const Entry* latest = best([](const Entry& /*entry*/) { return 1; });
    if (latest == nullptr || query_.latest) return latest;
    name = job_in(*latest).name;
    owner = latest->what.job.uid;
  }
  const std::string_view step = step_of(name);
  return best([&](const Entry& entry) {
    const JobStatus& job = job_in(entry);
    if (owner.value_or(job.uid) != job.uid) return 0;
    const bool at_step = !step.empty() && job.name == job_of(name) && entry.what.job.step == step;
    const bool has_key = !entry.log && (key_of_job(entry) == name || key_of_job(entry) == network);
    if (!at_step && !has_key && job.name != name) return 0;
    const int points = at_step ? 2 : 1;
    if (query_.latest || entry.kind() == Record::kExchange) return points;
    return points + (entry.kind() == Record::kConnections ? 2 : 4);
  });
}

PeerSearch::Records PeerSearch::find() const {
  const Entry* first = lead();
  if (first == nullptr) return {};
  const JobStatus& job = job_in(*first);
  const auto of_kind = [&](Record kind) {
    if (first->kind() == kind) return first;
    if (is_of_named_store(*first)) return static_cast<const Entry*>(nullptr);
    return best([&](const Entry& entry) {
      const JobStatus& other = job_in(entry);
      if (entry.kind() != kind || other.uid != job.uid || other.name != job.name) return 0;
      if (is_of_named_store(entry)) return 1;
      return entry.what.id == first->what.id && other.size == job.size ? 2 : 0;
    });
  };
  if (first->kind() == Record::kExchange) return {first, first};
  return {first, of_kind(Record::kEndpoints), of_kind(Record::kPairs),
          of_kind(Record::kConnections)};
}

}  // namespace rdzv
