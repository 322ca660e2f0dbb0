#include "proto/host_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "common/parse_error.hpp"
#include "common/text.hpp"
#include "proto/host_list.hpp"
#include "proto/input_file.hpp"
#include "proto/job.hpp"

namespace rdzv {
namespace {

constexpr size_t kLargestHostFile = size_t{64} << 20;
constexpr size_t kNowhere = std::string_view::npos;
constexpr char kEndOfEntry = '\f';  // free for this, once the file's own have become spaces

std::string_view take_until(std::string_view& text, std::string_view stops) {
  const size_t end = std::min(text.find_first_of(stops), text.size());
  const std::string_view taken = text.substr(0, end);
  text = trim(text.substr(end));
  return taken;
}

bool take(std::string_view& text, char expected) {
  if (!text.starts_with(expected)) return false;
  text = trim(text.substr(1));
  return true;
}

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == kNowhere;
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// Whether `before` ends within the value of a key that only MPICH has, which knows only # comments.
bool ends_in_mpich_value(std::string_view before) {
  constexpr size_t kLongestWord = 1024;
  before.remove_prefix(before.size() - std::min(before.size(), kLongestWord));
  const std::string_view word = before.substr(before.find_last_of(" \t\n") + 1);
  return word.starts_with("binding=") || word.starts_with("ifhn=") || word.starts_with("user=");
}

// Line ends stay, so that errors have the right line. To mpirun, a /* */ comment ends an entry too.
std::string without_comments(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const bool slashes = rest.starts_with("//") || rest.starts_with("/*");
    if (rest[0] != '#' && (!slashes || ends_in_mpich_value(plain))) {
      plain += rest[0] == '\f' || rest[0] == '\v' ? ' ' : rest[0];
      at++;
    } else if (rest.starts_with("/*")) {
      const std::string_view comment =
          rest.substr(0, std::min(rest.find("*/", 2), rest.size()) + 2);
      plain.append({' ', kEndOfEntry, ' '}).append(std::ranges::count(comment, '\n'), '\n');
      at += comment.size();
    } else {
      at += std::min(rest.find('\n'), rest.size());
    }
  }
  return plain;
}

// A name, an address, or a range of names.
std::string take_host(std::string_view& line) {
  std::string_view rest = line;
  const std::string_view word = take_until(rest, " \t");
  // Open MPI takes the account to log in with.
  const size_t start = word.find('@') + 1;
  line.remove_prefix(start);
  std::string_view host = word.substr(start);
  if (Address::from_literal(host)) {
    line = rest;
    return std::string(host);
  }
  if (take(line, '[')) {
    host = take_until(line, "]");
    if (take(line, ']') && Address::from_literal(host)) return std::string(host);
  } else {
    host = take_until(line, " \t:");
    if (is_valid_host(host) || host.find('[') != kNowhere) return std::string(host);
  }
  throw ParseError(
      fmt::format("{} is not a host name or an address; write one host a line", quote(word)));
}

uint64_t parse_count(std::string_view text) {
  if (!is_number(text)) throw ParseError(fmt::format("{} is not a number of slots", quote(text)));
  return parse_number(text);
}

// What follows the host on its line.
struct Details {
  uint64_t slots = 1;
  std::string_view stray;  // a word that may have been meant as another host
};

Details parse_details(std::string_view text) {
  std::optional<uint64_t> slots;
  std::optional<uint64_t> most;
  std::optional<uint64_t> bare;
  Details details;
  if (take(text, ':')) slots = parse_count(take_until(text, " \t"));
  while (!text.empty()) {
    const std::string_view word = take_until(text, " \t=");
    std::string key = lower(word);
    std::ranges::replace(key, '-', '_');
    const bool counts = is_one_of(key, {"slots", "cpu", "count"});
    const bool caps =
        is_one_of(key, {"max_slots", "slots_max", "max_cpu", "cpu_max", "max_count", "count_max"});
    if (!take(text, '=')) {
      if (counts || caps)
        throw ParseError(fmt::format("{} needs a value, as in {}=4", quote(word), key));
      // mpirun ignores any other word. Grid Engine writes a count, and then a queue and a binding.
      if (!bare && is_number(word)) bare = parse_count(word);
      if (!bare && details.stray.empty()) details.stray = word;
      continue;
    }
    const std::string_view value = take_until(text, " \t");
    if (counts) {
      if (slots) throw ParseError("the number of slots is given twice");
      slots = parse_count(value);
    } else if (caps) {
      most = parse_count(value);
    } else if (!is_one_of(key, {"ifhn", "binding", "user", "username", "user_name", "port"})) {
      throw ParseError(fmt::format("unknown key {}; did you mean \"slots\"?", quote(word)));
    }
  }
  // A count that mpirun ignores must not take away a host that it uses.
  details.slots = slots.value_or(most.value_or(std::max<uint64_t>(bare.value_or(1), 1)));
  return details;
}

// From a line of a rank file, "rank 3=node1 slot=0-1", which to mpirun is one slot on that host.
std::optional<std::string_view> host_of_rank(std::string_view line) {
  if (take_until(line, " \t") != "rank" || !is_number(take_until(line, " \t=")) ||
      !take(line, '=')) {
    return std::nullopt;
  }
  return take_until(line, " \t");
}

// Appends the hosts of one entry, and takes their slots from `room`. Returns its stray word.
std::string_view read_entry(std::string_view text, uint64_t& room,
                            std::vector<HostSlots>& entries) {
  text = host_of_rank(text).value_or(text);
  const std::string host = take_host(text);
  const Details details = parse_details(text);
  if (details.slots == 0) return details.stray;
  std::vector<HostPort> hosts{{host}};
  if (host.find('[') != kNowhere) hosts = expand_host_list(host);
  for (HostPort& each : hosts) {
    if (details.slots > room) throw TooManyHosts(kDefaultMaxRanks);
    room -= details.slots;
    entries.push_back({std::move(each), static_cast<uint32_t>(details.slots)});
  }
  return details.stray;
}

}  // namespace

std::vector<HostSlots> parse_host_file(std::string_view bytes, const std::string& file_name,
                                       std::string* warning) {
  const InputFile file(without_comments(InputFile(bytes, file_name).text()), file_name);
  std::vector<HostSlots> entries;
  uint64_t room = kDefaultMaxRanks;
  file.for_each_line([&](std::string_view content, size_t line) {
    try {
      for (const std::string_view entry : split(content, kEndOfEntry)) {
        const std::string_view stray =
            trim(entry).empty() ? "" : read_entry(trim(entry), room, entries);
        if (stray.empty() || warning == nullptr || !warning->empty()) continue;
        const char* advice = " is ignored, as it is by mpirun; write one host a line";
        *warning = file.error_on(line, quote(stray) + advice).message;
      }
    } catch (const TooManyHosts&) {
      throw file.error_on(
          line, fmt::format("there are more slots than the limit of {} ranks", kDefaultMaxRanks),
          RDZV_TOO_LARGE);
    }
  });
  if (entries.empty()) throw file.error("it names no host with a slot");
  return entries;
}

std::vector<HostSlots> load_host_file(const std::string& path, std::string* warning) {
  return parse_host_file(read_input(path, kLargestHostFile), path, warning);
}

}  // namespace rdzv
