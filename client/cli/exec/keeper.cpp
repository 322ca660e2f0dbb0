#include "client/cli/exec/keeper.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "client/cli/exec/encoded.hpp"
#include "client/cli/exec/task.hpp"
#include "client/cli/own_daemon.hpp"
#include "client/cli/query.hpp"
#include "client/launch/digest.hpp"
#include "common/text.hpp"
#include "common/text_file.hpp"

namespace rdzv::cli {
namespace {

// Long enough for ranks on other hosts to learn why the job failed.
constexpr Duration kBriefLinger = 3s;
constexpr Duration kLongestKeeperPause = 250ms;

// With the host in it, since hosts may share TMPDIR but not the locks on it.
std::string directory_prefix() {
  return fmt::format("rdma-rendezvous-{}-",
                     digest(fmt::format("{} {}", geteuid(), local_hostname())));
}

Fd try_lock(const std::string& directory) {
  Fd lock(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  const bool ours = lock && fstat(lock.get(), &status) == 0 && status.st_uid == geteuid();
  return ours && flock(lock.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(lock) : Fd();
}

// A keeper locks its directory before it puts anything into it.
void remove_abandoned(const std::filesystem::path& parent) {
  const std::string prefix = directory_prefix();
  std::error_code failed;
  for (const auto& entry : std::filesystem::directory_iterator(parent, failed)) {
    const std::filesystem::path& path = entry.path();
    if (!path.filename().string().starts_with(prefix)) continue;
    if (!std::filesystem::is_empty(path, failed) && try_lock(path)) {
      std::filesystem::remove_all(path, failed);
    }
  }
}

// close_range() would need glibc 2.34 and Linux 5.9.
std::vector<int> open_descriptors() {
  std::vector<int> descriptors;
  std::error_code failed;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", failed)) {
    descriptors.push_back(std::stoi(entry.path().filename()));
  }
  return descriptors;
}

// A launcher waits until nobody holds a task's output, or its other descriptors. The daemon's log
// goes to memory, where it is read if the daemon does not start.
void detach(int kept) {
  setsid();
  for (const int descriptor : open_descriptors()) {
    if (descriptor > STDERR_FILENO && descriptor != kept) close(descriptor);
  }
  const Fd nothing(open("/dev/null", O_RDWR));
  const Fd log(memfd_create("log", 0));
  dup2(nothing.get(), STDIN_FILENO);
  dup2(nothing.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);
}

sigset_t only_child_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  return signals;
}

class Keeper {
 public:
  Keeper(const PrivateLaunch& launch, Fd listener)
      : launch_(launch),
        listener_(std::move(listener)),
        children_(read_signals(only_child_signal())) {}
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper() {
    daemon_.lifeline.reset();
    if (daemon_.process != 0) stop_child(daemon_.process);
  }

  void run() {
    attempt([this] { start_daemon(); });
    deadline_ = monotonic_now() + launch_.timeout();
    for (Duration pause = 2ms;; pause = std::min(2 * pause, kLongestKeeperPause)) {
      accept_tasks();
      if (!tasks_.empty() && !daemon_info_) attempt([this] { look_for_root(); });
      if (tasks_.empty() && !is_needed()) return;
      const bool settled = daemon_info_ && !tasks_.empty();
      if (!wait(settled ? kLongestDuration : pause)) return;
    }
  }

 private:
  void attempt(const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      settle({.error = error});
    } catch (const std::exception& cause) {
      settle({.error = {RDZV_IO, cause.what()}});
    }
  }

  void start_daemon() {
    const SocketDirectory& directory = directory_.emplace(directory_prefix());
    socket_ = directory.socket();
    lock_ = try_lock(directory.path());
    // Unlike the socket, this stays when the daemon stops, so the directory never looks new again.
    const Fd mark(openat(lock_.get(), "locked", O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
    remove_abandoned(std::filesystem::path(directory.path()).parent_path());
    if (launch_.is_on_one_host() ? try_daemon({}) : try_ports(directory.path() + "/key")) return;
    throw Error(RDZV_NO_DAEMON,
                fmt::format("the private daemon on {} did not start: {}", local_hostname(),
                            printable(trim(read_file("/proc/self/fd/2", 1 << 20)))));
  }

  bool try_ports(const std::string& key_file) {
    create_key_file(key_file, launch_.key());
    const char* everywhere = Fd(socket(AF_INET6, SOCK_STREAM, 0)) ? "::" : "0.0.0.0";
    const bool started = std::ranges::any_of(launch_.ports(), [&](uint16_t port) {
      return try_daemon({"--key-file", key_file, "--listen", HostPort{everywhere, port}.text()});
    });
    unlink(key_file.c_str());
    return started;
  }

  // The socket opens before the port does, so only an answer shows that the daemon has both.
  bool try_daemon(const std::vector<std::string>& options) {
    if (ftruncate(STDERR_FILENO, 0) == 0) lseek(STDERR_FILENO, 0, SEEK_SET);
    daemon_ = spawn_daemon(socket_, options);
    const Time deadline = monotonic_now() + kDaemonStart;
    while (!status()) {
      if (reap_by(daemon_.process, monotonic_now() + 1ms)) {
        daemon_.process = 0;
        return false;
      }
      if (monotonic_now() >= deadline) {
        throw Error(RDZV_NO_DAEMON,
                    "the private daemon did not answer within " + format_duration(kDaemonStart));
      }
    }
    return true;
  }

  std::optional<Status> status() const {
    try {
      DaemonLink link(socket_);
      if (link.try_connect() != 0) return std::nullopt;
      DaemonQuery query(std::move(link), local::GetStatus{}, kDaemonStart);
      return query.next<local::StatusReply>().status;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  void look_for_root() {
    if (launch_.is_newcomer()) return settle({socket_});
    if (const std::optional<HostPort> root = launch_.find_root(socket_, absence_)) {
      settle({socket_, *root});
    } else if (monotonic_now() >= deadline_) {
      settle({.error = absence_.error});
    }
  }

  void settle(const DaemonInfo& daemon_info) {
    daemon_info_ = encoded(daemon_info);
    for (const Fd& task : tasks_) greet(task);
  }

  void greet(const Fd& task) const {
    if (daemon_info_) send(task.get(), daemon_info_->data(), daemon_info_->size(), MSG_NOSIGNAL);
  }

  void accept_tasks() {
    while (Fd task{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
      if (!is_same_user(task.get())) continue;
      greet(task);
      tasks_.push_back(std::move(task));
      last_task_.reset();
    }
  }

  // By ranks on other hosts, when no task is left here.
  bool is_needed() const {
    if (launch_.is_on_one_host() || monotonic_now() >= linger_until_) return false;
    const std::optional<Status> now = status();
    return now && std::ranges::any_of(now->jobs, [this](const JobStatus& job) {
             const bool has_newcomers = launch_.is_outgrown_by(job.size) && job.processes.empty();
             if (linger_ == Linger::kForNewcomers && !has_newcomers) return false;
             return job.state != JobState::kDone && job.state != JobState::kFailed;
           });
  }

  // Returns false if the daemon has ended, or the last task will wait no longer.
  bool wait(Duration patience) {
    std::vector<pollfd> watched{
        {children_.get(), POLLIN}, {last_task_.get(), POLLIN}, {listener_.get(), POLLIN}};
    const size_t first_task = watched.size();
    for (const Fd& task : tasks_) watched.push_back({task.get(), POLLIN});
    poll_until(watched.data(), watched.size(), monotonic_now() + patience);
    for (size_t i = tasks_.size(); i-- > 0;) {
      if (watched[first_task + i].revents != 0) release(i);
    }
    signalfd_siginfo ended{};
    const bool signalled = read(children_.get(), &ended, sizeof ended) > 0;
    if (signalled && daemon_.process != 0 && reap_by(daemon_.process, {})) {
      daemon_.process = 0;
      return false;
    }
    return watched[1].revents == 0;
  }

  void release(size_t index) {
    Fd task = std::move(tasks_[index]);
    tasks_.erase(tasks_.begin() + static_cast<ptrdiff_t>(index));
    Linger linger = Linger::kNot;
    recv(task.get(), &linger, sizeof linger, 0);
    if (!tasks_.empty()) return;
    last_task_ = std::move(task);
    linger_until_ = monotonic_now();
    linger_ = linger;
    if (linger != Linger::kNot) {
      linger_until_ += linger == Linger::kBriefly ? kBriefLinger : kLongestDuration;
    }
  }

  // In this order, so that the tasks and the next keeper go on only when all else has gone.
  const PrivateLaunch& launch_;
  std::vector<Fd> tasks_;
  Fd last_task_;
  Fd listener_;
  Fd children_;
  Fd lock_;
  std::optional<SocketDirectory> directory_;
  std::string socket_;
  OwnDaemon daemon_;
  std::optional<std::string> daemon_info_;  // encoded
  Time deadline_;                           // for finding the root
  PrivateLaunch::Absence absence_;
  Linger linger_ = Linger::kNot;
  Time linger_until_;
};

}  // namespace

bool is_same_user(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

// It keeps the task's blocked signals, so a launcher's SIGTERM does not end it before its tasks.
void keep_daemon(const PrivateLaunch& launch, Fd listener) {
  try {
    detach(listener.get());
    Keeper(launch, std::move(listener)).run();
  } catch (const std::exception&) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace rdzv::cli
