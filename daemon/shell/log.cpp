#include "daemon/shell/log.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <utility>

#include "common/fd.hpp"
#include "common/text.hpp"

namespace rdzv {
namespace {

constexpr Duration kWindow = 10s;
constexpr unsigned kLinesPerWindow = 20;
// Well within what the journal takes from one service by default.
constexpr unsigned kJobLinesPerWindow = 2000;
constexpr Duration kRetryDelay = 500ms;

// The variable is inherited, so it counts only if it describes our own standard error.
bool writes_to_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file {};
  return stream != nullptr && fstat(fileno(stderr), &file) == 0 &&
         fmt::format("{}:{}", file.st_dev, file.st_ino) == stream;
}

// Returns whether it is a socket, where each write can ask not to wait. A pipe or a terminal is
// opened anew, because O_NONBLOCK on the inherited one would also reach the processes that share
// it. That is the last resort, for one that belongs to another user.
bool stop_waiting_on_standard_error() {
  struct stat file {};
  if (fstat(STDERR_FILENO, &file) != 0) return false;
  if (S_ISFIFO(file.st_mode) || S_ISCHR(file.st_mode)) {
    const Fd own(open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (own) dup2(own.get(), STDERR_FILENO);
    fcntl(STDERR_FILENO, F_SETFL, fcntl(STDERR_FILENO, F_GETFL) | O_NONBLOCK);
  }
  return S_ISSOCK(file.st_mode);
}

const char* level_name(LogLevel level) {
  switch (level) {
    case LogLevel::kError: return "error";
    case LogLevel::kWarning: return "warning";
    case LogLevel::kInfo: return "info";
    case LogLevel::kDebug: break;
  }
  return "debug";
}

std::string timestamp() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%T", gmtime_r(&now.tv_sec, &parts));
  return fmt::format("{}.{:03}Z", text.data(), now.tv_nsec / 1'000'000);
}

}  // namespace

Log::Log(Loop& loop, LogLevel level)
    : level_(level),
      journal_(writes_to_journal()),
      report_(loop, [this] { report_dropped(); }),
      socket_(stop_waiting_on_standard_error()),
      retry_(loop, [this] { catch_up(); }) {}

Log::~Log() {
  report_dropped();
  catch_up();
}

void Log::write(LogLevel level, std::string_view topic, std::string_view text) {
  if (level > level_) return;
  if (level == LogLevel::kDebug) return print(level, text);  // whoever asks for these wants all
  Topic& recent = topics_[topic];
  const Time now = monotonic_now();
  if (now - recent.since >= kWindow) {
    recent.since = now;
    recent.written = 0;
  }
  if (recent.written < (topic == kJobTopic ? kJobLinesPerWindow : kLinesPerWindow)) {
    recent.written++;
    return print(level, text);
  }
  recent.dropped++;
  recent.gravest_dropped = std::min(recent.gravest_dropped, level);
  if (!report_.pending()) report_.set(recent.since + kWindow - now);
}

void Log::report_dropped() {
  for (auto& [name, topic] : topics_) {
    if (topic.dropped == 0) continue;
    print(std::exchange(topic.gravest_dropped, LogLevel::kDebug),
          fmt::format("dropped {} more messages on \"{}\"", std::exchange(topic.dropped, 0), name));
  }
}

void Log::print(LogLevel level, std::string_view text) {
  if (!catch_up() || !put(format(level, text))) lines_dropped_++;
}

std::string Log::format(LogLevel level, std::string_view text) const {
  return journal_ ? fmt::format("<{}>{}\n", static_cast<int>(level), printable(text))
                  : fmt::format("{} {}: {}\n", timestamp(), level_name(level), printable(text));
}

// Finishes the last line, and says how many were dropped since. Returns whether another may follow.
bool Log::catch_up() {
  if (!unfinished_.empty() && (!put(unfinished_) || !unfinished_.empty())) return false;
  if (const uint64_t count = lines_dropped_ - lines_reported_; count > 0) {
    const std::string text = fmt::format("dropped {} lines that the log had no room for", count);
    if (!put(format(LogLevel::kWarning, text))) return false;
    lines_reported_ = lines_dropped_;
  }
  return unfinished_.empty();
}

// Returns whether any of it went out.
bool Log::put(const std::string& line) {
  const ssize_t count =
      TEMP_FAILURE_RETRY(socket_ ? send(STDERR_FILENO, line.data(), line.size(), MSG_DONTWAIT)
                                 : ::write(STDERR_FILENO, line.data(), line.size()));
  const bool full = count < 0 ? errno == EAGAIN : count < std::ssize(line);
  if (full && !retry_.pending()) retry_.set(kRetryDelay);
  if (count > 0) unfinished_ = line.substr(count);
  return count > 0;
}

}  // namespace rdzv
