#include "client/launch/job_plan.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "client/launch/digest.hpp"
#include "client/launch/hosts.hpp"
#include "client/launch/own_variables.hpp"
#include "proto/network_file.hpp"

namespace rdzv {
namespace {

// Ranks that meet at their master need not spell it alike. Its own host may call it localhost.
Clues master_clues(const Launch& launch, const std::string& root) {
  const std::string here = lower(local_hostname());
  const std::string& given = launch.master.value;
  const auto is_here = [&](const std::string& host) {
    return names_itself(host) || short_name(host) == short_name(here);
  };
  const bool is_root = root.empty() || lower(given) == lower(root) ||
                       (is_here(root) && (launch.on_one_host || is_here(given)));
  const std::string spelt = names_itself(given) ? here : lower(given);
  // Containers on one host may each be a master.
  return {{"master", is_root ? "the root" : spelt},
          {"MASTER_ADDR", launch.on_one_host ? given : ""}};
}

// A long value is known by its digest.
std::string evidence_of(Clues clues) {
  constexpr size_t kLongestValue = 80;
  std::erase_if(clues, [](const auto& clue) { return clue.second.empty(); });
  for (auto& [what, value] : clues) {
    value = printable(value);
    if (value.size() > kLongestValue) value = digest(value);
  }
  return write_evidence(clues);
}

template <class... Values>
Error invalid(fmt::format_string<Values...> text, Values&&... values) {
  return {RDZV_INVALID_ARGUMENT, fmt::format(text, std::forward<Values>(values)...)};
}

uint64_t parse_count(std::string_view text) { return parse_number(text); }

uint32_t parse_size(const Given& given) {
  const uint64_t size = parse_given(given, parse_count);
  if (size == 0) throw invalid("{}: a job has at least one rank", given.source);
  if (size <= kLargestJob) return size;
  throw Error(
      RDZV_TOO_LARGE,
      fmt::format("{}: {} ranks are more than any daemon's max-ranks allows", given.source, size));
}

Rank parse_rank(const Given& given, uint32_t size, const std::string& size_source) {
  const uint64_t rank = parse_given(given, parse_count, RDZV_INVALID_RANK);
  if (rank < size) return rank;
  throw Error(RDZV_INVALID_RANK,
              fmt::format("rank {} (from {}) is not in the job, whose ranks are 0 to {} (from {})",
                          rank, given.source, size - 1, size_source));
}

Duration from_option(int64_t milliseconds, Duration unset, const std::string& option) {
  if (milliseconds < 0) throw invalid("{} cannot be negative", option);
  return milliseconds == 0 ? unset : from_ms(milliseconds);
}

class Planner {
 public:
  Planner(const rdzv_options& options, const Environment& environment,
          const ProcessTable& processes)
      : options_(options),
        environment_(environment),
        words_(Wording::of(options.caller)),
        told_(told_by(options, environment)),
        launch_(identify_launch(environment, processes, told_)),
        rank_(first_given({told_.rank, launch_.rank})) {}

  JobPlan plan() {
    if ((options_.flags & ~uint64_t{RDZV_NETWORK_AS_MESH | RDZV_REPLACE}) != 0) {
      throw Error(RDZV_UNSUPPORTED, "the options have a flag that this release does not know");
    }
    plan_.socket = choose_socket(options_.socket, environment_);
    const Given timeout = environment_["RDMA_RENDEZVOUS_TIMEOUT"];
    plan_.timeout = from_option(options_.timeout_ms, kDefaultTimeout, words_.option("timeout"));
    if (options_.timeout_ms == 0 && timeout) plan_.timeout = parse_given(timeout, parse_duration);
    plan_.step = told_.step.value;
    plan_.digest = secret_digest(options_.secret, environment_);
    const bool as_mesh = (options_.flags & RDZV_NETWORK_AS_MESH) != 0;
    Given size = first_given({told_.size, launch_.size});
    Given job = first_given({told_.job, launch_.job});
    std::vector<HostSlots> hosts;
    NetworkFile network;
    if (told_.network) {
      network = read_network(as_mesh);
      // The file's ports are those of pairwise ranks, not of daemons.
      for (const HostPort& host : network.hosts) hosts.push_back({{host.host}});
      size = {std::to_string(hosts.size()), printable(told_.network.value)};
      // Ranks that are numbered by hand may come from several launches, so the file names the job.
      if (!told_.job && (told_.rank || !rank_ || !as_mesh)) job = {network_job_name(network.hosts)};
    } else if (as_mesh) {
      throw invalid("{} needs a network file; add {}", words_.mesh,
                    words_.option("network", "FILE"));
    } else {
      hosts = read_hosts(told_.hosts, told_.hostfile, &plan_.warnings);
    }
    require(static_cast<bool>(size), static_cast<bool>(job));

    MeshRank member{.job = job.value, .size = parse_size(size)};
    member.rank = parse_rank(rank_, member.size, size.source);
    member.placement = placement(hosts, member);
    add_local_rank(member);
    if (told_.network) plan_.device = network.devices[member.rank];
    if (told_.network && !as_mesh) {
      add_pairwise(member, std::move(network));
    } else {
      add_root(member, hosts);
      add_identity(member, job, told_.root || !hosts.empty());
      plan_.member = std::move(member);
    }
    return std::move(plan_);
  }

 private:
  // Names everything that is lacking at once, so that one more try is enough.
  void require(bool size, bool job) const {
    std::string lacking;
    std::vector<std::string> options;
    std::vector<std::string> variables;
    size_t left = !job + !rank_ + !size;
    if (left == 0) return;
    const auto lack = [&](const char* word, const char* option, const char* setting) {
      lacking.append(word).append(--left == 0 ? "" : left == 1 ? " or " : ", ");
      options.push_back(words_.option(option, std::strchr(setting, '=') + 1));
      variables.push_back(fmt::format("{}RDMA_RENDEZVOUS_{}", launch_.setter.option, setting));
    };
    if (!job) lack("unique job name", "job", "JOB=NAME");
    if (!rank_) lack("rank", "rank", "RANK=R");
    if (!size) lack("size", "size", "SIZE=N");
    const bool flags = words_.is_command_line();
    const std::string remedy =
        fmt::format("use: {} {} ({} {})", launch_.setter.command, fmt::join(variables, " "),
                    flags ? "the rdma-rendezvous command also takes" : "the program can also give",
                    fmt::join(options, flags ? " " : ", "));
    if (!launch_.doubt.empty()) {
      throw invalid("there is no certain {}: {}. {} {}", lacking, launch_.doubt,
                    rank_ && size ? "For a name that only this job's ranks have,"
                                  : "Unset what is left over from another launch, or",
                    remedy);
    }
    if (launch_.kind != Launcher::kNone) {
      throw invalid("{} (found by {}) gives no {}; {}", launch_.launcher,
                    first_given({launch_.rank, launch_.size}).source, lacking, remedy);
    }
    const char* cause =
        environment_["SLURM_JOB_ID"]
            ? ": this is a Slurm allocation but not a step in it. Start the program with srun"
            : ", and no launcher was found. Start the program with srun, mpirun, torchrun or "
              "\"rdma-rendezvous run -n N --\"";
    throw invalid("there is no {}{}, or {}", lacking, cause, remedy);
  }

  // Beside a network file, only options can have said what this refuses.
  NetworkFile read_network(bool as_mesh) const {
    const Given other = first_given({told_.job, told_.root, told_.hosts, told_.hostfile});
    if (other && !as_mesh) {
      throw invalid(
          "{} is for a mesh job, but {} gives a pairwise one; remove one of them, or add {}",
          other.source, told_.network.source, words_.mesh);
    }
    if (const Given list = first_given({told_.hosts, told_.hostfile})) {
      throw invalid("{} and a network file exclude each other; give one", list.source);
    }
    NetworkFile network = load_network_file(told_.network.value);
    if (!told_.size || parse_size(told_.size) == network.hosts.size()) return network;
    throw invalid("{} is {}, but {} has {} ranks", told_.size.source, told_.size.value,
                  printable(told_.network.value), network.hosts.size());
  }

  void add_pairwise(const MeshRank& member, NetworkFile network) {
    if (told_.step)
      throw pairwise_refusal("cannot carry the step from " + told_.step.source, words_);
    if (!plan_.digest.empty()) throw pairwise_refusal("cannot keep a job's secret", words_);
    // A rank dials only the ranks above it.
    const std::string& file = told_.network.value;
    for (Rank other = member.rank + 1; other < member.size; other++) {
      read_host({network.hosts[other].host, fmt::format("{}, rank {}", printable(file), other)});
    }
    plan_.network_placement = member.placement;
    if (!network.warning.empty()) plan_.warnings.push_back(network.warning);
    const uint64_t delay = to_ms(
        from_option(options_.retry_delay_ms, kDefaultRetryDelay, words_.option("retry_delay")));
    plan_.member = PairwiseRank{file, member.rank, std::move(network.hosts), delay};
  }

  void add_root(MeshRank& member, const std::vector<HostSlots>& hosts) {
    if (!told_.root && !hosts.empty()) {
      // Ranks on other hosts would take a first "localhost" for their own.
      const bool stays = launch_.on_one_host || member.size <= hosts[0].slots;
      const Given file = first_given({told_.network, told_.hostfile});
      member.root = choose_root({(stays ? hosts[0].host : place_in_order(hosts, 0).hosts[0]).text(),
                                 file ? printable(file.value) : told_.hosts.source},
                                member.size);
    } else if (const Given root = first_given({told_.root, launch_.root})) {
      member.root = choose_root(root, member.size);
    } else if (is_launchers_job(member.size)) {
      const bool stays = launch_.on_one_host || member.size == 1;
      member.fallback = stays ? RootFallback::kLocal : RootFallback::kDefaultOnly;
    }
  }

  // The root's own host may call it localhost, and so may a job on one host.
  HostPort choose_root(const Given& given, uint32_t size) {
    HostPort root = read_host(given);
    if (!names_itself(root.host) || size == 1 || launch_.kind == Launcher::kRun) return root;
    const bool is_launched = is_launchers_job(size) && is_named_afresh(launch_);
    if (is_launched && launch_.root) return {read_host(launch_.root).host, root.port};
    const std::string why = fmt::format(
        "{} is {}, which every host takes for itself, so other hosts need the root's name there",
        given.source, printable(root.host));
    if (is_launched && launch_.local_rank.number() == 0U && launch_.rank.number() > 0U)
      throw invalid("{}", why);
    if (!launch_.on_one_host) plan_.advice = ". " + why;
    return root;
  }

  // What tells this call from others of its name.
  void add_identity(MeshRank& member, const Given& job, bool root_is_given) {
    if (words_.is_command_line()) {
      std::istringstream count(environment_[kCommandVariable].value);
      count >> member.command.number >> member.command.after_failure >> member.command.gave_up;
    }
    const bool is_launchers_name = is_named_for(job, launch_);
    // Any other launcher starts every rank itself, whatever the job is called.
    const bool is_whole_launch = launch_.kind != Launcher::kScript &&
                                 launch_.kind != Launcher::kPods && is_launchers_job(member.size) &&
                                 (options_.flags & RDZV_REPLACE) == 0;
    const std::string id = is_whole_launch && !told_.rank ? launch_.job.value + launch_.id : "";
    if (is_whole_launch && (is_launchers_name || !told_.rank)) plan_.starts = launch_.starts;
    if (!id.empty() && is_named_afresh(launch_)) {
      // The commands of our own tool are told apart by their count.
      member.command.program =
          words_.is_command_line() ? 1 : hash_of(file_or_empty("/proc/self/cmdline"));
    }
    if (!is_launchers_name) {
      member.evidence = evidence_of({{kLaunchersName, id}});
      return;
    }
    Clues clues = launch_.evidence;
    if (launch_.master) clues.merge(master_clues(launch_, root_is_given ? member.root.host : ""));
    if (!is_named_afresh(launch_) || launch_.kind == Launcher::kFlux)
      plan_.scope = evidence_of(clues);
    clues.insert(launch_.partial_evidence.begin(), launch_.partial_evidence.end());
    member.evidence = evidence_of(std::move(clues));
  }

  void add_local_rank(const MeshRank& member) {
    const Rank rank = member.rank;
    const uint32_t size = member.size;
    if (launch_.rank.number() == rank && is_launchers_job(size)) {
      plan_.launcher = launch_.launcher;
      plan_.local_rank = launch_.on_one_host ? rank : launch_.local_rank.number();
      plan_.local_size = launch_.on_one_host ? size : launch_.local_size.number();
    }
    // Or else from a placement that is certain.
    const std::vector<uint32_t> host_of = size == 1 ? std::vector{0U} : member.placement.host_of;
    if (rank >= host_of.size()) return;
    const auto own = host_of.begin() + rank;
    if (!plan_.local_rank) plan_.local_rank = std::count(host_of.begin(), own, *own);
    if (!plan_.local_size) plan_.local_size = std::count(host_of.begin(), host_of.end(), *own);
  }

  // Whether the job is the launcher's tasks, and not some other set of processes.
  bool is_launchers_job(uint32_t size) const {
    if (launch_.kind == Launcher::kNone) return false;
    return launch_.size ? launch_.size.number() == size : !told_.rank;
  }

  Placement placement(const std::vector<HostSlots>& hosts, const MeshRank& member) const {
    const bool launchers_ranks = is_launchers_job(member.size) && !told_.rank;
    const bool launcher_knows = hosts.empty() || !launch_.placement.host_of.empty();
    if (launchers_ranks && launcher_knows && !told_.network) return launch_.placement;
    Placement expected = place_in_order(hosts, member.size);
    const std::vector<uint32_t>& host_of = expected.host_of;
    if (host_of.empty() || expected.hosts.size() == 1 || told_.network) return expected;
    // A list is distrusted if this host, or else the launcher, contradicts it.
    const std::string here = short_name(local_hostname());
    const auto is_here = [&](const HostPort& host) { return short_name(host.host) == here; };
    const uint32_t own = host_of[member.rank];
    const bool is_elsewhere =
        !is_here(expected.hosts[own]) && std::ranges::any_of(expected.hosts, is_here);
    const Given neighbours{std::to_string(std::ranges::count(host_of, own))};
    // Open MPI adds up the lines of a host that repeats in a host file.
    const bool merges = launch_.kind == Launcher::kOpenMpi && !std::ranges::is_sorted(host_of);
    const bool differs =
        merges || launch_.remaps || launch_.on_one_host || disagree(launch_.local_size, neighbours);
    if (is_elsewhere || (launchers_ranks && differs)) expected.host_of.clear();
    return expected;
  }

  const rdzv_options& options_;
  const Environment& environment_;
  const Wording words_;
  const Told told_;
  const Launch launch_;  // all empty if there is no launcher
  const Given rank_;
  JobPlan plan_;
};

}  // namespace

JobPlan plan_job(const rdzv_options& options, const Environment& environment,
                 const ProcessTable& processes) {
  return Planner(options, without_stale_variables(environment), processes).plan();
}

std::optional<LaunchAge> age_now(const Starts& starts) {
  if (starts.worker == Duration()) return std::nullopt;
  const auto clock = std::chrono::system_clock::now().time_since_epoch();
  const auto age = [now = since_boot()](Duration start) -> uint64_t {
    return start == Duration() || start > now ? 0 : to_ms(now - start);
  };
  return LaunchAge{age(starts.agent), age(starts.worker), static_cast<uint64_t>(clock / 1ms)};
}

MeshRank root_of_launch(const Environment& environment) {
  const Launch launch = identify_launch(without_stale_variables(environment), read_process, {});
  if (launch.root) return {.root = read_host(launch.root)};
  if (launch.kind == Launcher::kNone) return {};
  return {.fallback = launch.on_one_host ? RootFallback::kLocal : RootFallback::kDefaultOnly};
}

Told told_by(const rdzv_options& options, const Environment& environment) {
  const Wording words = Wording::of(options.caller);
  const auto option = [&](const char* value, const char* name) {
    return Given{value == nullptr ? "" : value, words.option(name)};
  };
  Told told{option(options.rank == -1 ? "" : std::to_string(options.rank).c_str(), "rank"),
            option(options.size == 0 ? "" : std::to_string(options.size).c_str(), "size"),
            option(options.job, "job"),
            option(options.root, "root"),
            option(options.hosts, "hosts"),
            option(options.hostfile, "hostfile"),
            option(options.network, "network"),
            option(options.step, "step")};
  const auto fill = [&](Given& given, const char* name, bool applies = true) {
    if (!given && applies) given = environment[name];
  };
  // A variable gives way to whatever says the same in another way.
  const bool as_mesh = (options.flags & RDZV_NETWORK_AS_MESH) != 0;
  const bool lists_hosts = told.hosts || told.hostfile || told.network;
  fill(told.network, "RDMA_RENDEZVOUS_NETWORK", as_mesh || !(lists_hosts || told.job || told.root));
  const bool is_mesh = as_mesh || !told.network;
  fill(told.root, "RDMA_RENDEZVOUS_ROOT", is_mesh && !lists_hosts);
  fill(told.hosts, "RDMA_RENDEZVOUS_HOSTS", !told.network && !lists_hosts);
  fill(told.hostfile, "RDMA_RENDEZVOUS_HOSTFILE", !told.network && !lists_hosts);
  fill(told.step, "RDMA_RENDEZVOUS_STEP");
  // Those that `run` set are a launcher's word, and give way to a launcher inside it.
  const bool is_runs =
      environment[kRunVariable] && environment["RDMA_RENDEZVOUS_JOB"].value == "run";
  fill(told.job, "RDMA_RENDEZVOUS_JOB", is_mesh && !is_runs);
  fill(told.rank, "RDMA_RENDEZVOUS_RANK", !has_variables_of_run(environment));
  fill(told.size, "RDMA_RENDEZVOUS_SIZE", !has_variables_of_run(environment) && !told.network);
  return told;
}

Error pairwise_refusal(const std::string& what, const Wording& words) {
  return {RDZV_UNSUPPORTED,
          fmt::format("the pairwise protocol {}. If every rank uses rdma-rendezvous, run the "
                      "network file as a mesh job, with {}",
                      what, words.mesh)};
}

std::string network_job_name(const std::vector<HostPort>& hosts) {
  std::string all;
  for (const HostPort& host : hosts) all += lower(host.text()) + ' ';
  return "network-" + digest(all);
}

std::string choose_socket(const char* given, const Environment& environment) {
  if (given != nullptr && *given != '\0') return given;
  const Given named = variable(without_stale_variables(environment), "RDMA_RENDEZVOUS_SOCKET");
  return named ? named.value : kDefaultSocket;
}

}  // namespace rdzv
