#include "client/cli/check/team.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "client/launch/digest.hpp"
#include "client/launch/environment.hpp"
#include "client/verbs/rounds.hpp"
#include "proto/network_file.hpp"

namespace rdzv::check {

Team::Team(const cli::JobOptions& options)
    : options_(options), job_(cli::join_job(options)), name_(job_.name()), ranks_(job_.size()) {
  std::iota(ranks_.begin(), ranks_.end(), 0);
}

std::map<Rank, std::string> Team::meet(const std::string& text) {
  try {
    return tell_all(text);
  } catch (const rdma_rendezvous::Error& error) {
    // In a pairwise job each rank knows only whom it has not heard from itself.
    if (error.code() != RDZV_TIMEOUT || job_.protocol() != RDZV_MESH || error.ranks().empty() ||
        std::ranges::binary_search(error.ranks(), rank())) {
      throw;
    }
    try {
      regroup(error);
      return tell_all(text);
    } catch (const rdma_rendezvous::Error& second) {
      throw rdma_rendezvous::Error(RDZV_TIMEOUT,
                                   fmt::format("{}; and those that came could not be checked: {}",
                                               error.what(), second.what()),
                                   error.ranks());
    }
  }
}

// Ranks that only timed out waiting are never reported as missing, so all get the same list unless
// one arrives late. The list is part of the new job's name, so ranks with different ones never mix.
void Team::regroup(const rdma_rendezvous::Error& timeout) {
  const Rank own = rank();
  missing_ = timeout.ranks();
  why_missing_ = timeout.what();
  std::erase_if(ranks_,
                [&](Rank other) { return std::ranges::binary_search(timeout.ranks(), other); });

  cli::JobOptions options = options_;
  rdma_rendezvous::Options& job = options.job;
  job.job = "check-" + digest(fmt::format("{} without {}", name_, fmt::join(timeout.ranks(), ",")));
  job.rank = std::ranges::find(ranks_, own) - ranks_.begin();
  job.size = ranks_.size();
  if (job.network_as_mesh && job.root.empty()) {
    // The file would also fix the size, so take only the root from it.
    const std::string named = variable(::getenv, "RDMA_RENDEZVOUS_ROOT").value;
    if (!job.network.empty() || named.empty()) {
      job.root =
          HostPort{load_network_file(job.network.empty()
                                         ? variable(::getenv, "RDMA_RENDEZVOUS_NETWORK").value
                                         : job.network)
                       .hosts.at(0)
                       .host}
              .text();
    }
  }
  job.network.clear();
  job.network_as_mesh = false;
  job_ = cli::join_job(options);
}

std::map<Rank, std::string> Team::tell_all(const std::string& text) {
  std::map<Rank, std::string> texts;
  for (std::string& theirs : verbs::tell_all(job_.get(), text))
    texts.emplace(ranks_[texts.size()], std::move(theirs));
  return texts;
}

std::map<Rank, std::string> Team::tell_each(const std::map<Rank, std::string>& by_destination) {
  std::map<Rank, std::string> sent;
  for (const auto& [destination, text] : by_destination)
    sent[std::ranges::lower_bound(ranks_, destination) - ranks_.begin()] = text;
  std::map<Rank, std::string> received;
  for (auto& [source, text] : verbs::tell_each(job_.get(), sent))
    received[ranks_[source]] = std::move(text);
  return received;
}

}  // namespace rdzv::check
