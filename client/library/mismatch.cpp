#include "client/library/mismatch.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "client/link/daemon_query.hpp"
#include "common/text.hpp"

namespace rdzv {
namespace {

constexpr Duration kPatience = 1s;
constexpr size_t kMostHostsShown = 4;

// Where the ranks really are. Empty if the daemon does not say, since the error stands without it.
Placement ask_for_placement(const Origin& origin) {
  const Origin::Job& job = *origin.job;
  try {
    DaemonLink link(job.socket);
    if (link.try_connect() != 0) return {};
    DaemonQuery query(std::move(link), local::GetPeers{.job = job.joined_as}, kPatience);
    auto peers = query.next<local::PeersReply>();
    // A name can be used again, and the daemon shows only the latest job that had it.
    const bool ours = peers.job.size == job.size &&
                      std::ranges::binary_search(peers.job.local_ranks.list(), job.rank) &&
                      peers.job.rounds >= origin.remembered_call;
    return ours ? std::move(peers.placement) : Placement();
  } catch (const Error&) {
    return {};
  }
}

class Namer {
 public:
  explicit Namer(const Origin& origin) {
    if (origin.remembered_call != 0) placement_ = ask_for_placement(origin);
    if (placement_.host_of.empty()) placement_ = origin.job->expected;
  }

  // Such as "ranks 2-3 (node2)".
  std::string operator()(const std::vector<Rank>& ranks) const {
    std::set<std::string> hosts;
    for (const Rank rank : ranks) {
      if (const HostPort* host = host_of(rank)) hosts.insert(printable(host->host));
    }
    std::string text = RankSet(ranks).text();
    if (hosts.empty()) return text;
    if (hosts.size() > kMostHostsShown) return fmt::format("{} (on {} hosts)", text, hosts.size());
    return fmt::format("{} ({})", text, fmt::join(hosts, ", "));
  }

 private:
  const HostPort* host_of(Rank rank) const {
    if (rank >= placement_.host_of.size()) return nullptr;
    const uint32_t host = placement_.host_of[rank];
    return host < placement_.hosts.size() ? &placement_.hosts[host] : nullptr;
  }

  Placement placement_;
};

// The largest group of refused parts that look alike. JSON has no one size.
std::pair<std::string, std::vector<Rank>> commonest_form(const ResultTable& table,
                                                         const std::vector<Rank>& refused) {
  std::map<std::string, std::vector<Rank>> by_form;
  for (const Rank rank : refused) {
    const auto part = table.from(rank);
    if (!part) continue;
    const bool json = part->kind == Kind::kJson;
    by_form[json ? "JSON" : fmt::format("{} bytes", part->data.size())].push_back(rank);
  }
  const auto most =
      std::ranges::max_element(by_form, {}, [](const auto& form) { return form.second.size(); });
  if (most == by_form.end()) return {};
  return *most;
}

}  // namespace

Error describe_mismatch(const Origin& origin, const ResultTable& table,
                        std::span<const Rank> refused_as_given, std::string_view cause) {
  const Origin::Job& job = *origin.job;
  const std::set<Rank> distinct(refused_as_given.begin(), refused_as_given.end());
  const std::vector<Rank> refused(distinct.begin(), distinct.end());
  const Namer name(origin);
  const auto error = [&](const std::string& verdict, const std::vector<Rank>& ranks) {
    return Error(RDZV_MISMATCH,
                 fmt::format("{}, call {}: {}. Do all ranks exchange the same type?", job.title,
                             origin.call, verdict),
                 RankSet(ranks));
  };
  const auto odd_out = [&](const std::vector<Rank>& ranks) {
    return fmt::format("{} {} out", name(ranks),
                       ranks.size() == 1 ? "is the odd one" : "are the odd ones");
  };
  const std::string why = fmt::format("rank {} cannot decode the payload of rank {}: {}", job.rank,
                                      refused_as_given.front(), cause);

  // In a per-peer exchange this rank may have sent itself nothing, but it still has a vote.
  const size_t voters = table.count() + (table.from(job.rank) ? 0 : 1);
  if (2 * (voters - refused.size()) > job.size)
    return error(odd_out(refused) + ": " + why, refused);

  const auto [form, alike] = commonest_form(table, refused);
  if (2 * alike.size() > job.size) {
    std::vector<Rank> odd{job.rank};
    for (size_t index = 0; index < table.count(); index++) {
      const Rank rank = table.at(index).rank;
      if (rank != job.rank && !std::ranges::binary_search(alike, rank)) odd.push_back(rank);
    }
    std::ranges::sort(odd);
    return error(fmt::format("{}: {} of the {} ranks gave {}, and {}", odd_out(odd), alike.size(),
                             job.size, form, why),
                 odd);
  }
  return error(fmt::format("{} and {} disagree, and no majority shows which is right: {}",
                           name({job.rank}), name(refused), why),
               refused);
}

}  // namespace rdzv
