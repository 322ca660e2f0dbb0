#include "client/verbs/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "client/verbs/endpoint.hpp"
#include "common/parse_error.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::verbs {
namespace {

constexpr size_t kShortestOptions = offsetof(rdzv_verbs_options, max_inline) + sizeof(int32_t);
constexpr size_t kImplausibleSize = 4096;

template <class T>
void take(T& value, int32_t given, const char* name,
          int64_t most = std::min<int64_t>(std::numeric_limits<T>::max(), INT32_MAX)) {
  if (given == -1) return;
  if (given < 0 || given > most) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("the option {} is {}, but must be from 0 to {}", name, given, most));
  }
  value = static_cast<T>(given);
}

// A setting's text, and where it came from.
struct Given {
  std::string text;
  std::string source;
};

Given given(const char* text, const char* source) { return {text == nullptr ? "" : text, source}; }

// Hands the first candidate that is set to `parse`.
void parse_first(std::initializer_list<Given> candidates,
                 const std::function<void(const Given&)>& parse) {
  for (const Given& candidate : candidates) {
    if (candidate.text.empty()) continue;
    try {
      return parse(candidate);
    } catch (const ParseError& error) {
      throw Error(RDZV_INVALID_ARGUMENT, fmt::format("{}: {}", candidate.source, error.what()));
    }
  }
}

DeviceName parse_device(std::string_view text) {
  const size_t colon = text.find(':');
  DeviceName name{std::string(text.substr(0, colon))};
  if (colon != std::string::npos) name.port = parse_number(text.substr(colon + 1), UINT8_MAX);
  // The two signs have a meaning in NCCL_IB_HCA, from which such a list is often copied.
  if (name.device.empty() || (colon != std::string::npos && name.port == 0) ||
      text.starts_with('^') || text.starts_with('=')) {
    throw ParseError(quote(text) + " is not a device like mlx5_0 or mlx5_0:1");
  }
  return name;
}

// Keys and traffic classes are often written in hexadecimal.
uint64_t parse_decimal_or_hex(std::string_view text, uint64_t most) {
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  const char* last = text.data() + text.size();
  uint64_t value = 0;
  const auto [end, error] =
      std::from_chars(text.data() + (hex ? 2 : 0), last, value, hex ? 16 : 10);
  if (error == std::errc() && end == last && value <= most) return value;
  throw ParseError(fmt::format("{} is not a whole number from 0 to {}", quote(text), most));
}

bool read_switch(const Variables& variables, const char* name, bool fallback) {
  parse_first({given(variables(name), name)}, [&](const Given& g) {
    const std::string_view text = trim(g.text);
    if (text != "0" && text != "1") throw ParseError(quote(text) + " is neither 0 nor 1");
    fallback = text == "1";
  });
  return fallback;
}

void check_flags(uint64_t flags) {
  constexpr uint64_t kOrderings = RDZV_VERBS_RELAXED_ORDERING | RDZV_VERBS_STRICT_ORDERING;
  constexpr uint64_t kKnown =
      RDZV_VERBS_PROVE | RDZV_VERBS_CHANNEL | RDZV_VERBS_DMABUF | RDZV_VERBS_NO_PROBE | kOrderings;
  if ((flags & ~kKnown) != 0) {
    throw Error(RDZV_UNSUPPORTED, "the options have a flag that this release does not know");
  }
  if ((flags & kOrderings) == kOrderings) {
    throw Error(RDZV_INVALID_ARGUMENT, "the options ask for both relaxed and strict ordering");
  }
}

std::optional<Dmabuf> read_dmabuf(const rdzv_verbs_options& options) {
  if ((options.flags & RDZV_VERBS_DMABUF) == 0) {
    if (options.dmabuf_fd <= 0 && options.dmabuf_offset == 0) return std::nullopt;
    throw Error(RDZV_INVALID_ARGUMENT, options.dmabuf_fd > 0
                                           ? "the option dmabuf_fd needs the flag RDZV_VERBS_DMABUF"
                                           : "the option dmabuf_offset needs dmabuf_fd");
  }
  if (options.dmabuf_fd < 0 || options.dmabuf_fd > INT32_MAX) {
    throw Error(
        RDZV_INVALID_ARGUMENT,
        fmt::format("the option dmabuf_fd is {}, which is no descriptor", options.dmabuf_fd));
  }
  return Dmabuf{static_cast<int>(options.dmabuf_fd), options.dmabuf_offset};
}

}  // namespace

uint16_t parse_pkey(std::string_view text) {
  const uint16_t key = parse_decimal_or_hex(text, UINT16_MAX);
  if (partition_of(key) != 0) return key;
  throw ParseError(quote(text) + " is no partition key. Give a key such as 0x8001, not its index");
}

rdzv_verbs_options read_options(const rdzv_verbs_options* given) {
  rdzv_verbs_options options = RDZV_VERBS_OPTIONS_INIT;
  if (given == nullptr) return options;
  const size_t size = given->struct_size;
  if (size < kShortestOptions || size % alignof(rdzv_verbs_options) != 0 ||
      size > kImplausibleSize) {
    throw Error(
        RDZV_INVALID_ARGUMENT,
        fmt::format("the options' struct_size is {}. Start from RDZV_VERBS_OPTIONS_INIT", size));
  }
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  for (size_t at = sizeof options; at < size; at++) {
    if (bytes[at] == 0) continue;
    throw Error(RDZV_UNSUPPORTED, "the options set a member that this release does not know");
  }
  std::memcpy(&options, given, std::min(sizeof options, size));
  return options;
}

PortSpec read_spec(const rdzv_verbs_options& options, const std::string& ibdev,
                   const Variables& variables) {
  const auto variable = [&](const char* name) { return given(variables(name), name); };
  PortSpec spec;
  parse_first({given(options.device, "the option device"),
               {ibdev, "the network file's ibdev"},
               variable("RDMA_RENDEZVOUS_DEVICE")},
              [&](const Given& list) {
                spec.device_source = list.source;
                for (const std::string_view name : split(list.text, ',')) {
                  spec.devices.push_back(parse_device(trim(name)));
                }
              });

  // An index and a subnet answer the same question, so either option hides both variables.
  Given index{options.gid_index == -1 ? "" : std::to_string(options.gid_index),
              "the option gid_index"};
  Given subnet = given(options.gid_subnet, "the option gid_subnet");
  if (index.text.empty() && subnet.text.empty()) {
    index = variable("RDMA_RENDEZVOUS_GID_INDEX");
    subnet = variable("RDMA_RENDEZVOUS_GID_SUBNET");
    spec.gid_index_of_site = true;
  }
  parse_first({index}, [&](const Given& g) { spec.gid_index = parse_number(g.text, UINT8_MAX); });
  parse_first({subnet}, [&](const Given& g) { spec.subnet = Subnet::parse(g.text); });
  spec.subnet_text = trim(subnet.text);
  spec.partition = read_partition(options, variables);
  if (options.gpu != nullptr) spec.gpu = options.gpu;
  return spec;
}

PartitionSpec read_partition(const rdzv_verbs_options& options, const Variables& variables) {
  PartitionSpec spec;
  if (options.pkey_index != -1) {
    take(spec.index.emplace(), options.pkey_index, "pkey_index");
    return spec;
  }
  parse_first({{options.pkey == 0 ? "" : fmt::format("{:#x}", options.pkey), "the option pkey"},
               given(variables("RDMA_RENDEZVOUS_PKEY"), "RDMA_RENDEZVOUS_PKEY")},
              [&](const Given& key) { spec.key = parse_pkey(key.text); });
  return spec;
}

PortSpec read_spec(const rdzv_verbs_options& options, const rdzv_job* job) {
  return read_spec(options, job == nullptr ? "" : rdzv_job_device(job), secure_getenv);
}

std::optional<uint32_t> launchers_local_rank(const rdzv_job* job) {
  const int64_t rank = job == nullptr ? -1 : rdzv_job_position(job);
  return rank < 0 ? std::nullopt : std::optional<uint32_t>(rank);
}

Tuning read_tuning(const rdzv_verbs_options& options, const Variables& variables) {
  if (options.mtu != -1 && !is_mtu(options.mtu)) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("the option mtu is {}, but must be {}", options.mtu, kMtuChoices));
  }
  Tuning tuning;
  const auto site_default = [&](uint8_t& value, const char* name, uint8_t most) {
    parse_first({given(variables(name), name)},
                [&](const Given& g) { value = parse_decimal_or_hex(g.text, most); });
  };
  if (options.service_level == -1) {
    site_default(tuning.service_level, "RDMA_RENDEZVOUS_SERVICE_LEVEL", 15);
  }
  if (options.traffic_class == -1) {
    site_default(tuning.traffic_class, "RDMA_RENDEZVOUS_TRAFFIC_CLASS", 255);
  }
  take(tuning.mtu, options.mtu, "mtu");
  if (options.read_depth != -1) take(tuning.read_depth.emplace(), options.read_depth, "read_depth");
  take(tuning.ack_timeout, options.ack_timeout, "ack_timeout", 31);
  take(tuning.retry_count, options.retry_count, "retry_count", 7);
  take(tuning.rnr_retry, options.rnr_retry, "rnr_retry", 7);
  take(tuning.rnr_timer, options.rnr_timer, "rnr_timer", 31);
  take(tuning.service_level, options.service_level, "service_level", 15);
  take(tuning.traffic_class, options.traffic_class, "traffic_class");
  take(tuning.hop_limit, options.hop_limit, "hop_limit");
  take(tuning.access, options.access, "access");
  tuning.access_given = options.access != -1;
  tuning.answer_timeout_given = options.answer_timeout_ms != 0;
  if (tuning.answer_timeout_given) tuning.answer_timeout = from_ms(options.answer_timeout_ms);
  check_flags(options.flags);
  const auto has = [&](uint64_t flag) { return (options.flags & flag) != 0; };
  tuning.relaxed_ordering = has(RDZV_VERBS_RELAXED_ORDERING) ||
                            (!has(RDZV_VERBS_STRICT_ORDERING) &&
                             read_switch(variables, "RDMA_RENDEZVOUS_RELAXED_ORDERING", false));
  tuning.probe = !has(RDZV_VERBS_NO_PROBE) && read_switch(variables, "RDMA_RENDEZVOUS_PROBE", true);
  tuning.dmabuf = read_dmabuf(options);
  return tuning;
}

Shape read_shape(const rdzv_verbs_options& options) {
  check_flags(options.flags);
  const auto count = [](uint32_t value, const char* name, uint32_t most) {
    if (value <= most) return std::max(value, 1U);
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("the option {} is {}, but must be at most {}", name, value, most));
  };
  return {count(options.rails, "rails", kMostRails),
          count(options.queue_pairs, "queue_pairs", kMostQueuePairs),
          (options.flags & RDZV_VERBS_PROVE) != 0};
}

ibv_qp_cap read_capacity(const rdzv_verbs_options& options) {
  ibv_qp_cap capacity{.max_send_wr = 64, .max_recv_wr = 64, .max_send_sge = 1};
  take(capacity.max_send_wr, options.send_depth, "send_depth");
  take(capacity.max_recv_wr, options.recv_depth, "recv_depth");
  take(capacity.max_send_sge, options.max_sge, "max_sge");
  take(capacity.max_inline_data, options.max_inline, "max_inline");
  capacity.max_recv_sge = capacity.max_send_sge;
  return capacity;
}

}  // namespace rdzv::verbs
