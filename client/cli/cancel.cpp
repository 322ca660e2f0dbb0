// `cancel`: ends the live jobs of a name, or evicts some of their ranks. It stops no process: each
// rank gets an error.
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "client/cli/fleet.hpp"
#include "client/cli/job_status.hpp"
#include "client/cli/output.hpp"
#include "client/cli/secret_option.hpp"
#include "common/json.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

struct CancelArguments : FleetOptions {
  std::string name;
  std::optional<Uid> uid;
  std::string reason;
  std::optional<Rank> rank;
  std::optional<std::string> secret;
};

using Statuses = std::vector<HostAnswer<local::StatusReply>>;
using Cancellations = std::vector<HostAnswer<local::Cancelled>>;

// A failed job is live while ranks stay in it, as they do to shrink it.
bool is_live(const JobStatus& job) {
  return !job.processes.empty() || (job.state != JobState::kDone && job.state != JobState::kFailed);
}

// Those that the caller may see. Failed ones count if no other has the name, since a root lists
// them without their ranks.
std::vector<JobStatus> find_jobs(const CancelArguments& arguments, const Statuses& statuses) {
  std::vector<JobStatus> jobs;
  for (const auto& answer : statuses) {
    std::ranges::copy_if(answer.reply.status.jobs, std::back_inserter(jobs), [&](const auto& job) {
      return job.name == arguments.name && job.state != JobState::kDone;
    });
  }
  if (std::ranges::any_of(jobs, is_live)) std::erase_if(jobs, std::not_fn(is_live));
  return jobs;
}

// From the listing, since in a user namespace the daemon knows the caller by another uid.
Uid choose_owner(const CancelArguments& arguments, const std::vector<JobStatus>& jobs) {
  if (arguments.uid) return *arguments.uid;
  std::set<Uid> owners;
  for (const JobStatus& job : jobs) owners.insert(job.uid);
  if (owners.size() == 1) return *owners.begin();
  if (std::ranges::none_of(jobs, is_live)) return geteuid();
  throw Error(RDZV_INVALID_ARGUMENT,
              fmt::format("uids {} each have a job {}. Choose one with --uid",
                          fmt::join(owners, ", "), quote(arguments.name)));
}

Error nothing_cancelled(const CancelArguments& arguments, const local::Cancel& request,
                        const std::vector<JobStatus>& jobs) {
  const bool gave_secret = !digest_of(request.job).empty();
  for (const JobStatus& job : jobs) {
    if (job.uid != request.uid || !is_live(job) || (!job.has_secret && !gave_secret)) continue;
    const char* cause = !job.has_secret ? "no secret, but one was given"
                        : gave_secret   ? "another secret"
                                        : "a secret. Set RDMA_RENDEZVOUS_SECRET, or ask root";
    return {RDZV_DENIED, fmt::format("job {} has {}", quote(arguments.name), cause)};
  }
  return {RDZV_NOT_FOUND,
          fmt::format("no job {} that you may cancel is live on {}", quote(arguments.name),
                      arguments.names_hosts()
                          ? "those hosts"
                          : "this host. Give --hosts, with its root or one of its hosts")};
}

void print_as_text(const Cancellations& answers, std::optional<Rank> rank) {
  const std::string what = rank ? fmt::format("Evicted rank {} from", *rank) : "Cancelled";
  for (const auto& answer : answers) {
    for (const JobStatus& job : answer.reply.jobs) {
      print(fmt::format("{} job {} of uid {}{}.\n", what, quote(job.name), job.uid,
                        answer.host.empty() ? "" : " on " + answer.host));
    }
  }
}

void print_as_json(const Cancellations& answers) {
  std::vector<std::string> cancelled;
  std::vector<std::string> unanswered;
  for (const auto& answer : answers) {
    if (answer.error) unanswered.push_back(unanswered_json(answer.host, *answer.error));
    for (const JobStatus& job : answer.reply.jobs) {
      auto members = json_members(job);
      members.emplace_back("host", answer.host.empty() ? "null" : json::string(answer.host));
      cancelled.push_back(json::object(members));
    }
  }
  print(json::object(
            {{"cancelled", json::array(cancelled)}, {"unanswered", json::array(unanswered)}}) +
        '\n');
}

// Why the job may live on somewhere.
std::vector<std::string> list_doubts(const Cancellations& answers) {
  std::vector<std::string> doubts;
  uint64_t ranks_told = 0;
  const JobStatus* cut_off = nullptr;
  for (const auto& answer : answers) {
    if (answer.error) doubts.push_back(fmt::format("{}: {}", answer.host, answer.error->message));
    for (const JobStatus& job : answer.reply.jobs) {
      ranks_told += job.local_ranks.count();
      if (!job.detail.empty()) cut_off = &job;
    }
  }
  if (cut_off != nullptr && ranks_told < cut_off->size) {
    doubts.push_back(fmt::format(
        "the job may go on elsewhere: {}. Name all of its hosts with --hosts", cut_off->detail));
  }
  return doubts;
}

// Only one host may do it. By the time that a second heard of it, the job might have shrunk, and
// the number be another rank's.
Cancellations evict(const CancelArguments& arguments, const local::Cancel& job, Rank rank,
                    const Statuses& statuses) {
  local::EvictRanks request{job};
  request.ranks = {rank};
  Cancellations silent;
  for (const auto& status : statuses) {
    if (status.error) silent.push_back({status.host, status.error});
    if (std::ranges::count(status.reply.status.jobs, arguments.name, &JobStatus::name) == 0)
      continue;
    Cancellations answers = ask(arguments.only(status.host), request);
    if (const auto& error = answers.at(0).error) {
      throw Error(error->code, fmt::format("{}: {}", status.host, error->message));
    }
    if (!answers[0].reply.jobs.empty()) return answers;
  }
  return silent;
}

int cancel(const CancelArguments& arguments) {
  const std::string job = name_with_secret(arguments.name, digest_for(arguments.secret));
  const Statuses statuses = ask(arguments, local::GetStatus{});
  const std::vector<JobStatus> jobs = find_jobs(arguments, statuses);
  const local::Cancel request{job, choose_owner(arguments, jobs), arguments.reason};
  const Cancellations answers = arguments.rank
                                    ? evict(arguments, request, *arguments.rank, statuses)
                                    : ask(arguments, request);

  if (std::ranges::all_of(answers, [](const auto& each) { return each.reply.jobs.empty(); })) {
    for (const auto& answer : answers) {
      if (!answer.error) continue;
      throw Error(answer.error->code == RDZV_DENIED ? RDZV_DENIED : RDZV_IO,
                  fmt::format("nothing was cancelled. {}: {}", answer.host, answer.error->message));
    }
    throw nothing_cancelled(arguments, request, jobs);
  }
  arguments.json ? print_as_json(answers) : print_as_text(answers, arguments.rank);
  flush_output();
  const std::vector<std::string> doubts = list_doubts(answers);
  for (const std::string& doubt : doubts) say(doubt);
  return doubts.empty() ? 0 : 1;
}

void declare_cancel(Parser& parser, CancelArguments& arguments) {
  parser.describe("End a job on all its hosts, and tell its ranks who did it",
                  "  rdma-rendezvous cancel train\n"
                  "  rdma-rendezvous cancel train --rank 3 --reason 'its GPU hangs'\n"
                  "  rdma-rendezvous cancel train --uid 1501 --hosts 'node[01-16]'");
  parser.text({.name = "NAME", .help = "The job", .required = true}, arguments.name);
  parser.number({"--rank", "R", "Evict only this rank, so that the others can shrink the job"},
                arguments.rank, 0, kLargestJob - 1);
  parser.number({"--uid", "UID", "Whose job, if several users have one of that name"},
                arguments.uid, 0);
  parser.custom(
      {"--reason", "TEXT", "What the ranks are told, besides who cancelled"},
      [&arguments](const std::string& given) {
        if (given.size() > local::Cancel::kLongestReason) {
          throw ParseError(fmt::format("it is over {} bytes", local::Cancel::kLongestReason));
        }
        arguments.reason = given;
      });
  declare_secret_option(parser, arguments.secret);
  declare_fleet_options(parser, arguments);
}

const Registration kCancel("cancel", declare_cancel, cancel);

}  // namespace
}  // namespace rdzv::cli
