// The command "store": its first word says what to do.
#include <fmt/core.h>

#include <array>
#include <charconv>

#include "client/cli/output.hpp"
#include "client/cli/store_options.hpp"
#include "common/json.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::cli {
namespace {

using rdma_rendezvous::Entry;
using rdma_rendezvous::Store;
using rdma_rendezvous::Value;

struct StoreArguments : StoreOptions {
  std::string action;
  std::vector<std::string> words;
  std::optional<std::string> expected;
  bool hold = false;

  std::string prefix() const { return words.empty() ? "" : words[0]; }
};

// Waits out an outage, after which the library takes up where it was.
void despite_outages(const auto& step) {
  while (true) {
    try {
      step();
    } catch (const rdma_rendezvous::Error& error) {
      if (error.code() != RDZV_TIMEOUT && error.code() != RDZV_NO_DAEMON) throw;
      say(std::string("warning: ") + error.what());
    }
  }
}

void set(const StoreArguments& arguments) {
  const Value value = read_value(arguments);
  Store store = open_store(arguments);
  store.set(arguments.words[0], value, arguments.hold ? RDZV_OWNED : 0);
  if (arguments.hold) despite_outages([&] { store.poll(rdma_rendezvous::kForever); });
}

void get(const StoreArguments& arguments) {
  for (const Entry& entry : open_store(arguments).get_many(arguments.words)) {
    print(value_json(entry.value) + '\n');
  }
}

void add(const StoreArguments& arguments) {
  const std::string& text = arguments.words[1];
  int64_t amount = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), amount);
  if (fault != std::errc() || end != text.data() + text.size()) {
    throw Error(RDZV_INVALID_ARGUMENT, quote(text) + " is not a whole number of 64 bits");
  }
  print(fmt::format("{}\n", open_store(arguments).add(arguments.words[0], amount)));
}

void append(const StoreArguments& arguments) {
  StoreOptions as_bytes = arguments;
  as_bytes.payload.bytes = true;
  const Value value = read_value(as_bytes);
  open_store(arguments).append(arguments.words[0], value.data);
}

void compare_set(const StoreArguments& arguments) {
  const Value value = read_value(arguments);
  const std::string& key = arguments.words[0];
  Value expected{RDZV_JSON, arguments.expected.value_or("")};
  try {
    json::validate(expected.data, kDeepestJson);
  } catch (const json::SyntaxError&) {
    expected.kind = RDZV_BYTES;
  }
  Store store = open_store(arguments);
  if (expected.data.empty() && store.set_if(key, std::nullopt, value)) return;
  if (store.set_if(key, expected, value)) return;
  throw Error(RDZV_MISMATCH, fmt::format("key {} was not set: it {}", quote(key),
                                         store.check({key}) ? "holds another value" : "is absent"));
}

void drop(const StoreArguments& arguments) {
  StoreOptions named = arguments;
  if (!arguments.words.empty()) {
    if (!named.store.name.empty() && named.store.name != arguments.words[0]) {
      throw Error(RDZV_INVALID_ARGUMENT, "give the store's name once, without --store");
    }
    named.store.name = arguments.words[0];
  }
  if (named.store.name.empty()) {
    throw Error(RDZV_INVALID_ARGUMENT, "the usage is: rdma-rendezvous store drop STORE");
  }
  open_store(named).drop();
}

void erase(const StoreArguments& arguments) {
  print(open_store(arguments).erase(arguments.words[0]) ? "true\n" : "false\n");
}

// JSON holds only UTF-8. Any other byte becomes U+FFFD and two hex digits, and so do those of
// U+FFFD itself, so that keys stay apart.
std::string as_text(std::string_view key) {
  constexpr std::string_view kMark = "\xef\xbf\xbd";
  std::string text;
  while (!key.empty()) {
    const size_t length = key.starts_with(kMark) ? 0 : utf8_length(key);
    text += length != 0 ? std::string(key.substr(0, length))
                        : fmt::format("{}{:02x}", kMark, static_cast<uint8_t>(key[0]));
    key.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

void list(const StoreArguments& arguments) {
  std::vector<Entry> entries = open_store(arguments).list(arguments.prefix());
  if (arguments.json) {
    std::vector<std::pair<std::string_view, std::string>> members;
    members.reserve(entries.size());
    for (Entry& entry : entries) {
      entry.key = as_text(entry.key);
      members.emplace_back(entry.key, value_json(entry.value));
    }
    return print(json::object(members) + '\n');
  }
  std::vector<std::vector<std::string>> rows{{"KEY", "REVISION", "OWNED-SINCE", "VALUE"}};
  for (const Entry& entry : entries) {
    rows.push_back({entry.key, std::to_string(entry.revision),
                    entry.owned_since != 0 ? std::to_string(entry.owned_since) : "-",
                    value_json(entry.value)});
  }
  print_table(std::move(rows));
}

std::string change_line(const Entry& entry, bool as_json) {
  constexpr std::array kNames{"put", "deleted", "synced", "reset"};
  std::string text = kNames.at(entry.change);
  std::vector<std::pair<std::string_view, std::string>> members{{"change", json::string(text)}};
  if (entry.change <= RDZV_DELETED) {
    text += ' ' + entry.key;
    members.emplace_back("key", json::string(as_text(entry.key)));
    members.emplace_back("owned_since",
                         entry.owned_since != 0 ? std::to_string(entry.owned_since) : "null");
  }
  if (entry.change == RDZV_PUT) {
    text += ' ' + members.emplace_back("value", value_json(entry.value)).second;
  }
  members.emplace_back("revision", std::to_string(entry.revision));
  return (as_json ? json::object(members) : printable(text)) + '\n';
}

void watch(const StoreArguments& arguments) {
  Store store = open_store(arguments);
  rdma_rendezvous::Watch changes = store.watch(arguments.prefix());
  despite_outages([&] {
    for (const Entry& entry : changes.next()) print(change_line(entry, arguments.json));
    flush_output();
  });
}

struct Action {
  std::string_view name;
  const char* usage;
  size_t least_words;
  size_t most_words;
  bool takes_data;
  void (*run)(const StoreArguments&);
};

constexpr std::array kActions{
    Action{"set", "KEY --data JSON [--hold]", 1, 1, true, set},
    Action{"get", "KEY...", 1, SIZE_MAX, false, get},
    Action{"add", "KEY N", 2, 2, false, add},
    Action{"append", "KEY --data TEXT", 1, 1, true, append},
    Action{"compare-set", "KEY [--expected TEXT] --data JSON", 1, 1, true, compare_set},
    Action{"delete", "KEY", 1, 1, false, erase},
    Action{"list", "[PREFIX]", 0, 1, false, list},
    Action{"watch", "[PREFIX]", 0, 1, false, watch},
    Action{"drop", "STORE", 0, 1, false, drop},
};

int store(const StoreArguments& arguments) {
  const auto* action = std::ranges::find(kActions, arguments.action, &Action::name);
  if (action == kActions.end()) {
    throw Error(RDZV_INVALID_ARGUMENT,
                quote(arguments.action) + " is not an action. See `rdma-rendezvous store --help`");
  }
  const PayloadOptions& payload = arguments.payload;
  const size_t words = arguments.words.size();
  if (words < action->least_words || words > action->most_words ||
      (!action->takes_data && (payload.data || !payload.file.empty() || payload.bytes)) ||
      (arguments.hold && action->run != set) ||
      (arguments.expected && action->run != compare_set)) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("the usage is: rdma-rendezvous store {} {}{}", action->name,
                            action->usage, action->run == drop ? "" : " --store NAME"));
  }
  action->run(arguments);
  return 0;
}

void declare_store(Parser& parser, StoreArguments& arguments) {
  parser.describe(
      "Set, get, list or watch the keys of a store",
      R"(  rdma-rendezvous store set servers/a --data '{"port":9000}' --hold --store cache --root node1
  rdma-rendezvous store get servers/a --store cache --root node1
  rdma-rendezvous store add workers 1 --store cache --root node1
  rdma-rendezvous store watch servers/ --store cache --root node1
  rdma-rendezvous store drop cache --root node1)");
  parser.text(
      {"action", "ACTION", "set, get, add, append, compare-set, delete, list, watch or drop", true},
      arguments.action);
  parser.words(
      {"key", "KEY", "For add, then a number; for list and watch, a prefix; for drop, the store"},
      arguments.words);
  parser.flag("--hold", "With set: own the key until this command is killed", arguments.hold);
  parser.text_or_empty(
      {"--expected", "TEXT", "With compare-set: what the key must hold, if it exists"},
      arguments.expected);
  declare_store_options(parser, arguments);
}

const Registration kStore("store", declare_store, store);

}  // namespace
}  // namespace rdzv::cli
