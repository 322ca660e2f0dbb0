#include "client/cli/peer_records.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "client/cli/payload.hpp"
#include "client/cli/query.hpp"
#include "client/cli/shown_endpoint.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

using Answer = HostAnswer<local::PeersFound>;

bool is_same_job(const local::PeersFound& a, const local::PeersFound& b) {
  return a.id == b.id && a.job.uid == b.job.uid && a.job.name == b.job.name &&
         a.job.size == b.job.size;
}

// The daemons' own order of preference.
const Answer* choose(const std::vector<Answer>& answers) {
  const auto standing = [](const local::PeersFound& found) {
    return std::tuple(found.job.uid == geteuid(), found.has_endpoints, !found.is_store(),
                      UINT64_MAX - found.age_ms);
  };
  const Answer* best = nullptr;
  for (const Answer& answer : answers) {
    if (answer.error || (best != nullptr && standing(answer.reply) <= standing(best->reply))) {
      continue;
    }
    best = &answer;
  }
  return best;
}

Error nothing_on(const std::vector<Answer>& answers, const local::FindPeers& wanted) {
  for (const Answer& answer : answers) {
    if (answer.error->code == RDZV_NOT_FOUND) continue;
    return {answer.error->code == RDZV_DENIED ? RDZV_DENIED : RDZV_IO,
            fmt::format("no endpoints were found. {}: {}", answer.host, answer.error->message)};
  }
  if (answers.size() == 1) return *answers[0].error;
  const std::string_view name = public_name(wanted.job);
  return {RDZV_NOT_FOUND,
          fmt::format("none of the {} hosts has endpoints of {}{}. \"rdma-rendezvous status\" with "
                      "the same hosts lists the jobs, and who they wait for",
                      answers.size(), name.empty() ? "a job of yours" : quote(name),
                      digest_of(wanted.job).empty() ? "" : " with that secret")};
}

// Each host has a latest job of its own, so all must be asked for the one that is the latest of
// all.
local::FindPeers with_name(const FleetOptions& options, local::FindPeers wanted) {
  if (!options.names_hosts() || !public_name(wanted.job).empty()) return wanted;
  const auto standing = [](const Answer& each) {
    return std::tuple(each.error.has_value(), each.reply.job.uid != geteuid(), each.reply.age_ms);
  };
  const std::vector<Answer> answers = ask(options, wanted);
  const auto latest = std::ranges::min_element(answers, {}, standing);
  if (latest->error) throw nothing_on(answers, wanted);
  wanted.job = name_with_secret(latest->reply.job.name, digest_of(wanted.job));
  return wanted;
}

bool outdates(const ShownEndpoint& now, std::string_view payload) {
  const std::vector<ShownEndpoint> before = endpoints_in(payload);
  return before.size() == 1 && before[0].device == now.device && before[0].qpn == now.qpn &&
         before[0].psn != now.psn;
}

class Gatherer {
 public:
  Gatherer(const FleetOptions& options, const local::FindPeers& wanted)
      : options_(options), wanted_(wanted), answers_(ask(options, wanted)) {
    const Answer* lead = choose(answers_);
    if (lead == nullptr) throw nothing_on(answers_, wanted);
    sources_.push_back(lead);
    for (const Answer& answer : answers_) {
      if (answer.error && answer.error->code != RDZV_NOT_FOUND) {
        records_.unanswered.push_back({answer.host, *answer.error});
      }
      if (!answer.error && &answer != lead && is_same_job(answer.reply, lead->reply)) {
        sources_.push_back(&answer);
      }
    }
    records_.job = lead->reply.job;
    records_.has_endpoints = lead->reply.has_endpoints;
  }

  PeerRecords run(std::optional<Rank> rank) {
    if (rank) check(*rank);
    records_.payloads.resize(records_.job.size);
    const auto has_table = [](const Answer* each) { return each->reply.table != 0; };
    const auto source = std::ranges::find_if(sources_, has_table);
    if (source != sources_.end()) read_table(**source);
    add_firsts();
    if (source == sources_.end() && lead().reply.pairs != 0) add_remote_ends();
    if (rank) read_pairs_of(*rank);
    read_connections();
    if (rank) {
      std::erase_if(records_.connections, [&](auto& each) { return each.pairing.rank != *rank; });
    }
    return std::move(records_);
  }

 private:
  const Answer& lead() const { return *sources_[0]; }

  void check(Rank rank) const {
    const JobStatus& job = records_.job;
    if (records_.is_store()) {
      throw Error(
          RDZV_INVALID_ARGUMENT,
          fmt::format("{} is a store, which has no ranks. Leave out --rank", quote(job.name)));
    }
    if (rank < job.size) return;
    throw Error(RDZV_INVALID_RANK, fmt::format("rank {} is not in job {}, whose ranks are 0 to {}",
                                               rank, quote(job.name), job.size - 1));
  }

  local::ReadPeers reading(uint64_t record, std::optional<Rank> rank = {}) const {
    return {std::string(digest_of(wanted_.job)), record, rank};
  }

  // Every page, joined.
  local::PeersPage read(const std::string& host, local::ReadPeers request) {
    local::PeersPage all;
    do {
      auto answer = std::move(ask(options_.only(host), request).at(0));
      if (answer.error) throw Error(*answer.error);
      local::PeersPage& page = answer.reply;
      if (records_.placement.host_of.empty()) records_.placement = std::move(page.placement);
      std::ranges::move(page.parts, std::back_inserter(all.parts));
      std::ranges::move(page.pairings, std::back_inserter(all.pairings));
      all.expected = page.expected;
      request.from = page.next;
    } while (request.from != 0);
    return all;
  }

  void read_table(const Answer& source) {
    auto& payloads = records_.payloads;
    const auto take = [&](Rank rank, Kind kind, std::string_view data) {
      if (rank < payloads.size()) payloads[rank] = payload_json(kind == Kind::kJson, data);
    };
    if (!source.host.empty()) {
      const local::PeersPage table = read(source.host, reading(source.reply.table));
      for (const Part& part : table.parts) take(part.rank, part.kind, part.data.view());
      return;
    }
    Query query(options_.socket, reading(source.reply.table));
    records_.placement = query.next<local::PeersPage>().placement;
    const ResultBuffer buffer = query.next_result();
    for (size_t i = 0; i < buffer.table().count(); i++) {
      const auto [rank, kind, data] = buffer.table().at(i);
      take(rank, kind, data);
    }
  }

  // Unless the exchange gave one, and that queue pair has not been connected again since.
  void offer_endpoint(Rank rank, std::string_view endpoints, bool revised) {
    if (rank >= records_.payloads.size()) return;
    std::optional<std::string>& payload = records_.payloads[rank];
    if (payload && !revised) return;
    const std::vector<ShownEndpoint> found = endpoints_in(endpoints);
    if (!found.empty() && (!payload || outdates(found[0], *payload))) payload = found[0].json;
  }

  void add_firsts() {
    for (const Answer* source : sources_) {
      for (const auto& first : source->reply.firsts) {
        offer_endpoint(first.rank, first.local, first.revised);
      }
    }
  }

  void add_remote_ends() {
    for (const auto& pairing : read(lead().host, reading(lead().reply.pairs)).pairings) {
      offer_endpoint(pairing.rank, pairing.local, false);
      offer_endpoint(pairing.peer, pairing.remote, false);
    }
  }

  // False if that host does not have them.
  bool read_pairs(const Answer& source, Rank rank) {
    if (source.reply.pairs == 0) return false;
    local::PeersPage found = read(source.host, reading(source.reply.pairs, rank));
    if (found.pairings.empty() && found.expected == 0) return false;
    if (found.pairings.size() < found.expected) {
      records_.gaps.push_back(
          fmt::format("the daemon kept the queue pairs of only {} of rank {}'s {} peers",
                      found.pairings.size(), rank, found.expected));
    }
    records_.pairs = std::move(found.pairings);
    return true;
  }

  void read_pairs_of(Rank rank) {
    for (const Answer* source : sources_) {
      const auto& firsts = source->reply.firsts;
      if (std::ranges::find(firsts, rank, &local::Pairing::rank) == firsts.end()) continue;
      if (read_pairs(*source, rank)) return;
    }
    const auto has_pairs = [](const Answer* each) { return each->reply.pairs != 0; };
    if (std::ranges::none_of(sources_, has_pairs) && lead().reply.connections == 0) return;
    if (!ask_host_of(rank)) mirror_pairs(rank);
  }

  // Whether it answered for this job.
  bool ask_host_of(Rank rank) {
    if (options_.names_hosts() || !lead().reply.job.local_ranks.has(rank)) {
      const std::optional<std::string> host = records_.host_of(rank);
      if (!host) return false;
      local::FindPeers same = wanted_;
      if (public_name(same.job).empty()) {
        same.job = name_with_secret(records_.job.name, digest_of(wanted_.job));
      }
      own_host_ = std::move(ask(options_.only(HostPort{*host}.text()), same).at(0));
    } else {
      own_host_ = lead();
    }
    if (own_host_.error || !is_same_job(own_host_.reply, lead().reply)) return false;
    read_pairs(own_host_, rank);
    if (own_host_.reply.connections != 0) sources_.assign(1, &own_host_);
    return true;
  }

  // Its peers on the lead's host know the same queue pairs from the other end.
  void mirror_pairs(Rank rank) {
    const std::string cause = own_host_.error ? ": " + own_host_.error->message : "";
    records_.gaps.push_back(
        fmt::format("the host of rank {} did not give its queue pairs, so these are only those "
                    "with ranks on {}. "
                    "Name that host with --hosts{}",
                    rank, lead().host.empty() ? "this host" : lead().host, cause));
    std::vector<local::Pairing>& pairs = records_.pairs.emplace();
    if (lead().reply.pairs == 0) return;
    for (auto& theirs : read(lead().host, reading(lead().reply.pairs)).pairings) {
      if (theirs.peer != rank) continue;
      pairs.push_back({rank, theirs.rank, std::move(theirs.remote), std::move(theirs.local)});
    }
  }

  void read_connections() {
    for (const Answer* source : sources_) {
      if (source->reply.connections == 0) continue;
      local::PeersPage found = read(source->host, reading(source->reply.connections));
      if (found.pairings.size() < found.expected) {
        records_.gaps.push_back(fmt::format(
            "{} open connections{} are not shown, since they did not fit in a quarter of "
            "history-memory in the daemon's configuration",
            found.expected - found.pairings.size(),
            source->host.empty() ? "" : " on " + source->host));
      }
      for (local::Pairing& pairing : found.pairings) {
        records_.connections.push_back({source->host, std::move(pairing)});
      }
    }
  }

  const FleetOptions& options_;
  const local::FindPeers& wanted_;
  const std::vector<Answer> answers_;
  std::vector<const Answer*> sources_;  // that have the job, the best first
  Answer own_host_;                     // of the rank that was asked for
  PeerRecords records_;
};

}  // namespace

std::optional<std::string> PeerRecords::host_of(Rank rank) const {
  if (rank >= placement.host_of.size() || placement.host_of[rank] >= placement.hosts.size()) {
    return std::nullopt;
  }
  return placement.hosts[placement.host_of[rank]].host;
}

PeerRecords gather_records(const FleetOptions& options, const local::FindPeers& wanted,
                           std::optional<Rank> rank) {
  return Gatherer(options, with_name(options, wanted)).run(rank);
}

}  // namespace rdzv::cli
