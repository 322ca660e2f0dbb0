// Words the failures of many ranks as one short message.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {

struct Failure {
  std::string host;
  std::string reason;
};

// "ranks 0-3 (node1, node2): no RDMA device; rank 5 (node3): ...", with equal reasons together.
inline std::string summarise(const std::map<Rank, Failure>& failures) {
  constexpr size_t kMost = 4;
  struct Group {
    std::string reason;
    std::vector<Rank> ranks;
    std::vector<std::string> hosts;
  };
  std::vector<Group> groups;
  std::vector<Rank> others;
  for (const auto& entry : failures) {
    const Failure& failure = entry.second;
    auto group = std::find_if(groups.begin(), groups.end(),
                              [&](const Group& g) { return g.reason == failure.reason; });
    if (group == groups.end() && groups.size() == kMost) {
      others.push_back(entry.first);
      continue;
    }
    if (group == groups.end()) group = groups.insert(group, {failure.reason});
    group->ranks.push_back(entry.first);
    std::vector<std::string>& hosts = group->hosts;
    if (hosts.size() <= kMost && std::count(hosts.begin(), hosts.end(), failure.host) == 0) {
      hosts.push_back(hosts.size() == kMost ? "..." : failure.host);
    }
  }
  std::vector<std::string> sentences;
  sentences.reserve(groups.size() + 1);
  for (const Group& group : groups) {
    sentences.push_back(fmt::format("{} ({}): {}", RankSet(group.ranks).text(),
                                    fmt::join(group.hosts, ", "), group.reason));
  }
  if (!others.empty()) sentences.push_back(RankSet(others).text() + " failed too");
  return printable(fmt::to_string(fmt::join(sentences, "; ")));
}

}  // namespace rdzv::verbs
