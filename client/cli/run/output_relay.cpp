#include "client/cli/run/output_relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <string>

#include "client/cli/output.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::cli {
namespace {

constexpr size_t kLongestWholeLine = 1 << 20;

struct Source {
  Fd pipe;
  int stream;
  std::string held;  // the start of a line
};

bool is_same_file(int a, int b) {
  struct stat first {};
  struct stat second {};
  return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

// Returns 0 or an errno value. Where lines allow, each write is whole lines and small enough to be
// atomic, since the stream may be a pipe that others write to as well.
int write_lines(int stream, std::string_view text) {
  while (!text.empty()) {
    const size_t end = text.rfind('\n', PIPE_BUF - 1);
    const size_t size = end != std::string_view::npos ? end + 1 : text.size();
    const ssize_t written = write(stream, text.data(), size);
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd room{stream, POLLOUT};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

class Relay {
 public:
  explicit Relay(std::vector<Source> sources) : sources_(std::move(sources)) {}

  int run() {
    std::vector<pollfd> watched(sources_.size());
    const auto is_open = [](const Source& source) { return static_cast<bool>(source.pipe); };
    while (std::ranges::any_of(sources_, is_open)) {
      for (size_t i = 0; i < sources_.size(); i++) watched[i] = {sources_[i].pipe.get(), POLLIN};
      poll(watched.data(), watched.size(), -1);
      for (size_t i = 0; i < sources_.size(); i++) {
        if (watched[i].revents != 0 && sources_[i].pipe) take(sources_[i]);
      }
    }
    return status_;
  }

 private:
  void take(Source& source) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(source.pipe.get(), buffer_.data(), buffer_.size()));
    if (count <= 0) {
      source.pipe.reset();
      return pass_on(source, source.held.size());
    }
    const size_t known = source.held.size();
    source.held.append(buffer_.data(), count);
    // A progress bar's lines end in a carriage return. One that comes last may be half of "\r\n".
    const size_t from = known - std::min<size_t>(known, 1);
    std::string_view fresh = std::string_view(source.held).substr(from);
    if (fresh.ends_with('\r')) fresh.remove_suffix(1);
    if (const size_t end = fresh.find_last_of("\r\n"); end != std::string_view::npos) {
      pass_on(source, from + end + 1);
    } else if (source.held.size() > kLongestWholeLine) {
      pass_on(source, source.held.size());
    }
  }

  void pass_on(Source& source, size_t size) {
    if (size == 0) return;
    const Source*& writer = open_line_.at(source.stream == STDERR_FILENO && !one_file_ ? 1 : 0);
    if (writer != nullptr && writer != &source) write_lines(source.stream, "\n");
    writer = source.held[size - 1] == '\n' ? nullptr : &source;
    const int cause = write_lines(source.stream, std::string_view(source.held).substr(0, size));
    source.held.erase(0, size);
    if (cause == 0) return;
    // The ranks' next writes then fail too.
    for (Source& other : sources_) {
      if (other.stream == source.stream) other.pipe.reset();
    }
    if (cause == EPIPE) return;
    say("cannot write the ranks' output: " + errno_text(cause));
    status_ = 1;
  }

  std::vector<Source> sources_;
  const bool one_file_ = is_same_file(STDOUT_FILENO, STDERR_FILENO);
  std::array<const Source*, 2> open_line_{};  // for each file, whose line it ends in the middle of
  std::array<char, 64 << 10> buffer_{};
  int status_ = 0;
};

void allow_more_descriptors(rlim_t count) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= 2 * count) return;
  limit.rlim_cur = std::min(limit.rlim_cur + count, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

OutputRelay start_output_relay(uint32_t ranks) {
  allow_more_descriptors(rlim_t{4} * ranks);
  OutputRelay relay;
  relay.pipes.resize(ranks);
  std::vector<Source> sources;
  for (std::array<Fd, 2>& pipes : relay.pipes) {
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      std::array<int, 2> ends{};
      if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        throw Error(RDZV_IO, "cannot make a pipe: " + errno_text(errno) + ". Check ulimit -n");
      }
      sources.push_back({Fd(ends[0]), stream});
      pipes.at(stream - STDOUT_FILENO).reset(ends[1]);
    }
  }
  relay.process = fork();
  if (relay.process < 0) throw Error(RDZV_IO, "cannot start a process: " + errno_text(errno));
  if (relay.process > 0) return relay;
  relay.pipes.clear();
  _exit(Relay(std::move(sources)).run());
}

}  // namespace rdzv::cli
