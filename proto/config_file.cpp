#include "proto/config_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <net/if.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "common/parse_error.hpp"
#include "common/text.hpp"
#include "proto/input_file.hpp"

namespace rdzv {
namespace {

constexpr size_t kLargestConfig = size_t{1} << 20;

using Text = std::string_view;

bool parse_switch(Text text) {
  const std::string word = lower(text);
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  throw ParseError(fmt::format("{} is not true or false", quote(text)));
}

bool is_digits(Text text) {
  return !text.empty() && text.size() < 20 && text.find_first_not_of("0123456789") == Text::npos;
}

uint32_t parse_count(Text text, uint32_t least, uint32_t most) {
  if (is_digits(text) && parse_number(text) >= least && parse_number(text) <= most) {
    return parse_number(text);
  }
  throw ParseError(fmt::format("{} is not a whole number from {} to {}", quote(text), least, most));
}

// "MB" is refused because people mean two different things by it.
uint64_t parse_size(Text text, uint64_t least, uint64_t most) {
  const size_t end = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string unit = lower(trim(text.substr(end)));
  const size_t power =
      unit.empty() || unit == "b" || unit == "bytes" ? 0 : Text(" kmgt").find(unit[0]);
  const bool binary = power == 0 || unit.size() == 1 || unit.substr(1) == "ib";
  if (!is_digits(text.substr(0, end)) || power == Text::npos || !binary) {
    throw ParseError(
        fmt::format("{} is not a size; write it like 4096, 64KiB, 16MiB or 1GiB", quote(text)));
  }
  const uint64_t count = parse_number(text.substr(0, end));
  if (count > most >> (10 * power) || count << (10 * power) < least) {
    throw ParseError(
        fmt::format("{} is not from {} to {}", quote(text), format_size(least), format_size(most)));
  }
  return count << (10 * power);
}

Duration parse_at_least(Text text, Duration least) {
  const Duration duration = parse_duration(text);
  if (duration >= least) return duration;
  throw ParseError(fmt::format("{} is shorter than {}", quote(text), format_duration(least)));
}

PortRange parse_ports(Text text) {
  const size_t dash = text.find('-');
  const auto port = [](Text digits) {
    return static_cast<uint16_t>(parse_count(trim(digits), 1, UINT16_MAX));
  };
  const PortRange range{port(text.substr(0, dash)),
                        port(dash == Text::npos ? text : text.substr(dash + 1))};
  if (range.first <= range.last) return range;
  throw ParseError(fmt::format("{} runs backwards; write it like 10000-10999", quote(text)));
}

LogLevel parse_level(Text text) {
  const std::string word = lower(text);
  if (word == "error") return LogLevel::kError;
  if (word == "warning") return LogLevel::kWarning;
  if (word == "info") return LogLevel::kInfo;
  if (word == "debug") return LogLevel::kDebug;
  throw ParseError(fmt::format("{} is not error, warning, info or debug", quote(text)));
}

// "10.1.0.0/16", "fd00::/64", "10.1.0.0/16:7477" or "[fd00::/64]:7477"
HostPort parse_listen_network(Text text) {
  const size_t colon = text.find(':', text.find('/'));
  Text network = text.substr(0, colon);
  if (network.starts_with('[') && network.ends_with(']')) {
    network = network.substr(1, network.size() - 2);
  }
  Subnet::parse(network);
  const uint32_t port =
      colon == Text::npos ? 0 : parse_count(text.substr(colon + 1), 1, UINT16_MAX);
  return {std::string(network), static_cast<uint16_t>(port)};
}

HostPort parse_listen(Text text) {
  if (text.find('/') != Text::npos) return parse_listen_network(trim(text));
  HostPort place = HostPort::parse(text);
  const bool could_be_interface =
      place.host.size() < IF_NAMESIZE && place.host.find_first_not_of("0123456789.") != Text::npos;
  if (could_be_interface || Address::from_literal(place.host)) return place;
  throw ParseError(fmt::format(
      "{} is not an address, a network or an interface, like [::]:7477, 10.1.0.0/16 or ib0",
      quote(text)));
}

std::string parse_name(Text text) {
  if (is_valid_host(text)) return std::string(text);
  throw ParseError(fmt::format("{} is not a host name", quote(text)));
}

std::string parse_socket(Text text) {
  constexpr size_t kLongest = sizeof(sockaddr_un::sun_path) - 1;
  if (text.size() <= kLongest) return std::string(text);
  throw ParseError(fmt::format("the path is too long for a socket's limit of {} bytes", kLongest));
}

struct Key {
  Text name;
  void (*set)(Settings&, Text);
  bool list = false;  // may be repeated, and `set` gets each item
};

constexpr uint64_t kLargestPayload = 1ULL << 31;  // a frame's length has 32 bits
constexpr uint64_t kLargestResult = 1ULL << 34;   // a result table's offsets reach twice as far
constexpr uint64_t kLargestMemory = 1ULL << 44;
constexpr uint32_t kLargestCount = 1 << 24;

// clang-format off
constexpr std::array kKeys{
  Key{"socket", [](Settings& s, Text v) { s.socket = parse_socket(v); }},
  Key{"listen", [](Settings& s, Text v) { s.listen.push_back(parse_listen(v)); }, true},
  Key{"key-file", [](Settings& s, Text v) { s.key_file = v; }},
  Key{"insecure", [](Settings& s, Text v) { s.insecure = parse_switch(v); }},
  Key{"name", [](Settings& s, Text v) { s.name = parse_name(v); }},
  Key{"default-root", [](Settings& s, Text v) { s.default_root = HostPort::parse(v); }},
  Key{"allow", [](Settings& s, Text v) { s.allow.push_back(Subnet::parse(v)); }, true},
  Key{"pairwise", [](Settings& s, Text v) { s.pairwise = parse_switch(v); }},
  Key{"pairwise-ports", [](Settings& s, Text v) { s.pairwise_ports = parse_ports(v); }},
  Key{"log-level", [](Settings& s, Text v) { s.log_level = parse_level(v); }},
  Key{"max-payload", [](Settings& s, Text v) { s.max_payload = parse_size(v, 1, kLargestPayload); }},
  Key{"max-result", [](Settings& s, Text v) { s.max_result = parse_size(v, 1, kLargestResult); }},
  Key{"max-ranks", [](Settings& s, Text v) { s.max_ranks = parse_count(v, 1, kLargestJob); }},
  Key{"max-json-depth", [](Settings& s, Text v) { s.max_json_depth = parse_count(v, 1, 1024); }},
  Key{"max-job-name", [](Settings& s, Text v) { s.max_job_name = parse_count(v, 1, 4096); }},
  Key{"max-user-connections",
      [](Settings& s, Text v) { s.max_user_connections = parse_count(v, 1, kLargestCount); }},
  Key{"max-user-jobs",
      [](Settings& s, Text v) { s.max_user_jobs = parse_count(v, 1, kLargestCount); }},
  Key{"max-user-memory",
      [](Settings& s, Text v) { s.max_user_memory = parse_size(v, 1, kLargestMemory); }},
  Key{"peer-timeout", [](Settings& s, Text v) { s.peer_timeout = parse_at_least(v, 100ms); }},
  Key{"idle-timeout", [](Settings& s, Text v) { s.idle_timeout = parse_duration(v); }},
  Key{"history-time", [](Settings& s, Text v) { s.history_time = parse_duration(v); }},
  Key{"history-memory",
      [](Settings& s, Text v) { s.history_memory = parse_size(v, 0, kLargestMemory); }},
  Key{"relay-limit", [](Settings& s, Text v) { s.relay_limit = parse_size(v, 0, kLargestMemory); }},
  Key{"radix", [](Settings& s, Text v) { s.radix = parse_count(v, 2, 64); }},
};
// clang-format on

size_t edit_distance(Text a, Text b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i <= b.size(); i++) {
      const size_t best = std::min({row[i] + 1, row[i - 1] + 1, diagonal + (c != b[i - 1])});
      diagonal = row[i];
      row[i] = best;
    }
  }
  return row.back();
}

const Key& find_key(Text written) {
  constexpr size_t kLongest = 64;
  const std::string name = lower(written.substr(0, kLongest));
  for (const Key& key : kKeys) {
    if (key.name == name) return key;
  }
  const Key& nearest = *std::min_element(kKeys.begin(), kKeys.end(), [&](auto& a, auto& b) {
    return edit_distance(name, a.name) < edit_distance(name, b.name);
  });
  const bool close = 2 * edit_distance(name, nearest.name) <= nearest.name.size();
  throw ParseError(
      fmt::format("unknown key {}; {}", quote(written),
                  close ? fmt::format("did you mean \"{}\"?", nearest.name)
                        : fmt::format("the keys are {}", fmt::join(config_keys(), ", "))));
}

Text unquote(Text value) {
  if (!value.starts_with('"') && !value.starts_with('\'')) return value;
  if (value.find(value[0], 1) == value.size() - 1) return value.substr(1, value.size() - 2);
  throw ParseError("quotes must enclose the whole value");
}

void assign(Settings& settings, const Key& key, Text value) {
  value = unquote(value);
  // An empty "allow" that meant "every network" would open what its author meant to close.
  if (trim(value).empty())
    throw ParseError("the value is missing; for the default, remove the line");
  if (!key.list) return key.set(settings, value);
  for (const Text items : split(value, ',')) {
    Text rest = trim(items);
    do {
      const size_t blank = std::min(rest.find_first_of(" \t"), rest.size());
      key.set(settings, rest.substr(0, blank));
      rest = trim(rest.substr(blank));
      if (rest.starts_with("255.")) {
        throw ParseError(
            fmt::format("{} has a netmask; write a network like 10.1.0.0/16", quote(trim(items))));
      }
    } while (!rest.empty());
  }
}

}  // namespace

Settings parse_config(std::string_view bytes, const std::string& file_name) {
  const InputFile file(bytes, file_name);
  Settings settings;
  std::map<Text, size_t> first_line;
  file.for_each_line([&](Text content, size_t line) {
    const size_t equals = content.find('=');
    if (equals == Text::npos) {
      throw ParseError(fmt::format("expected \"key = value\", not {}", quote(content)));
    }
    const Key& key = find_key(trim(content.substr(0, equals)));
    const size_t first = first_line.emplace(key.name, line).first->second;
    if (first != line && !key.list) {
      throw ParseError(fmt::format("\"{}\" is repeated (first on line {})", key.name, first));
    }
    try {
      assign(settings, key, trim(content.substr(equals + 1)));
    } catch (const ParseError& error) {
      throw ParseError(fmt::format("{}: {}", key.name, error.what()));
    }
    if (settings.insecure && !settings.key_file.empty()) {
      throw ParseError(
          fmt::format("key-file (line {}) and insecure (line {}) exclude each other; remove one",
                      first_line["key-file"], first_line["insecure"]));
    }
  });
  return settings;
}

Settings load_config(const std::string& path) {
  return parse_config(read_input(path, kLargestConfig), path);
}

void set_config_key(Settings& settings, std::string_view key, std::string_view value) {
  find_key(key).set(settings, value);
}

std::vector<std::string> config_keys() {
  std::vector<std::string> names;
  names.reserve(kKeys.size());
  for (const Key& key : kKeys) names.emplace_back(key.name);
  return names;
}

}  // namespace rdzv
