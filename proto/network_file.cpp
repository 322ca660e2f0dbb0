#include "proto/network_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "common/json.hpp"
#include "common/text.hpp"
#include "common/text_file.hpp"
#include "proto/input_file.hpp"
#include "proto/job.hpp"

namespace rdzv {
namespace {

// Room for 200,000 ranks. The parsed tree is many times larger than the text.
constexpr size_t kLargestFile = size_t{16} << 20;
constexpr size_t kMostValues = size_t{1} << 21;
constexpr size_t kEntryDepth = 3;  // the file, "hosts", an entry, its members

using json::Type;
using json::Value;

// One spelling for each host, as far as that can be known without a resolver.
std::string canonical(const HostPort& host) {
  const auto address = Address::from_literal(host.host, host.port);
  return address ? address->text() : lower(host.text());
}

struct Entry {
  Rank rank = 0;
  HostPort host;
  std::string device;
  const Value* source = nullptr;
};

class Reader {
 public:
  Reader(std::string_view bytes, const std::string& name)
      : file_(bytes, name), name_(printable(name)), text_(file_.text()) {
    const Encoding encoding = encoding_of(bytes);
    if (encoding == Encoding::kWide) tolerate("text that is not UTF-8");
    if (encoding == Encoding::kMarkedUtf8) tolerate("a byte-order mark");
  }

  NetworkFile read() {
    mask_foreign_bytes();
    const Value top = parse();
    std::vector<Entry> entries;
    for (const Value& entry : host_array(top).children) entries.push_back(read_entry(entry));
    std::stable_sort(entries.begin(), entries.end(),
                     [](const Entry& a, const Entry& b) { return a.rank < b.rank; });
    check_ranks(entries);
    check_addresses(entries);

    NetworkFile network;
    for (Entry& entry : entries) {
      network.hosts.push_back(std::move(entry.host));
      network.devices.push_back(std::move(entry.device));
    }
    if (!tolerated_.empty()) {
      network.warning = fmt::format("{}: an ibverbs-rs rank would refuse this file, which has {}",
                                    name_, fmt::join(tolerated_, ", "));
    }
    return network;
  }

 private:
  size_t line_of(const Value& value) const {
    return line_at(text_, value.raw.data() - text_.data());
  }

  Error error_at(const Value& value, std::string_view cause) const {
    return file_.error_on(line_of(value), cause);
  }

  void tolerate(const std::string& form) {
    if (std::find(tolerated_.begin(), tolerated_.end(), form) == tolerated_.end()) {
      tolerated_.push_back(form);
    }
  }

  // A "comment" in a Windows code page is no reason to stop, and no host name has such bytes.
  void mask_foreign_bytes() {
    for (size_t at = 0; at < text_.size();) {
      const size_t length = utf8_length(std::string_view(text_).substr(at));
      if (length == 0) {
        text_[at] = '?';
        tolerate("text that is not UTF-8");
      }
      at += std::max<size_t>(length, 1);
    }
  }

  Value parse() {
    try {
      return json::parse(text_, {.keep_depth = kEntryDepth,
                                 .max_values = kMostValues,
                                 .tolerate = [this](const char* form) { tolerate(form); }});
    } catch (const json::NumberTooLarge& error) {
      throw file_.error_on(line_at(text_, error.offset), error.what());
    } catch (const json::SyntaxError& error) {
      throw file_.error_on(line_at(text_, error.offset),
                           fmt::format("not valid JSON: {}", error.what()));
    }
  }

  // The member called `name`, in any letter case, or null.
  const Value* member(const Value& object, std::string_view name) {
    const Value* found = nullptr;
    for (const Value& child : object.children) {
      if (lower(trim(child.key)) != name) continue;
      if (found != nullptr) {
        throw error_at(child, fmt::format("the key \"{}\" is repeated (first on line {})", name,
                                          line_of(*found)));
      }
      // To ibverbs-rs a misspelt "comment" is an unknown key, which it ignores.
      if (child.key != name && name != "comment") tolerate("keys in another spelling");
      found = &child;
    }
    return found;
  }

  const Value& required(const Value& entry, std::string_view name) {
    if (const Value* found = member(entry, name)) return *found;
    throw error_at(entry, fmt::format("this host has no \"{}\"", name));
  }

  const Value& host_array(const Value& top) {
    const Value* hosts = top.type == Type::kObject ? member(top, "hosts") : nullptr;
    if (hosts == nullptr || hosts->type != Type::kArray) {
      throw error_at(hosts == nullptr ? top : *hosts,
                     R"(expected {"hosts": [{"hostname": ..., "port": ..., "rankid": ...}, ...]})");
    }
    if (hosts->children.empty()) throw error_at(*hosts, "the list of hosts is empty");
    return *hosts;
  }

  uint64_t number(const Value& value, uint64_t least, uint64_t most) {
    std::string_view digits = value.raw;
    if (value.type == Type::kString) {
      digits = trim(value.string);
      tolerate("quoted numbers");
    }
    // Spreadsheets and data frames write 10000 as 10000.0, but 10.000 is ten thousand to some.
    if (digits.ends_with(".0")) {
      digits.remove_suffix(2);
      tolerate("numbers with a decimal point");
    }
    const bool whole = !digits.empty() && digits.size() < 20 &&
                       digits.find_first_not_of("0123456789") == std::string_view::npos;
    if (whole && parse_number(digits) >= least && parse_number(digits) <= most) {
      return parse_number(digits);
    }
    throw error_at(value, fmt::format("{} must be a whole number from {} to {}, not {}",
                                      quote(value.key), least, most, excerpt(value)));
  }

  static std::string excerpt(const Value& value) { return printable(value.raw.substr(0, 64)); }

  std::string string(const Value& value) {
    if (value.type != Type::kString) {
      throw error_at(value,
                     fmt::format("{} must be a string, not {}", quote(value.key), excerpt(value)));
    }
    if (trim(value.string) != value.string) tolerate("spaces around a name");
    return std::string(trim(value.string));
  }

  std::string hostname(const Value& value) {
    std::string host = string(value);
    if (host.starts_with('[') && host.ends_with(']')) {
      host = host.substr(1, host.size() - 2);
      tolerate("an address in brackets");
    }
    if (is_valid_host(host)) return host;
    throw error_at(value, fmt::format("{} is not a host name or an address", quote(host)));
  }

  Entry read_entry(const Value& source) {
    if (source.type != Type::kObject) {
      throw error_at(source, fmt::format("a host must be an object, not {}", excerpt(source)));
    }
    Entry entry{.source = &source};
    entry.host.host = hostname(required(source, "hostname"));
    entry.host.port = number(required(source, "port"), 1, UINT16_MAX);
    entry.rank = number(required(source, "rankid"), 0, kDefaultMaxRanks - 1);
    if (const Value* device = member(source, "ibdev"); device && device->type != Type::kNull) {
      entry.device = string(*device);
    } else {
      tolerate("a host with no \"ibdev\"");
    }
    const Value* comment = member(source, "comment");
    if (comment && comment->key == "comment" && comment->type != Type::kString) {
      tolerate("a \"comment\" that is not a string");
    }
    return entry;
  }

  void check_ranks(const std::vector<Entry>& sorted) const {
    if (sorted[0].rank != 0) {
      throw error_at(
          *sorted[0].source,
          fmt::format("the first rank is {}, but ranks must start at 0", sorted[0].rank));
    }
    for (Rank rank = 1; rank < sorted.size(); rank++) {
      const Entry& entry = sorted[rank];
      if (entry.rank < rank) {
        throw error_at(*entry.source, fmt::format("rank {} is listed twice (first on line {})",
                                                  entry.rank, line_of(*sorted[rank - 1].source)));
      }
      if (entry.rank > rank) {
        throw error_at(*entry.source, fmt::format("there is a gap in the ranks: {} is followed by "
                                                  "{}, and rank {} is missing",
                                                  rank - 1, entry.rank, rank));
      }
    }
  }

  void check_addresses(const std::vector<Entry>& entries) const {
    std::map<std::string, const Entry*> owners;
    for (const Entry& entry : entries) {
      const Entry& owner = *owners.emplace(canonical(entry.host), &entry).first->second;
      if (&owner == &entry) continue;
      throw error_at(
          *entry.source,
          fmt::format("ranks {} (line {}) and {} both use {}; give each its own port", owner.rank,
                      line_of(*owner.source), entry.rank, entry.host.text()));
    }
  }

  InputFile file_;
  std::string name_;
  std::string text_;
  std::vector<std::string> tolerated_;
};

}  // namespace

NetworkFile parse_network_file(std::string_view bytes, const std::string& file_name) {
  return Reader(bytes, file_name).read();
}

NetworkFile load_network_file(const std::string& path) {
  return parse_network_file(read_input(path, kLargestFile), path);
}

}  // namespace rdzv
