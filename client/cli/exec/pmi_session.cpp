#include "client/cli/exec/pmi_session.hpp"

#include <fmt/core.h>

#include <charconv>
#include <utility>

#include "client/launch/digest.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

// With the NUL that a client adds.
constexpr size_t kPmiNameRoom = 256;
constexpr size_t kPmiKeyRoom = 64;
constexpr size_t kPmiValueRoom = 1024;
// MPICH reads a whole reply into 1024 bytes.
constexpr size_t kLongestMapping = 900;

constexpr const char* kInitReply = "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1";
constexpr const char* kFinalizeReply = "cmd=finalize_ack rc=0";

Error not_pmi(std::string_view line, std::string_view cause) {
  return {RDZV_UNSUPPORTED, fmt::format("the command sent {} on PMI_FD, {}", quote(line), cause)};
}

// A value, or the message of an abort, may hold spaces, and so goes to the end of the line.
std::map<std::string_view, std::string_view> read_words(std::string_view line) {
  std::map<std::string_view, std::string_view> words;
  for (std::string_view rest = line;;) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t"), rest.size()));
    if (rest.empty()) return words;
    const size_t equals = rest.find_first_of("= \t");
    if (equals == std::string_view::npos || rest[equals] != '=') {
      throw not_pmi(line, "which is not a line of KEY=VALUE words");
    }
    const std::string_view key = rest.substr(0, equals);
    const bool last = key == "value" || key == "message" || key == "error_msg";
    const size_t end = last ? rest.size() : std::min(rest.find_first_of(" \t"), rest.size());
    words[key] = rest.substr(equals + 1, end - equals - 1);
    rest.remove_prefix(end);
  }
}

std::string_view word(const std::map<std::string_view, std::string_view>& words,
                      std::string_view key) {
  const auto found = words.find(key);
  return found == words.end() ? "" : found->second;
}

}  // namespace

// Only 0 is a success, though the shell would see nothing else of 256.
int abort_status(int code) { return code == 0 || (code & 0xff) != 0 ? code & 0xff : 1; }

// "(vector,(0,2,4),(2,1,1))" is four ranks on each of hosts 0 and 1, and then one on host 2.
std::string process_mapping(const std::vector<std::string>& hosts) {
  struct Block {
    size_t first_host, hosts, ranks_each;
  };
  std::map<std::string_view, size_t> numbers;
  std::vector<Block> blocks;
  for (size_t first = 0, end = 0; first < hosts.size(); first = end) {
    while (end < hosts.size() && hosts[end] == hosts[first]) end++;
    const size_t host = numbers.emplace(hosts[first], numbers.size()).first->second;
    if (!blocks.empty() && blocks.back().ranks_each == end - first &&
        blocks.back().first_host + blocks.back().hosts == host) {
      blocks.back().hosts++;
    } else {
      blocks.push_back({host, 1, end - first});
    }
  }
  std::string text = "(vector";
  for (const Block& block : blocks) {
    text += fmt::format(",({},{},{})", block.first_host, block.hosts, block.ranks_each);
  }
  return text + ")";
}

PmiSession::PmiSession(const std::string& job, uint32_t size, std::string host)
    : name_("kvs_" + digest(job)), size_(size), host_(std::move(host)) {}

PmiSession::Action PmiSession::handle(std::string_view line) {
  const Words words = read_words(line);
  const std::string_view command = word(words, "cmd");
  const auto exchange = [this](Pending what, const char* step, std::string payload) {
    pending_ = what;
    return Exchange{step, std::move(payload)};
  };
  if (command == "abort") {
    const std::string_view text = word(words, "exitcode");
    int code = 1;
    std::from_chars(text.data(), text.data() + text.size(), code);
    return Abort{abort_status(code)};
  }
  // Two libraries in one process, such as MPI and NVSHMEM, may each begin and end.
  if (command == "init") {
    if (word(words, "pmi_version") != "1")
      throw not_pmi(line, "but only version 1 of PMI is served");
    if (active_) return Reply{kInitReply};
    was_used_ = true;
    return exchange(Pending::kInit, "PMI init", host_);
  }
  if (command == "finalize" && was_used_ && !active_) return Reply{kFinalizeReply};
  if (word(words, "mcmd") == "spawn") throw not_pmi(line, "but no processes can be spawned");
  if (!active_) throw not_pmi(line, "but PMI-1 starts with cmd=init");
  if (command == "put") return put(words);
  if (command == "get") return get(words);
  if (command == "barrier_in") {
    return exchange(Pending::kBarrier, "PMI barrier", std::exchange(unsent_, {}));
  }
  if (command == "finalize") return exchange(Pending::kFinalize, "PMI finalize", "");
  if (command == "get_maxes") {
    return Reply{fmt::format("cmd=maxes rc=0 kvsname_max={} keylen_max={} vallen_max={}",
                             kPmiNameRoom, kPmiKeyRoom, kPmiValueRoom)};
  }
  if (command == "get_appnum") return Reply{"cmd=appnum rc=0 appnum=0"};
  if (command == "get_my_kvsname") return Reply{"cmd=my_kvsname rc=0 kvsname=" + name_};
  if (command == "get_universe_size") {
    return Reply{fmt::format("cmd=universe_size rc=0 size={}", size_)};
  }
  if (command == "publish_name" || command == "unpublish_name" || command == "lookup_name") {
    return Reply{fmt::format("cmd={}_result rc=1 msg=names_are_not_served",
                             command.substr(0, command.find('_')))};
  }
  throw not_pmi(line, "which is no request of PMI-1");
}

PmiSession::Reply PmiSession::put(const Words& words) {
  const std::string_view key = word(words, "key");
  const std::string_view value = word(words, "value");
  const auto refuse = [](const char* why) {
    return Reply{fmt::format("cmd=put_result rc=-1 msg={}", why)};
  };
  if (word(words, "kvsname") != name_) return refuse("unknown_kvsname");
  if (key.empty() || key.size() >= kPmiKeyRoom) return refuse("invalid_key");
  if (!words.contains("value") || value.size() >= kPmiValueRoom) return refuse("invalid_value");
  values_[std::string(key)] = value;
  unsent_ += fmt::format("{} {}\n", key, value);
  return {"cmd=put_result rc=0"};
}

PmiSession::Reply PmiSession::get(const Words& words) const {
  if (word(words, "kvsname") != name_) return {"cmd=get_result rc=-1 msg=unknown_kvsname"};
  const auto found = values_.find(word(words, "key"));
  if (found == values_.end()) return {"cmd=get_result rc=-1 msg=key_not_found"};
  return {"cmd=get_result rc=0 value=" + found->second};
}

PmiSession::Reply PmiSession::complete(const std::vector<std::string>& payloads) {
  if (pending_ == Pending::kBarrier) {
    // Of ranks that put one key before the same barrier, the highest wins, on every rank.
    for (const std::string& payload : payloads) {
      for (const std::string_view line : split(payload, '\n')) {
        const size_t space = line.find(' ');
        if (space == std::string_view::npos) continue;
        values_[std::string(line.substr(0, space))] = line.substr(space + 1);
      }
    }
    return {"cmd=barrier_out rc=0"};
  }
  values_.clear();
  unsent_.clear();
  active_ = pending_ == Pending::kInit;
  if (!active_) return {kFinalizeReply};
  // Without it, MPICH's ranks put their hosts' names themselves.
  if (std::string mapping = process_mapping(payloads); mapping.size() <= kLongestMapping) {
    values_["PMI_process_mapping"] = std::move(mapping);
  }
  return {kInitReply};
}

}  // namespace rdzv::cli
