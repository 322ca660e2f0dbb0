#include "client/cli/exec/private_launch.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <utility>

#include "client/cli/exec/present_root.hpp"
#include "client/cli/query.hpp"
#include "client/launch/digest.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

// Below the ports that Linux gives to outgoing connections, and those of Kubernetes's services.
constexpr uint16_t kFirstPrivatePort = 20000;
constexpr uint16_t kPrivatePorts = 10000;
constexpr int kPortsToTry = 4;
constexpr Duration kProbePatience = 3s;
constexpr size_t kMostSpellings = 16;
constexpr Duration kHeadStartOfAName = 1s;
constexpr size_t kShortestSecretForAKey = 32;

bool stays_on_this_host(const JobPlan& plan, const MeshRank& member) {
  if (member.size == 1) return true;
  // A launcher's count is sure. A host list may be wrong, and torchrun's master may call itself
  // localhost.
  if (!plan.launcher.empty() && plan.local_size) return plan.local_size == member.size;
  return member.root.host == "localhost" ||
         (member.root.host.empty() && member.fallback == RootFallback::kLocal);
}

std::string named_key_file(const std::string& given) {
  const std::string named =
      given.empty() ? variable(::getenv, "RDMA_RENDEZVOUS_KEY_FILE").value : given;
  return named.empty() ? named : std::filesystem::absolute(named).string();
}

std::string default_key_file(const std::string& alternative) {
  if (const Given home = variable(::getenv, "HOME")) return home.value + "/.rdma-rendezvous/key";
  throw Error(RDZV_INVALID_ARGUMENT,
              "HOME is not set, so there is no place for your key. Give one that all hosts share, "
              "with --key-file FILE or RDMA_RENDEZVOUS_KEY_FILE" +
                  alternative);
}

// A name beside `path` that no other process has, on any host that shares the folder.
std::string draft_of(const std::string& path) {
  mkdir(std::filesystem::path(path).parent_path().c_str(), 0700);
  std::string draft = fmt::format("{}.{}.{}", path, local_hostname(), getpid());
  unlink(draft.c_str());
  return draft;
}

// Its name, and then the addresses that another host could use.
std::vector<std::string> spellings_of_this_host() {
  std::vector<std::string> spellings{local_hostname()};
  for (const Address& address : interface_addresses()) {
    if (address.is_loopback() || address.is_link_local()) continue;
    if (spellings.size() < kMostSpellings) spellings.push_back(address.host());
  }
  return spellings;
}

// Many hosts may do this at once. A link is atomic on NFS too, so one key wins, and is whole.
void make_key_once(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return;
  const std::string draft = draft_of(path);
  create_key_file(draft, ClusterKey::generate());
  const int cause = link(draft.c_str(), path.c_str()) == 0 ? 0 : errno;
  unlink(draft.c_str());
  if (cause == 0 || cause == EEXIST) return;
  throw Error(RDZV_IO, fmt::format("key file {} cannot be made: {}. Make it once, with "
                                   "\"rdma-rendezvous keygen\"",
                                   printable(path), errno_text(cause)));
}

}  // namespace

PrivateLaunch::PrivateLaunch(const JobPlan& plan, Of tasks, const std::string& key_file,
                             std::string_view secret)
    : tasks_(tasks), timeout_(plan.timeout) {
  const auto* mesh = std::get_if<MeshRank>(&plan.member);
  // The ranks of a pairwise job listen on ports of their own, and their daemons never talk.
  member_ = mesh != nullptr ? *mesh : MeshRank{fmt::format("pairwise {}", getpid()), 0, 1};
  // The ranks of a run have no evidence of their own, so there all of it keeps daemons apart.
  const std::string& scope =
      tasks == Of::kRuns && !plan.scope.empty() ? member_.evidence : plan.scope;
  const bool stays = is_newcomer() ? member_.root.host.empty() || member_.root.host == "localhost"
                                   : stays_on_this_host(plan, member_);
  // With no size, which changes, and which a newcomer does not know.
  id_ = digest(
      fmt::format("{} {} {} {}{}", geteuid(), tasks == Of::kRuns, stays, member_.job, scope));
  if (stays) return;
  key_file_ = named_key_file(key_file);
  if (key_file_.empty() && trim(secret).size() >= kShortestSecretForAKey) secret_ = trim(secret);
  if (key_file_.empty() && (secret_.empty() || member_.root.host.empty())) {
    key_file_ = default_key_file(
        secret_.empty() ? about_secrets() : ". Or name a host of the launch with --root HOST");
  }
  if (member_.root.port != 0) {
    ports_ = {member_.root.port};
    return;
  }
  for (int i = 0; i < kPortsToTry; i++) {
    const uint64_t drawn = std::stoull(digest(fmt::format("{} {}", i, id_)), nullptr, 16);
    ports_.push_back(kFirstPrivatePort + drawn % kPrivatePorts);
  }
}

std::string PrivateLaunch::keeper_id() const {
  return secret_.empty() ? id_ : digest(sha256(fmt::format("keeper {} {}", id_, secret_)));
}

std::string PrivateLaunch::about_missing_tasks() const {
  if (tasks_ == Of::kRuns) {
    return ". Each rank of that job is one run --across, and a host has a daemon only while its "
           "run is there";
  }
  if (tasks_ == Of::kReports)
    return ". Start the same command on every host, with the same key or secret";
  return is_on_one_host() ? ""
                          : ". With --private, a host has a daemon only while a rank runs there";
}

std::string PrivateLaunch::about_secrets() const {
  if (tasks_ != Of::kRuns && tasks_ != Of::kReports) return "";
  return fmt::format(
      ". Or give every run the same RDMA_RENDEZVOUS_SECRET, of {} characters or more",
      kShortestSecretForAKey);
}

// TLS hashes a key before it uses or names it, so keys that differ in a known way are unrelated
// on the wire.
ClusterKey PrivateLaunch::key() const {
  ClusterKey key;
  if (!secret_.empty()) {
    const std::string digits = sha256("rdma-rendezvous key\n" + secret_);
    for (size_t i = 0; i < key.secret.size(); i++) {
      key.secret.at(i) = std::stoul(digits.substr(2 * i, 2), nullptr, 16);
    }
  } else {
    try {
      make_key_once(key_file_);
    } catch (const Error& error) {
      throw Error(error.code, error.message + about_secrets());
    }
    key = load_key_file(key_file_).front();
  }
  for (size_t i = 0; i < id_.size(); i++) key.secret.at(i) ^= id_[i];
  return key;
}

std::string PrivateLaunch::note_path() const { return fmt::format("{}.root-{}", key_file_, id_); }

PrivateLaunch::RootNote::RootNote(const PrivateLaunch& launch) {
  const MeshRank& member = launch.member_;
  if (launch.is_on_one_host() || !member.root.host.empty() || member.rank != 0) return;
  path_ = launch.note_path();
  const std::string draft = draft_of(path_);
  std::ofstream file(draft);
  for (const std::string& spelling : spellings_of_this_host()) file << spelling << '\n';
  file.close();
  if (file && rename(draft.c_str(), path_.c_str()) == 0) return;
  const int cause = errno;
  unlink(draft.c_str());
  throw Error(RDZV_IO, fmt::format("cannot tell the other hosts where rank 0 is, in {}: {}. Name "
                                   "a host of the launch with --root HOST",
                                   printable(path_), errno_text(cause)));
}

PrivateLaunch::RootNote::~RootNote() {
  if (!path_.empty()) unlink(path_.c_str());
}

std::vector<std::string> PrivateLaunch::read_note() const {
  // NFS remembers that a file was absent, until its folder is opened again.
  std::error_code ignored;
  const std::filesystem::directory_iterator fresh(std::filesystem::path(key_file_).parent_path(),
                                                  ignored);
  std::vector<std::string> spellings;
  std::ifstream note(note_path());
  for (std::string word; spellings.size() < kMostSpellings && note >> word;) {
    if (is_valid_host(word)) spellings.push_back(word);
  }
  return spellings;
}

// Only this launch's daemons answer, so any spelling that leads to one is right, unless it leads to
// this host's own, as a container bridge's address does. An address that leads nowhere slows each
// look, so the name comes first.
std::vector<std::string> PrivateLaunch::spellings_of_root(Absence& absence) const {
  if (!member_.root.host.empty()) return {member_.root.host};
  if (std::vector<std::string> note = read_note(); !note.empty() && note != absence.note) {
    absence.note = std::move(note);
    absence.noted = monotonic_now();
  }
  std::vector<std::string> spellings = absence.note;
  if (spellings.empty()) return spellings;
  if (monotonic_now() - absence.noted < kHeadStartOfAName) spellings.resize(1);
  const std::vector<std::string> own = spellings_of_this_host();
  if (own == absence.note) return spellings;
  std::erase_if(spellings,
                [&](const std::string& each) { return std::ranges::count(own, each) > 0; });
  return spellings;
}

RankSet PrivateLaunch::ranks_on(const std::string& host) const {
  if (member_.root.host.empty()) return std::vector<Rank>{0};
  const auto& [hosts, host_of] = member_.placement;
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < host_of.size(); rank++) {
    if (hosts[host_of[rank]].host == host) ranks.push_back(rank);
  }
  return ranks;
}

std::optional<HostPort> PrivateLaunch::find_present_root(const std::string& socket,
                                                         Absence& absence) const {
  std::vector<HostPort> places;
  for (const uint16_t port : ports_) {
    places.push_back({member_.root.host, port});
    for (const HostPort& host : member_.placement.hosts) {
      if (host.host != member_.root.host) places.push_back({host.host, port});
    }
  }
  const Sighting sighting = ask_for_root(socket, member_.job, places);
  if (sighting.root) return sighting.root;
  const std::string advice =
      is_on_one_host()
          ? "If it spans hosts, name them with --hosts"
          : "Name its hosts with --hosts, and use the same key in " + printable(key_file_);
  absence.error = {RDZV_TIMEOUT,
                   fmt::format("found no running launch {} within {}: {}. {}", quote(member_.job),
                               format_duration(timeout_), sighting.problem, advice)};
  return std::nullopt;
}

std::optional<HostPort> PrivateLaunch::find_root(const std::string& socket,
                                                 Absence& absence) const {
  if (is_newcomer()) return find_present_root(socket, absence);
  if (is_on_one_host()) return HostPort{"localhost"};
  const std::vector<std::string> spellings = spellings_of_root(absence);
  const std::string host = spellings.empty() ? "" : spellings[0];
  const auto absent = [&](const std::string& cause) {
    const RankSet ranks = ranks_on(host);
    absence.error = {RDZV_TIMEOUT,
                     fmt::format("job {} timed out after {}: {}", quote(tasks_job()),
                                 format_duration(timeout_), cause),
                     ranks};
    return std::nullopt;
  };
  if (host.empty()) {
    return absent(fmt::format(
        "rank 0 never said where it is. Either it did not start, or the hosts do not share the "
        "folder of {}; then copy that key to each, and name a host of the launch with --root HOST",
        printable(key_file_)));
  }
  local::Probe probe{.timeout_ms = static_cast<uint64_t>(to_ms(kProbePatience))};
  for (const std::string& spelling : spellings) {
    for (const uint16_t port : ports_) probe.hosts.push_back({spelling, port});
  }
  const auto found = Query(socket, probe, 10 * kProbePatience).next<local::ProbeReply>().hosts;
  for (size_t i = 0; i < found.size(); i++) {
    // A name may also lead here, if this host's resolver takes it for its own.
    const bool is_another = !absence.note.empty() && found[i].name != absence.note[0];
    if (found[i].answers && !is_another) return probe.hosts.at(i);
  }
  // The advice after the first sentence is for the admin of a service.
  const std::string problem = found.at(0).answers
                                  ? fmt::format("here that name leads to {}", found[0].name)
                                  : found[0].problem.substr(0, found[0].problem.find(". "));
  if (problem != absence.latest) absence.earlier = std::exchange(absence.latest, problem);
  const RankSet ranks = ranks_on(host);
  return absent(fmt::format(
      "the root, {}{}, has no private daemon of this launch: {}{}. A task of the launch must run "
      "there, with the same {}",
      host, ranks.empty() ? "" : fmt::format(" (with {})", ranks.text()), problem,
      absence.earlier.empty() ? "" : "; before that, " + absence.earlier,
      secret_.empty() ? "key in " + printable(key_file_) + about_secrets() : "secret"));
}

}  // namespace rdzv::cli
