#include "client/launch/job_plan.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "client/launch/digest.hpp"
#include "client/launch/hosts.hpp"
#include "client/launch/own_variables.hpp"
#include "client/launch/secret.hpp"
#include "client/launch/torch.hpp"
#include "client/launch/wording.hpp"
#include "common/parse_error.hpp"
#include "common/text.hpp"
#include "proto/network_file.hpp"

namespace rdzv {
namespace {

// What the user said about a job in one way: by options, or by variables.
struct Layer {
  Given rank, size, job, root, hosts, hostfile, network, step;
};

Layer from_options(const rdzv_options& options) {
  const Wording words(options.caller);
  const auto text = [&](const char* value, const char* name) {
    return Given{value == nullptr ? "" : value, words.option(name)};
  };
  const auto number = [&](int64_t value, int64_t unset, const char* name) {
    return Given{value == unset ? "" : std::to_string(value), words.option(name)};
  };
  return {number(options.rank, -1, "rank"), number(options.size, 0, "size"),
          text(options.job, "job"),         text(options.root, "root"),
          text(options.hosts, "hosts"),     text(options.hostfile, "hostfile"),
          text(options.network, "network"), text(options.step, "step")};
}

// Those that `run` set are a launcher's word, and give way to a launcher inside it.
Layer from_variables(const Environment& environment) {
  const auto read = [&](const char* name) { return variable(environment, name); };
  Layer all{read("RDMA_RENDEZVOUS_RANK"),    read("RDMA_RENDEZVOUS_SIZE"),
            read("RDMA_RENDEZVOUS_JOB"),     read("RDMA_RENDEZVOUS_ROOT"),
            read("RDMA_RENDEZVOUS_HOSTS"),   read("RDMA_RENDEZVOUS_HOSTFILE"),
            read("RDMA_RENDEZVOUS_NETWORK"), read("RDMA_RENDEZVOUS_STEP")};
  if (has_variables_of_run(environment)) all.rank = all.size = {};
  if (read(kRunVariable) && all.job.value == "run") all.job = {};
  return all;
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

Error invalid(std::string message) { return {RDZV_INVALID_ARGUMENT, std::move(message)}; }

auto parse_given(const Given& given, auto parse, rdzv_code code = RDZV_INVALID_ARGUMENT) {
  try {
    return parse(given.value);
  } catch (const ParseError& error) {
    throw Error(code, fmt::format("{}: {}", given.source, error.what()));
  }
}

uint64_t parse_count(std::string_view text) { return parse_number(text); }

uint32_t parse_size(const Given& given) {
  const uint64_t size = parse_given(given, parse_count);
  if (size == 0) throw invalid(fmt::format("{}: a job has at least one rank", given.source));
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
  if (milliseconds < 0) throw invalid(fmt::format("{} cannot be negative", option));
  return milliseconds == 0 ? unset : from_ms(milliseconds);
}

// From a placement that is certain.
void count_neighbours(JobPlan& plan, const std::vector<uint32_t>& host_of, Rank rank) {
  if (rank >= host_of.size()) return;
  const auto own = host_of.begin() + rank;
  if (!plan.local_rank) plan.local_rank = std::count(host_of.begin(), own, *own);
  if (!plan.local_size) plan.local_size = std::count(host_of.begin(), host_of.end(), *own);
}

// The file's ports are those of pairwise ranks, not of daemons.
Placement place_network(const std::vector<HostPort>& hosts) {
  std::vector<HostSlots> entries;
  entries.reserve(hosts.size());
  for (const HostPort& host : hosts) entries.push_back({{host.host}});
  return place_in_order(entries, hosts.size());
}

class Planner {
 public:
  Planner(const rdzv_options& options, const Environment& environment,
          const ProcessTable& processes)
      : options_(options),
        environment_(environment),
        words_(options.caller),
        flags_(from_options(options)),
        variables_(from_variables(environment)),
        told_(told_by(options, environment)),
        launch_(identify_launch(environment, processes, told_)),
        rank_(first_given({told_.rank, launch_.rank})) {}

  JobPlan plan() {
    if ((options_.flags & ~uint64_t{RDZV_NETWORK_AS_MESH | RDZV_REPLACE}) != 0) {
      throw Error(RDZV_UNSUPPORTED, "the options have a flag that this release does not know");
    }
    plan_.socket = choose_socket(options_.socket, environment_);
    plan_.timeout = timeout();
    plan_.step = step().value;
    plan_.digest = secret_digest(options_.secret, environment_);
    const bool as_mesh = (options_.flags & RDZV_NETWORK_AS_MESH) != 0;
    const Given mesh_flag = first_given({flags_.job, flags_.root, flags_.hosts, flags_.hostfile});
    const Given network =
        mesh_flag && !as_mesh ? flags_.network : first_given({flags_.network, variables_.network});
    if (!network) {
      if (as_mesh) {
        throw invalid(fmt::format("{} needs a network file; add {}", words_.mesh(),
                                  words_.option("network", "FILE")));
      }
      plan_.member = mesh_rank();
    } else if (mesh_flag && !as_mesh) {
      throw invalid(
          fmt::format("{} is for a mesh job, but {} gives a pairwise one; remove one of "
                      "them, or add {}",
                      mesh_flag.source, network.source, words_.mesh()));
    } else {
      add_network(network, as_mesh);
    }
    return std::move(plan_);
  }

 private:
  Duration timeout() const {
    const Given given = variable(environment_, "RDMA_RENDEZVOUS_TIMEOUT");
    if (options_.timeout_ms == 0 && given) return parse_given(given, parse_duration);
    return from_option(options_.timeout_ms, kDefaultTimeout, words_.option("timeout"));
  }

  Given step() const { return first_given({flags_.step, variables_.step}); }

  // Names everything that is lacking at once, so that one more try is enough.
  void require(bool size, bool job) const {
    std::vector<std::string> words;
    std::vector<std::string> options;
    std::vector<std::string> variables;
    const auto lack = [&](const char* word, const char* option, const char* name,
                          const char* value) {
      words.emplace_back(word);
      options.push_back(words_.option(option, value));
      variables.push_back(
          fmt::format("{}RDMA_RENDEZVOUS_{}={}", launch_.setter.option, name, value));
    };
    if (!job) lack("unique job name", "job", "JOB", "NAME");
    if (!rank_) lack("rank", "rank", "RANK", "R");
    if (!size) lack("size", "size", "SIZE", "N");
    if (words.empty()) return;
    const std::string last = words.back();
    words.pop_back();
    const std::string lacking =
        words.empty() ? last : fmt::format("{} or {}", fmt::join(words, ", "), last);
    const bool flags = words_.is_command_line();
    const std::string remedy =
        fmt::format("use: {} {} ({} {})", launch_.setter.command, fmt::join(variables, " "),
                    flags ? "the rdma-rendezvous command also takes" : "the program can also give",
                    fmt::join(options, flags ? " " : ", "));
    if (!launch_.doubt.empty()) {
      throw invalid(fmt::format("there is no certain {}: {}. {} {}", lacking, launch_.doubt,
                                rank_ && size ? "For a name that only this job's ranks have,"
                                              : "Unset what is left over from another launch, or",
                                remedy));
    }
    if (launch_.kind != Launcher::kNone) {
      throw invalid(fmt::format("{} (found by {}) gives no {}; {}", launch_.launcher, found_by(),
                                lacking, remedy));
    }
    if (variable(environment_, "SLURM_JOB_ID")) {
      throw invalid(
          fmt::format("there is no {}: this is a Slurm allocation but not a step in it. "
                      "Start the program with srun, or {}",
                      lacking, remedy));
    }
    throw invalid(
        fmt::format("there is no {}, and no launcher was found. Start the program with "
                    "srun, mpirun, torchrun or \"rdma-rendezvous run -n N --\", or {}",
                    lacking, remedy));
  }

  std::string found_by() const {
    const bool script = launch_.kind == Launcher::kScript;
    return script ? fmt::format("WORLD_SIZE={}", printable(launch_.size.value))
                  : launch_.rank.source;
  }

  void add_network(const Given& path, bool as_mesh) {
    NetworkFile network = load_network_file(path.value);
    const uint32_t size = network.hosts.size();
    const std::string file = printable(path.value);
    if (flags_.size && parse_size(flags_.size) != size) {
      throw invalid(fmt::format("{} is {}, but {} has {} ranks", flags_.size.source,
                                flags_.size.value, file, size));
    }
    // Ranks that are numbered by hand may come from several launches, so the file names their job.
    const Given job = first_given({told_.job, told_.rank ? Given{} : launch_.job});
    require(true, !as_mesh || job || told_.rank || !rank_);
    const Rank rank = parse_rank(rank_, size, file);
    plan_.device = network.devices[rank];
    const Placement placement = place_network(network.hosts);
    add_local_rank(rank, size, placement);
    if (as_mesh) {
      if (const Given other = first_given({flags_.hosts, flags_.hostfile})) {
        throw invalid(
            fmt::format("{} and a network file exclude each other; give one", other.source));
      }
      const Given given = first_given({flags_.root, flags_.network ? Given{} : variables_.root});
      MeshRank member{job ? job.value : network_job_name(network.hosts), rank, size};
      member.root = choose_root(given ? given : Given{placement.hosts[0].host, file}, size);
      member.placement = placement;
      add_identity(member, job, true);
      plan_.member = std::move(member);
      return;
    }
    if (step()) throw pairwise_has_no_steps(step().source, words_);
    if (!plan_.digest.empty()) {
      throw Error(RDZV_UNSUPPORTED,
                  fmt::format("the pairwise protocol cannot keep a job's secret. If every rank "
                              "uses rdma-rendezvous, run the network file as a mesh job, with {}",
                              words_.mesh()));
    }
    // A rank dials only the ranks above it.
    for (Rank other = rank + 1; other < size; other++) {
      read_host({network.hosts[other].host, fmt::format("{}, rank {}", file, other)});
    }
    plan_.network_placement = placement;
    if (!network.warning.empty()) plan_.warnings.push_back(network.warning);
    const Duration delay =
        from_option(options_.retry_delay_ms, kDefaultRetryDelay, words_.option("retry_delay"));
    plan_.member = PairwiseRank{path.value, rank, std::move(network.hosts),
                                static_cast<uint64_t>(to_ms(delay))};
  }

  MeshRank mesh_rank() {
    const Given size = first_given({told_.size, launch_.size});
    const Given job = first_given({told_.job, launch_.job});
    const Layer& listed = flags_.hosts || flags_.hostfile ? flags_ : variables_;
    const std::vector<HostSlots> hosts = read_hosts(listed.hosts, listed.hostfile, &plan_.warnings);
    require(static_cast<bool>(size), static_cast<bool>(job));

    MeshRank member{.job = job.value, .size = parse_size(size)};
    member.rank = parse_rank(rank_, member.size, size.source);
    Given root = first_given({flags_.root, &listed == &flags_ ? Given{} : variables_.root});
    if (!root && !hosts.empty()) {
      // Ranks on other hosts would take a first "localhost" for their own.
      const bool stays = launch_.on_one_host || member.size <= hosts[0].slots;
      root = {(stays ? hosts[0].host : place_in_order(hosts, 0).hosts[0]).text(),
              listed.hosts ? listed.hosts.source : printable(listed.hostfile.value)};
    }
    if (root) {
      member.root = choose_root(root, member.size);
    } else if (launch_.root) {
      member.root = choose_root(launch_.root, member.size);
    } else {
      member.fallback = fallback(member.size);
    }
    add_identity(member, job, static_cast<bool>(root));
    member.placement = placement(hosts, member);
    add_local_rank(member.rank, member.size, member.placement);
    return member;
  }

  // The root's own host may call it localhost, and so may a job on one host.
  HostPort choose_root(const Given& given, uint32_t size) {
    HostPort root = read_host(given);
    if (!names_itself(root.host) || size == 1 || launch_.kind == Launcher::kRun) return root;
    const bool is_launched = is_launchers_job(size) && is_named_afresh(launch_);
    if (is_launched && launch_.root) return {read_host(launch_.root).host, root.port};
    const std::string why = fmt::format(
        "{} is {}, which every host takes for itself, so ranks on other hosts need the root's name",
        given.source, printable(root.host));
    if (is_launched && launch_.local_rank.number() == 0U && launch_.rank.number() > 0U)
      throw invalid(why);
    if (!launch_.on_one_host) plan_.advice = ". " + why;
    return root;
  }

  // What tells this call from others of its name. A name of the user's needs no evidence.
  void add_identity(MeshRank& member, const Given& job, bool root_is_given) {
    if (words_.is_command_line()) {
      std::istringstream count(variable(environment_, kCommandVariable).value);
      count >> member.command.number >> member.command.after_failure >> member.command.gave_up;
    }
    if (!is_named_for(job, launch_)) return;
    Clues clues = launch_.evidence;
    if (launch_.master) clues.merge(master_clues(launch_, root_is_given ? member.root.host : ""));
    if (!is_named_afresh(launch_) || launch_.kind == Launcher::kFlux)
      plan_.scope = evidence_of(clues);
    clues.insert(launch_.partial_evidence.begin(), launch_.partial_evidence.end());
    member.evidence = evidence_of(std::move(clues));
  }

  void add_local_rank(Rank rank, uint32_t size, const Placement& placement) {
    if (launch_.rank.number() == rank && is_launchers_job(size)) {
      plan_.launcher = launch_.launcher;
      plan_.local_rank = launch_.on_one_host ? rank : launch_.local_rank.number();
      plan_.local_size = launch_.on_one_host ? size : launch_.local_size.number();
    }
    count_neighbours(plan_, size == 1 ? std::vector<uint32_t>{0} : placement.host_of, rank);
  }

  // Whether the job is the launcher's tasks, and not some other set of processes.
  bool is_launchers_job(uint32_t size) const {
    if (launch_.kind == Launcher::kNone) return false;
    return launch_.size ? launch_.size.number() == size : !told_.rank;
  }

  RootFallback fallback(uint32_t size) const {
    if (!is_launchers_job(size)) return RootFallback::kDefaultOrLocal;
    return launch_.on_one_host || size == 1 ? RootFallback::kLocal : RootFallback::kDefaultOnly;
  }

  Placement placement(const std::vector<HostSlots>& hosts, const MeshRank& member) const {
    const bool launchers_ranks = is_launchers_job(member.size) && !told_.rank;
    if (launchers_ranks && (hosts.empty() || !launch_.placement.host_of.empty())) {
      return launch_.placement;
    }
    Placement expected = place_in_order(hosts, member.size);
    if (belongs_elsewhere(expected, member.rank) ||
        (launchers_ranks && launcher_contradicts(expected, member.rank))) {
      expected.host_of.clear();
    }
    return expected;
  }

  bool launcher_contradicts(const Placement& expected, Rank rank) const {
    const std::vector<uint32_t>& host_of = expected.host_of;
    if (host_of.empty() || expected.hosts.size() == 1) return false;
    const auto neighbours = std::count(host_of.begin(), host_of.end(), host_of[rank]);
    // Open MPI adds up the lines of a host that repeats in a host file.
    return launch_.on_one_host || launch_.remaps ||
           (launch_.kind == Launcher::kOpenMpi && !std::ranges::is_sorted(host_of)) ||
           (launch_.local_size && launch_.local_size.value != std::to_string(neighbours));
  }

  const rdzv_options& options_;
  const Environment& environment_;
  const Wording words_;
  const Layer flags_;
  const Layer variables_;
  const Told told_;
  const Launch launch_;  // all empty if there is no launcher
  const Given rank_;
  JobPlan plan_;
};

}  // namespace

Rank JobPlan::rank() const {
  return std::visit([](const auto& either) { return either.rank; }, member);
}

uint32_t JobPlan::size() const {
  const auto* mesh = std::get_if<MeshRank>(&member);
  return mesh != nullptr ? mesh->size : std::get<PairwiseRank>(member).hosts.size();
}

JobPlan plan_job(const rdzv_options& options, const Environment& environment,
                 const ProcessTable& processes) {
  const Environment current = without_stale_variables(environment);
  return Planner(options, current, processes).plan();
}

MeshRank root_of_launch(const Environment& environment) {
  const Launch launch = identify_launch(without_stale_variables(environment), read_process, {});
  if (launch.root) return {.root = read_host(launch.root)};
  if (launch.kind == Launcher::kNone) return {};
  return {.fallback = launch.on_one_host ? RootFallback::kLocal : RootFallback::kDefaultOnly};
}

Told told_by(const rdzv_options& options, const Environment& environment) {
  const Layer flags = from_options(options);
  const Layer variables = from_variables(environment);
  return {first_given({flags.rank, variables.rank}), first_given({flags.size, variables.size}),
          first_given({flags.job, variables.job})};
}

Error pairwise_has_no_steps(const std::string& source, const Wording& words) {
  return {RDZV_UNSUPPORTED,
          fmt::format("{}: the pairwise protocol cannot carry a step's label. If every rank uses "
                      "rdma-rendezvous, run the network file as a mesh job, with {}",
                      source, words.mesh())};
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
