// `report`: tests RDMA between hosts that have no service, and writes one file about it.
//
// Each test is another command of this tool, whose ranks are children, so a crash or a hang in a
// driver is only one more result. The hosts exchange their ranks' output after each. The first host
// keeps the file up to date, and if they lose each other, every host writes what it has.
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <numeric>

#include "client/cli/exec/encoded.hpp"
#include "client/cli/exec/private_daemon.hpp"
#include "client/cli/job_options.hpp"
#include "client/cli/output.hpp"
#include "client/cli/own_daemon.hpp"
#include "client/cli/replace_file.hpp"
#include "client/cli/report/host_facts.hpp"
#include "client/launch/digest.hpp"
#include "client/launch/hosts.hpp"
#include "client/verbs/gpus.hpp"
#include "common/text.hpp"
#include "common/text_file.hpp"

namespace rdzv::cli {
namespace {

constexpr Duration kLongestTest = 10min;
constexpr size_t kLongestOutput = 1 << 20;
constexpr size_t kKeyIdDigits = 16;
constexpr const char* kDoctor = "doctor --ignore daemon,drain,host,key,port,restart";

// What one host says about one test.
struct Part {
  bool passed = true;
  std::string text;

  static void fields(auto& self, auto& visit) { visit(self.passed, self.text); }
};

// The ranks of one test on this host.
class Ranks {
 public:
  Ranks() = default;
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() {
    for (const Process& each : processes_) {
      if (!each.status) kill(each.pid, SIGKILL);
    }
  }

  void start(Rank rank, Child child) {
    Fd output(memfd_create("output", MFD_CLOEXEC));
    if (!output) throw Error(RDZV_IO, "cannot keep a rank's output: " + errno_text(errno));
    child.output = {output.get(), output.get()};
    processes_.push_back({rank, spawn(child), std::move(output)});
  }

  void await(Waiter& waiter) {
    const Fd timer = start_timer(kLongestTest);
    std::vector<pollfd> watched{{timer.get(), POLLIN}};
    while (reap() && watched[0].revents == 0) waiter.wait(watched);
  }

  // Ranks that said the same share a paragraph.
  Part outcome() const {
    Part part;
    std::map<std::string, std::vector<Rank>> sharing;
    for (const Process& each : processes_) {
      std::string output;
      lseek(each.output.get(), 0, SEEK_SET);
      read_more(each.output.get(), kLongestOutput, output);
      const std::string end = each.status ? describe_end(*each.status) : "did not end";
      sharing[fmt::format("{}\n{}", end, output)].push_back(each.rank);
      part.passed = part.passed && each.status == 0;
    }
    std::map<std::vector<Rank>, std::string> in_order;
    for (const auto& [text, ranks] : sharing) in_order[ranks] = text;
    for (const auto& [ranks, text] : in_order) {
      part.text += fmt::format("-- {} on {} {}", RankSet(ranks).text(), local_hostname(), text);
    }
    return part;
  }

 private:
  struct Process {
    Rank rank;
    pid_t pid;
    Fd output;
    std::optional<int> status{};
  };

  // Whether any is left.
  bool reap() {
    for (Process& each : processes_) {
      if (int status = 0; !each.status && waitpid(each.pid, &status, WNOHANG) > 0) {
        each.status = status;
      }
    }
    return std::ranges::any_of(processes_, [](const Process& each) { return !each.status; });
  }

  std::vector<Process> processes_;
};

Child own_command(std::string_view words) {
  Child child{.command = {own_program()}};
  for (const std::string_view word : split(words, ' ')) child.command.emplace_back(word);
  return child;
}

// A daemon names a key by a hash of it, against which a guess at the secret could be tested.
std::string without_key_ids(std::string_view message) {
  std::vector<std::string_view> words = split(message, ' ');
  for (size_t i = 1; i < words.size(); i++) {
    const size_t digits = std::min(words[i].find_first_not_of("0123456789abcdef"), words[i].size());
    if (words[i - 1] == "key" && digits == kKeyIdDigits) words[i] = "(hidden)";
  }
  return fmt::format("{}", fmt::join(words, " "));
}

// The last line in which a rank says what went wrong: an error of the tool, or a finding of doctor.
std::string_view last_complaint(std::string_view output) {
  std::string_view complaint;
  for (const std::string_view line : split(output, '\n')) {
    for (const std::string_view start : {"rdma-rendezvous: ", "failed "}) {
      if (line.starts_with(start)) complaint = trim(line.substr(start.size()));
    }
  }
  return complaint;
}

class Reporter final : public Waiter {
 public:
  Reporter(rdma_rendezvous::Options options, JobPlan plan)
      : options_(std::move(options)), plan_(std::move(plan)) {}

  int run() {
    try {
      run_tests();
      plan_.rank() == 0 ? announce() : say("the report is on " + daemon_.tasks()->hosts().at(0));
      daemon_.await_other_tasks();
      return passed_ ? 0 : 1;
    } catch (const Error& error) {
      return give_up(error.message, exit_status(error.code));
    } catch (const rdma_rendezvous::Error& error) {
      return give_up(error.what(), error.exit_status());
    } catch (const Interrupted& interruption) {
      return give_up(fmt::format("got signal {}", interruption.signal), 128 + interruption.signal);
    }
  }

 private:
  // A driver can take its host down, and then the others must not wait for its results.
  void wait(std::vector<pollfd>& watched) override {
    rdma_rendezvous::Job* hosts = daemon_.tasks();
    watched.push_back({hosts != nullptr ? hosts->loss_fd() : -1, POLLIN});
    task_.wait(watched);
    watched.pop_back();
    const auto lost = hosts != nullptr ? hosts->wait_for_loss(0ms) : std::vector<rdzv_loss>();
    if (lost.empty()) return;
    throw Error(RDZV_PEER_FAILED, fmt::format("the report on {} has ended, or is out of reach",
                                              printable(hosts->hosts().at(lost[0].rank))));
  }

  void run_tests() {
    begin(kDoctor);
    facts_ = fmt::format("-- {}\n{}", local_hostname(), host_facts());
    ranks_->start(plan_.rank(), own_command(kDoctor));
    ranks_->await(*this);
    save();

    const std::string secret = variable(::getenv, kSecretVariable).value;
    daemon_.open(PrivateLaunch(plan_, PrivateLaunch::Of::kReports, "", secret), options_);
    facts_ = fmt::format("{}", fmt::join(tell_all(facts_), ""));
    conclude();

    // As in a job, a rank for each GPU. Two show whether a host's ranks reach each other.
    const auto own = static_cast<uint32_t>(
        std::max<size_t>(verbs::visible_gpus(verbs::host_gpus(), ::getenv).size(), 2));
    const std::vector<uint32_t> counts = tell_all(own);
    const Rank first = std::accumulate(counts.begin(), counts.begin() + plan_.rank(), 0U);
    const uint32_t size = std::accumulate(counts.begin(), counts.end(), 0U);
    for (const char* test :
         {"check --connect-all", "check", "check --all-devices --bandwidth --quick"}) {
      begin(test);
      for (Rank rank = first; rank < first + own; rank++) ranks_->start(rank, as_rank(rank, size));
      ranks_->await(*this);
      conclude();
    }
  }

  Child as_rank(Rank rank, uint32_t size) const {
    Child child = own_command(test_);
    child.unset = {"RDMA_RENDEZVOUS_HOSTS", "RDMA_RENDEZVOUS_HOSTFILE", "RDMA_RENDEZVOUS_NETWORK"};
    child.set = {{"RDMA_RENDEZVOUS_SOCKET", options_.socket},
                 {"RDMA_RENDEZVOUS_ROOT", options_.root},
                 {"RDMA_RENDEZVOUS_JOB", fmt::format("test{}", verdicts_.size())},
                 {"RDMA_RENDEZVOUS_RANK", std::to_string(rank)},
                 {"RDMA_RENDEZVOUS_SIZE", std::to_string(size)},
                 {"RDMA_RENDEZVOUS_TIMEOUT", fmt::format("{}ms", to_ms(plan_.timeout))}};
    return child;
  }

  template <class T>
  std::vector<T> tell_all(const T& own) {
    rdma_rendezvous::Job* hosts = daemon_.tasks();
    if (hosts == nullptr) return {own};
    hosts->set_timeout(std::chrono::ceil<std::chrono::milliseconds>(kLongestTest + plan_.timeout));
    hosts->start_exchange(encoded(own));
    return decoded_parts<T>(finish(*hosts));
  }

  void begin(const char* test) {
    test_ = test;
    ranks_.emplace();
    show_progress("running " + test_);
  }

  void record(const std::vector<Part>& parts) {
    ranks_.reset();
    results_ += fmt::format("\n== rdma-rendezvous {}\n", test_);
    for (const Part& part : parts) results_ += part.text;
    const auto failed = std::ranges::find(parts, false, &Part::passed);
    verdicts_.push_back(fmt::format("{:<8}{}", failed == parts.end() ? "ok" : "FAILED", test_));
    if (failed == parts.end()) return;
    passed_ = false;
    const std::string_view why = last_complaint(failed->text);
    if (!why.empty()) verdicts_.back() += fmt::format("\n{:10}{}", "", printable(why));
  }

  void conclude() {
    record(tell_all(ranks_->outcome()));
    save();
  }

  int give_up(const std::string& why, int status) {
    if (ranks_) record({ranks_->outcome()});
    verdicts_.push_back(fmt::format("STOPPED on {}: {}", local_hostname(), without_key_ids(why)));
    announce();
    return status;
  }

  void write(const char* ending) const {
    replace_file(path_, fmt::format("== Summary\n{}\n{}\n== Hosts\n{}{}",
                                    fmt::join(verdicts_, "\n"), ending, facts_, results_));
  }

  void save() const {
    if (plan_.rank() == 0) write("UNFINISHED\n");
  }

  void announce() const {
    write("");  // first, since the terminal may have gone
    print(fmt::format("{}\nWrote {}\n", fmt::join(verdicts_, "\n"), path_));
    flush_output();
  }

  rdma_rendezvous::Options options_;
  const JobPlan plan_;
  const std::string path_ = fmt::format("rdma-report-{}.txt", local_hostname());
  Task task_;
  PrivateDaemon daemon_{task_};
  std::string test_;
  std::optional<Ranks> ranks_;  // of that test, until it is recorded
  std::vector<std::string> verdicts_;
  std::string facts_;
  std::string results_;
  bool passed_ = true;
};

// A host's rank is its place in the list, so that all can run the very same command.
void take_place_in_list(rdma_rendezvous::Options& options) {
  const auto hosts = place_in_order(read_hosts({options.hosts, "--hosts"}, {}), 0).hosts;
  const auto here = std::ranges::find_if(hosts, [](const HostPort& host) {
    const auto address = Address::from_literal(host.host);
    return address ? std::ranges::count(interface_addresses(), *address) > 0
                   : short_name(host.host) == short_name(local_hostname());
  });
  if (here == hosts.end()) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("--hosts does not list this host. Give its name, {}, or its address",
                            local_hostname()));
  }
  options.job = "report";
  options.rank = here - hosts.begin();
  options.size = hosts.size();
}

int report(const JobOptions& arguments) {
  forget_the_outer_daemon();
  rdma_rendezvous::Options options = library_options(arguments);
  if (!options.hosts.empty()) take_place_in_list(options);
  refuse_if(options.hosts.empty() && !told_by(options.to_c(), ::getenv).rank &&
                find_launches(::getenv).empty(),
            "name the hosts, as in --hosts node1,node2, or start one report on each with srun");
  JobPlan plan = plan_job(options.to_c(), ::getenv);
  refuse_if(!std::holds_alternative<MeshRank>(plan.member),
            "report takes no network file; unset RDMA_RENDEZVOUS_NETWORK");
  return Reporter(std::move(options), std::move(plan)).run();
}

void declare_report(Parser& parser, JobOptions& arguments) {
  parser.describe("Test RDMA between hosts, with no service, and write one file to send us",
                  "  rdma-rendezvous report --hosts node1,node2\n"
                  "  srun -N 2 --exclusive rdma-rendezvous report");
  parser.text({"--hosts", "LIST", "The hosts, each of which runs this command (or the launcher's)"},
              arguments.job.hosts);
  parser.duration({"--timeout", "DURATION", "How long to wait for the others (default: 60s)"},
                  arguments.job.timeout);
}

const Registration kReport("report", declare_report, report);

}  // namespace
}  // namespace rdzv::cli
