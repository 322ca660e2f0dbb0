// The log, on standard error. A topic that floods is cut off for a while, and then a line says how
// much was dropped. So are lines that standard error has no room for: the daemon never waits for
// whoever reads it.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "daemon/shell/loop.hpp"
#include "proto/settings.hpp"

namespace rdzv {

class Log {
 public:
  Log(Loop& loop, LogLevel level);
  ~Log();

  void set_level(LogLevel level) { level_ = level; }
  // `topic` must be a literal.
  void write(LogLevel level, std::string_view topic, std::string_view text);
  // How many lines standard error has not taken, since the start.
  uint64_t lines_dropped() const { return lines_dropped_; }

 private:
  struct Topic {
    Time since;
    unsigned written = 0;
    uint64_t dropped = 0;
    LogLevel gravest_dropped = LogLevel::kDebug;
  };

  void report_dropped();
  void print(LogLevel level, std::string_view text);
  std::string format(LogLevel level, std::string_view text) const;
  bool catch_up();
  bool put(const std::string& line);

  LogLevel level_;
  bool journal_;
  std::map<std::string_view, Topic> topics_;
  LoopTimer report_;
  bool socket_;
  std::string unfinished_;  // the rest of a line of which only a part went out
  uint64_t lines_dropped_ = 0;
  uint64_t lines_reported_ = 0;  // of those dropped
  LoopTimer retry_;
};

}  // namespace rdzv
