#include "client/cli/exec/private_daemon.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <climits>

#include "client/cli/exec/encoded.hpp"
#include "client/cli/output.hpp"
#include "client/link/daemon_link.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

// A keeper that is just ending closes without a word, and the task then starts the next.
constexpr int kMostKeepers = 3;
constexpr Duration kPauseBetweenLooks = 250ms;

Fd packet_socket(int flags) {
  Fd made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0));
  if (!made) throw Error(RDZV_IO, "cannot make a socket: " + errno_text(errno));
  return made;
}

pid_t fork_keeper(const PrivateLaunch& launch, Fd listener) {
  const pid_t keeper = fork();
  if (keeper < 0) throw Error(RDZV_IO, "cannot start a process: " + errno_text(errno));
  if (keeper == 0) keep_daemon(launch, std::move(listener));
  return keeper;
}

// The name is in Linux's abstract namespace: one task on the host wins it, and it is no file that
// could stay behind.
Fd connect_to_keeper(const PrivateLaunch& launch, pid_t& forked) {
  const std::string name = "rdma-rendezvous-" + launch.keeper_id();
  sockaddr_un place{.sun_family = AF_UNIX};
  const socklen_t size =
      offsetof(sockaddr_un, sun_path) + 1 + name.copy(place.sun_path + 1, name.size());
  const auto* address = reinterpret_cast<const sockaddr*>(&place);
  const Time deadline = monotonic_now() + launch.timeout();
  do {
    Fd listener = packet_socket(SOCK_NONBLOCK);
    const bool won =
        bind(listener.get(), address, size) == 0 && listen(listener.get(), INT_MAX) == 0;
    Fd connection = packet_socket(SOCK_NONBLOCK);
    if (connect(connection.get(), address, size) == 0) {
      if (won) forked = fork_keeper(launch, std::move(listener));
      if (is_same_user(connection.get())) return connection;
      break;
    }
    poll_until(nullptr, 0, monotonic_now() + 1ms);  // the winner is not listening yet
  } while (monotonic_now() < deadline);
  // The socket's name may be a hash of the secret, and messages get into reports.
  throw Error(RDZV_DENIED, fmt::format("another user or program on {} holds the socket where "
                                       "this launch's tasks meet. Give the job another name",
                                       local_hostname()));
}

}  // namespace

PrivateDaemon::~PrivateDaemon() {
  tasks_.reset();
  if (!keeper_) return;
  send(keeper_.get(), &linger_, sizeof linger_, MSG_NOSIGNAL);
  try {
    await_keeper();
  } catch (...) {
    // Interrupted. The keeper then cleans up at once.
    shutdown(keeper_.get(), SHUT_WR);
    pollfd closed{keeper_.get(), POLLRDHUP};
    poll(&closed, 1, static_cast<int>(to_ms(10s)));
  }
}

void PrivateDaemon::await_keeper() {
  std::vector<pollfd> closed{{keeper_.get(), POLLRDHUP}};
  while (closed[0].revents == 0) waiter_.wait(closed);
}

std::optional<DaemonInfo> PrivateDaemon::meet_keeper(const PrivateLaunch& launch) {
  keeper_ = connect_to_keeper(launch, keeper_process_);
  std::vector<pollfd> watched{{keeper_.get(), POLLIN}};
  while (watched[0].revents == 0) waiter_.wait(watched);
  const ssize_t size = recv(keeper_.get(), nullptr, 0, MSG_PEEK | MSG_TRUNC);
  if (size <= 0) return std::nullopt;
  std::string bytes(size, '\0');
  recv(keeper_.get(), bytes.data(), bytes.size(), 0);
  return decoded<DaemonInfo>(std::move(bytes));
}

HostPort PrivateDaemon::await_root(const PrivateLaunch& launch, const std::string& socket) {
  const Time deadline = monotonic_now() + launch.timeout();
  for (PrivateLaunch::Absence absence;;) {
    if (const std::optional<HostPort> root = launch.find_root(socket, absence)) return *root;
    if (monotonic_now() >= deadline) throw Error(absence.error);
    const Fd timer = start_timer(kPauseBetweenLooks);
    std::vector<pollfd> watched{{timer.get(), POLLIN}};
    waiter_.wait(watched);
  }
}

void PrivateDaemon::open(const PrivateLaunch& launch, rdma_rendezvous::Options& options) {
  const auto lost = [] {
    return Error(RDZV_NO_DAEMON, fmt::format("the private daemon on {} ended while the launch was "
                                             "starting",
                                             local_hostname()));
  };
  const PrivateLaunch::RootNote note(launch);
  std::optional<DaemonInfo> daemon_info;
  for (int i = 0; i < kMostKeepers && !daemon_info; i++) daemon_info = meet_keeper(launch);
  if (!daemon_info) throw lost();
  if (daemon_info->socket.empty()) throw Error(daemon_info->error);
  options.job = launch.tasks_job();
  options.socket = daemon_info->socket;
  is_newcomer_ = launch.is_newcomer();
  // The keeper's root is the one that the launch began with.
  const bool must_look = is_newcomer_ || daemon_info->root.host.empty();
  options.root = (must_look ? await_root(launch, daemon_info->socket) : daemon_info->root).text();
  if (!launch.has_other_tasks()) return;
  rdma_rendezvous::Job& tasks = tasks_.emplace(options);
  try {
    tasks.start_barrier();
    if (!waiter_.finish(tasks, keeper_.get())) throw lost();
  } catch (const rdma_rendezvous::Error& error) {
    if (error.code() != RDZV_TIMEOUT) throw;
    throw Error(RDZV_TIMEOUT, error.what() + launch.about_missing_tasks(), error.ranks());
  }
}

void PrivateDaemon::name_earlier_ends() try {
  if (!tasks_) return;
  std::vector<Rank> ranks;
  for (const rdzv_loss& loss : tasks_->wait_for_loss(0ms)) ranks.push_back(loss.rank);
  if (ranks.empty()) return;
  say(fmt::format("rank {} failed after {} ({}) had failed or been killed", tasks_->rank(),
                  RankSet(ranks).text(), printable(tasks_->hosts().at(ranks[0]))));
} catch (const rdma_rendezvous::Error&) {
  return;  // the command's failure stands
}

void PrivateDaemon::await_other_tasks() {
  linger_ = is_newcomer_ ? Linger::kWhileNeeded : Linger::kNot;
  if (!tasks_) return;
  try {
    tasks_->set_timeout(kUnlimited);
    tasks_->start_barrier();
    waiter_.finish(*tasks_, keeper_.get());
    linger_ = Linger::kForNewcomers;
  } catch (const rdma_rendezvous::Error&) {
    linger_ = Linger::kWhileNeeded;  // some task has failed, and others may carry on without it
  } catch (const Interrupted&) {
    return;  // the command's success stands
  }
}

}  // namespace rdzv::cli
