#include "client/cli/output.hpp"

#include <fmt/ranges.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::cli {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";

bool progress_shown = false;

Error write_error() { return {RDZV_IO, "cannot write to standard output: " + errno_text(errno)}; }

bool starts_character(char byte) { return (static_cast<uint8_t>(byte) & 0xc0) != 0x80; }

size_t width(std::string_view text) { return std::ranges::count_if(text, starts_character); }

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void print(std::string_view text) {
  erase_progress();
  if (!text.empty() && std::fwrite(text.data(), text.size(), 1, stdout) != 1) throw write_error();
}

void print_table(std::vector<std::vector<std::string>> rows) {
  std::vector<size_t> widths(rows.at(0).size());
  for (auto& row : rows) {
    for (size_t i = 0; i < row.size(); i++) {
      row[i] = printable(row[i]);
      widths.at(i) = std::max(widths.at(i), width(row[i]));
    }
  }
  for (auto& row : rows) {
    while (!row.empty() && row.back().empty()) row.pop_back();
    for (size_t i = 0; i + 1 < row.size(); i++) row[i].append(widths[i] - width(row[i]), ' ');
    print(fmt::format("{}\n", fmt::join(row, "  ")));
  }
}

void flush_output() {
  erase_progress();
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw write_error();
}

// In one write, since many ranks may share the stream.
void say(std::string_view message) {
  erase_progress();
  std::vector<std::string> lines;
  for (const std::string_view line : split(message, '\n')) lines.push_back(printable(line));
  std::fputs(fmt::format("rdma-rendezvous: {}\n", fmt::join(lines, "\n")).c_str(), stderr);
}

void show_progress(std::string_view text) {
  if (isatty(STDERR_FILENO) == 0) return;
  std::string line = printable(text);
  // A line that wraps cannot be erased. No character is wider than its bytes.
  size_t end = std::min(line.size(), terminal_width() - 1);
  while (end > 0 && !starts_character(line[end])) end--;
  line.resize(end);
  std::fputs((kEraseLine + line).c_str(), stderr);
  progress_shown = true;
}

void erase_progress() {
  if (std::exchange(progress_shown, false)) std::fputs(kEraseLine, stderr);
}

}  // namespace rdzv::cli
