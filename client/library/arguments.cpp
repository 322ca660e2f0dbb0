#include "client/library/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

namespace rdzv {
namespace {

// Keeps a call within a frame. The daemon's own limit, max-payload, is normally far lower.
constexpr size_t kTooLarge = size_t{1} << 31;

// The shortest options that a program can have been built with end with `context`.
constexpr size_t kFirstOptionsSize = offsetof(rdzv_options, context) + sizeof(void*);

Error too_large() {
  return {RDZV_TOO_LARGE, "a call cannot carry 2 GiB or more, whatever the daemon's max-payload"};
}

}  // namespace

// A C caller may have stored any number, which C++ must not load as the enum.
Kind read_kind(const rdzv_kind& given) {
  unsigned number = 0;
  static_assert(sizeof number == sizeof given);
  std::memcpy(&number, &given, sizeof number);
  if (number == RDZV_BYTES) return Kind::kBytes;
  if (number == RDZV_JSON) return Kind::kJson;
  throw Error(RDZV_INVALID_ARGUMENT,
              fmt::format("a payload's kind is RDZV_BYTES or RDZV_JSON, not {}", number));
}

std::string_view payload_at(const void* data, size_t size) {
  if (size == 0) return {};
  require_pointer(data, "data");
  return {static_cast<const char*>(data), size};
}

void require_pointer(const void* pointer, const char* name) {
  if (pointer == nullptr) throw Error(RDZV_INVALID_ARGUMENT, fmt::format("`{}` is NULL", name));
}

Duration read_wait(int64_t wait_ms) {
  if (wait_ms < RDZV_FOREVER) {
    throw Error(RDZV_INVALID_ARGUMENT, "a time to wait is RDZV_FOREVER, or at least 0");
  }
  // A century, which no clock's arithmetic overflows on.
  return wait_ms == RDZV_FOREVER ? 100 * kLongestDuration : from_ms(wait_ms);
}

rdzv_options read_options(const rdzv_options* given) {
  rdzv_options options = RDZV_OPTIONS_INIT;
  if (given == nullptr) return options;
  constexpr size_t kImplausible = 4096;
  const size_t size = given->struct_size;
  if (size < kFirstOptionsSize || size % alignof(rdzv_options) != 0 || size > kImplausible) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("the options' struct_size is {}. Start from RDZV_OPTIONS_INIT", size));
  }
  const std::string_view bytes(reinterpret_cast<const char*>(given), size);
  if (bytes.find_first_not_of('\0', sizeof options) != std::string_view::npos) {
    throw Error(RDZV_UNSUPPORTED, fmt::format("an option is set that librdma-rendezvous {} does "
                                              "not know. Upgrade the library",
                                              rdzv_version()));
  }
  std::memcpy(&options, given, std::min(size, sizeof options));
  options.struct_size = sizeof options;
  return options;
}

local::Call exchange_call(const Participant& job, const rdzv_kind& kind, const void* data,
                          size_t size) {
  if (size >= kTooLarge) throw too_large();
  local::Call call{.operation = Operation::kExchange, .is_value = true};
  call.parts.push_back({job.rank(), read_kind(kind), Bytes(std::string(payload_at(data, size)))});
  return call;
}

local::Call each_call(const Participant& job, const rdzv_part* parts, size_t count) {
  if (job.is_pairwise()) {
    throw Error(RDZV_UNSUPPORTED,
                fmt::format("the pairwise protocol has no per-peer exchange. If every rank uses "
                            "rdma-rendezvous, run the network file as a mesh job ({})",
                            job.words().mesh));
  }
  if (count > 0) require_pointer(parts, "parts");
  const std::span given(parts, count);
  size_t total = 0;
  for (const rdzv_part& part : given) {
    if (part.rank >= job.size()) {
      throw Error(RDZV_INVALID_RANK,
                  fmt::format("a part is addressed to rank {}, but the job's ranks are 0 to {}",
                              part.rank, job.size() - 1),
                  {part.rank});
    }
    if (part.size >= kTooLarge - total) throw too_large();
    total += part.size;
  }

  local::Call call{.operation = Operation::kEach};
  call.parts.reserve(count);
  std::string joined;
  joined.reserve(total);
  for (const rdzv_part& part : given) joined.append(payload_at(part.data, part.size));
  const Bytes all(std::move(joined));
  size_t offset = 0;
  for (const rdzv_part& part : given) {
    call.parts.push_back({part.rank, read_kind(part.kind), all.slice(offset, part.size)});
    offset += part.size;
  }
  std::ranges::sort(call.parts, {}, &Part::rank);
  const auto twice = std::ranges::adjacent_find(call.parts, {}, &Part::rank);
  if (twice != call.parts.end()) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("two parts are addressed to rank {}; give at most one", twice->rank),
                {twice->rank});
  }
  return call;
}

}  // namespace rdzv
