#include "proto/host_list.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "common/text.hpp"

namespace rdzv {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kLongestPattern = 1024;  // without its ranges; far more than any host name

struct Range {
  uint64_t first = 0;
  uint64_t last = 0;
  size_t width = 0;  // numbers are padded with zeros to the width of the first
};

// The text before a pair of brackets, and what is in them.
struct Group {
  std::string_view prefix;
  std::vector<Range> ranges;
};

struct Pattern {
  std::vector<Group> groups;
  std::string_view suffix;
  uint64_t count = 1;
};

std::vector<std::string_view> split_items(std::string_view list) {
  std::vector<std::string_view> items;
  size_t start = 0;
  bool in_brackets = false;
  for (size_t at = 0; at <= list.size(); at++) {
    const bool end = at == list.size();
    const char c = end ? ',' : list[at];
    if (c == '[' || c == ']' || end) {
      if (in_brackets != (c == ']')) {
        throw ParseError(fmt::format("the brackets in {} do not match", quote(list.substr(start))));
      }
      in_brackets = c == '[';
    }
    if (in_brackets || std::string_view(", \t\r\n").find(c) == kNone) continue;
    if (at > start) items.push_back(list.substr(start, at - start));
    start = at + 1;
  }
  return items;
}

Range parse_range(std::string_view text) {
  const size_t dash = text.find('-');
  const std::string_view first = trim(text.substr(0, dash));
  const std::string_view last = dash == kNone ? first : trim(text.substr(dash + 1));
  for (const std::string_view digits : {first, last}) {
    if (digits.empty() || digits.size() > 18 || digits.find_first_not_of("0123456789") != kNone) {
      throw ParseError(
          fmt::format("{} in brackets is not a number or a range like 01-16", quote(text)));
    }
  }
  const Range range{parse_number(first), parse_number(last), first.size()};
  if (range.first <= range.last) return range;
  throw ParseError(fmt::format("the range {} runs backwards", quote(text)));
}

Pattern parse_pattern(std::string_view item, size_t limit) {
  Pattern pattern{.suffix = item};
  const bool ipv6 = item.starts_with('[') && item.find(':') < item.find(']');
  size_t length = 0;
  for (size_t open = 0; !ipv6 && (open = pattern.suffix.find('[')) != kNone;) {
    const size_t close = pattern.suffix.find(']');
    Group& group = pattern.groups.emplace_back(Group{pattern.suffix.substr(0, open)});
    uint64_t numbers = 0;
    for (const auto text : split(pattern.suffix.substr(open + 1, close - open - 1), ',')) {
      const Range& range = group.ranges.emplace_back(parse_range(text));
      numbers += range.last - range.first + 1;
      if (numbers > limit / pattern.count) throw TooManyHosts(limit);
    }
    pattern.count *= numbers;
    pattern.suffix.remove_prefix(close + 1);
    if ((length += open + 1) > kLongestPattern) {
      throw ParseError(fmt::format("{} is too long for a host name", quote(item)));
    }
  }
  return pattern;
}

std::vector<std::string> numbers_of(const Group& group) {
  std::vector<std::string> numbers;
  for (const Range& range : group.ranges) {
    for (uint64_t number = range.first; number <= range.last; number++) {
      std::string& digits = numbers.emplace_back(std::to_string(number));
      if (digits.size() < range.width) digits.insert(0, range.width - digits.size(), '0');
    }
  }
  return numbers;
}

// In Slurm's order, the last group varies fastest, and then the others from left to right.
void expand(const Pattern& pattern, std::vector<HostPort>& hosts) {
  std::vector<std::vector<std::string>> numbers(pattern.groups.size());
  std::transform(pattern.groups.begin(), pattern.groups.end(), numbers.begin(), numbers_of);
  const size_t fastest = numbers.empty() ? 1 : numbers.back().size();
  std::string name;
  for (uint64_t index = 0; index < pattern.count; index++) {
    name.clear();
    uint64_t rest = index / fastest;
    for (size_t i = 0; i < numbers.size(); i++) {
      const uint64_t position = i + 1 == numbers.size() ? index : rest;
      name.append(pattern.groups[i].prefix).append(numbers[i][position % numbers[i].size()]);
      rest /= numbers[i].size();
    }
    hosts.push_back(HostPort::parse(name.append(pattern.suffix)));
  }
}

}  // namespace

TooManyHosts::TooManyHosts(size_t limit)
    : ParseError(fmt::format("it expands to more than the limit of {} ranks", limit)) {}

std::vector<HostPort> expand_host_list(std::string_view list, size_t limit) {
  std::vector<Pattern> patterns;
  uint64_t total = 0;
  for (const std::string_view item : split_items(list)) {
    total += patterns.emplace_back(parse_pattern(item, limit)).count;
    if (total > limit) throw TooManyHosts(limit);
  }
  if (total == 0) throw ParseError("it names no host");
  std::vector<HostPort> hosts;
  hosts.reserve(total);
  for (const Pattern& pattern : patterns) expand(pattern, hosts);
  return hosts;
}

std::vector<uint32_t> expand_task_counts(std::string_view list, size_t limit) {
  std::vector<uint32_t> counts;
  for (std::string_view item : split(list, ',')) {
    uint64_t repeats = 1;
    if (const size_t open = item.find("(x"); open != kNone && item.ends_with(')')) {
      repeats = parse_number(item.substr(open + 2, item.size() - open - 3));
      item = item.substr(0, open);
    }
    if (repeats > limit - counts.size()) throw TooManyHosts(limit);
    counts.insert(counts.end(), repeats, parse_number(item, UINT32_MAX));
  }
  return counts;
}

}  // namespace rdzv
