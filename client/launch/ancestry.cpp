#include "client/launch/ancestry.hpp"

#include <fmt/core.h>

#include <memory>

#include "common/parse_error.hpp"
#include "common/text.hpp"
#include "common/text_file.hpp"

namespace rdzv {
namespace {

constexpr size_t kMostAncestors = 64;

Environment from_block(const std::string& settings) {
  return [block = std::make_shared<std::string>('\0' + settings)](const char* name) {
    const std::string start = '\0' + std::string(name) + '=';
    const size_t at = block->find(start);
    return at == std::string::npos ? nullptr : block->c_str() + at + start.size();
  };
}

}  // namespace

std::string file_or_empty(const std::string& path) try {
  return read_file(path, size_t{8} << 20);
} catch (const ParseError&) {
  return "";
}

std::optional<Process> read_process(pid_t pid) {
  const std::string folder = pid == kThisProcess ? "/proc/self/" : fmt::format("/proc/{}/", pid);
  const std::string status = file_or_empty(folder + "status");
  constexpr std::string_view kLabel = "\nPPid:";
  const size_t label = status.find(kLabel);
  if (label == std::string::npos) return std::nullopt;
  const size_t start = label + kLabel.size();
  const Given parent{status.substr(start, status.find('\n', start) - start)};
  const std::string words = file_or_empty(folder + "cmdline");
  return Process{static_cast<pid_t>(parent.number().value_or(0)), words.substr(0, words.find('\0')),
                 from_block(file_or_empty(folder + "environ"))};
}

std::vector<Process> list_ancestry(const ProcessTable& processes) {
  std::vector<Process> ancestry;
  for (pid_t pid = kThisProcess; pid != 0 && ancestry.size() < kMostAncestors;) {
    std::optional<Process> process = processes(pid);
    if (!process) break;
    pid = ancestry.emplace_back(std::move(*process)).parent;
  }
  return ancestry;
}

bool runs(const Process& process, std::string_view program) {
  return std::string_view(process.command).substr(process.command.rfind('/') + 1) == program;
}

}  // namespace rdzv
