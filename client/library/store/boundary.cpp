#include "client/library/store/boundary.hpp"

#include <fmt/core.h>

#include <cstring>
#include <span>

#include "client/library/arguments.hpp"
#include "common/json.hpp"

rdzv_entries::rdzv_entries(rdzv::store::Entries found)
    : entries(std::move(found.entries)), wrote(found.wrote) {
  values.reserve(entries.size());
  for (rdzv::store::Entry& entry : entries) {
    values.emplace_back(std::exchange(entry.value.data, {}).view());
  }
}

namespace rdzv::store {
namespace {

template <class Struct>
Struct read_struct(const Struct* given, const char* name) {
  require_pointer(given, name);
  constexpr size_t kImplausible = 4096;
  const size_t size = given->struct_size;
  if (size < sizeof(Struct) || size > kImplausible) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("the struct_size of `{}` is {}. Set it with sizeof", name, size));
  }
  const std::string_view bytes(reinterpret_cast<const char*>(given), size);
  if (bytes.find_first_not_of('\0', sizeof(Struct)) != std::string_view::npos) {
    throw Error(RDZV_UNSUPPORTED, fmt::format("`{}` sets a member that librdma-rendezvous {} does "
                                              "not know. Upgrade the library",
                                              name, rdzv_version()));
  }
  return *given;
}

void check_flags(uint64_t flags, uint64_t known) {
  if ((flags & ~known) == 0) return;
  throw Error(RDZV_UNSUPPORTED, "a flag is set that this release does not know for that call");
}

Write write_from(const rdzv_store_request& request, Edit edit, const Client& client) {
  Write write{edit, {}, (request.flags & RDZV_OWNED) != 0};
  for (const rdzv_entry& entry : std::span(request.entries, request.count)) {
    const bool has_value = edit != Edit::kAdd && edit != Edit::kDelete;
    write.items.push_back(
        {key_from(entry.key), has_value ? value_from(entry.value, client) : Value()});
  }
  if (edit == Edit::kAdd) write.amount = static_cast<uint64_t>(request.amount);
  write.or_absent = (request.flags & (RDZV_OR_ABSENT | RDZV_IF_ABSENT)) != 0;
  if (compares(edit) && (request.flags & RDZV_IF_ABSENT) == 0) {
    write.expected = value_from(request.expected, client);
  }
  return write;
}

}  // namespace

std::shared_ptr<Client> connect(Open open, const std::string& socket, Duration timeout,
                                StoreId known) {
  auto client = std::make_shared<Client>(std::move(open), socket, timeout, known);
  const Client::Lock lock(*client);
  client->catch_up();
  return client;
}

void wait_until_open(const std::shared_ptr<Client>& client) {
  Client::Lock lock(*client);
  client->catch_up();
  Opening(client, client->timeout()).run(lock);
}

std::string key_from(const char* key, const char* name) {
  require_pointer(key, name);
  std::string text = key;
  check_key(text);
  return text;
}

Value value_from(const rdzv_value& value, const Client& client) {
  const Kind kind = read_kind(value.kind);
  if (value.size > kLargestValues) throw values_too_large(value.size, kLargestValues, "");
  const std::string_view data = payload_at(value.data, value.size);
  try {
    if (kind == Kind::kJson) json::validate(data, client.max_json_depth());
  } catch (const json::TooDeep&) {
    throw Error(RDZV_TOO_LARGE, "the value is nested deeper than max-json-depth allows");
  } catch (const json::SyntaxError& cause) {
    throw Error(RDZV_BAD_JSON, fmt::format("the value is not valid JSON, at byte {}: {}",
                                           cause.offset, cause.what()));
  }
  return {kind, Bytes(std::string(data))};
}

Time end_of_wait(int64_t wait_ms) { return monotonic_now() + read_wait(wait_ms); }

Duration timeout_from(int64_t timeout_ms, const Client& client) {
  if (timeout_ms < 0) throw Error(RDZV_INVALID_ARGUMENT, "a timeout cannot be negative");
  return timeout_ms == 0 ? client.timeout() : from_ms(timeout_ms);
}

rdzv_store_options read_options(const rdzv_store_options* given) {
  if (given == nullptr) return RDZV_STORE_OPTIONS_INIT;
  const rdzv_store_options options = read_struct(given, "options");
  check_flags(options.flags, RDZV_STORE_NO_WAIT);
  return options;
}

rdzv_store_request read_request(const rdzv_store_request* given) {
  return read_struct(given, "request");
}

std::unique_ptr<Call> make_call(const std::shared_ptr<Client>& client,
                                const rdzv_store_request& request) {
  const int64_t operation = request.operation;
  const Duration timeout = timeout_from(request.timeout_ms, *client);
  if (request.count > 0) require_pointer(request.entries, "entries");
  if (operation >= RDZV_STORE_ADD && operation <= RDZV_STORE_SET_IF && request.count != 1) {
    throw Error(RDZV_INVALID_ARGUMENT, "that operation takes one entry");
  }
  const bool sets = operation >= RDZV_STORE_SET && operation <= RDZV_STORE_COMPARE_SET;
  check_flags(request.flags,
              (sets ? RDZV_OWNED : 0) | (operation == RDZV_STORE_COMPARE_SET ? RDZV_OR_ABSENT : 0) |
                  (operation == RDZV_STORE_SET_IF ? RDZV_OWNED | RDZV_IF_ABSENT : 0));
  const auto writing = [&](Edit edit) {
    return std::make_unique<Writing>(client, timeout, write_from(request, edit, *client));
  };
  switch (operation) {
    case RDZV_STORE_OPEN: return std::make_unique<Opening>(client, timeout);
    case RDZV_STORE_GET:
    case RDZV_STORE_WAIT:
    case RDZV_STORE_CHECK: {
      Read read{{}, operation != RDZV_STORE_CHECK, operation == RDZV_STORE_GET};
      for (const rdzv_entry& entry : std::span(request.entries, request.count)) {
        read.keys.push_back(key_from(entry.key));
      }
      return std::make_unique<Reading>(client, timeout, std::move(read));
    }
    case RDZV_STORE_SET: return writing(Edit::kSet);
    case RDZV_STORE_ADD: return writing(Edit::kAdd);
    case RDZV_STORE_APPEND: return writing(Edit::kAppend);
    case RDZV_STORE_COMPARE_SET: return writing(Edit::kCompareSet);
    case RDZV_STORE_SET_IF: return writing(Edit::kSetIf);
    case RDZV_STORE_DROP: return std::make_unique<Writing>(client, timeout, Discard{});
    case RDZV_STORE_DELETE: return writing(Edit::kDelete);
    case RDZV_STORE_LIST:
    case RDZV_STORE_KEYS:
      return std::make_unique<Listing>(client, timeout, key_from(request.entries->key, "prefix"),
                                       operation == RDZV_STORE_LIST);
    default:
      throw Error(RDZV_UNSUPPORTED,
                  fmt::format("librdma-rendezvous {} has no operation {} on a store",
                              rdzv_version(), operation));
  }
}

}  // namespace rdzv::store
