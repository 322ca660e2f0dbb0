// rdzv_verbs_options, checked and with its defaults filled in.
#pragma once

#include <rdma_rendezvous/verbs.h>

#include <cstdlib>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/address.hpp"
#include "common/duration.hpp"

namespace rdzv::verbs {

struct DeviceName {
  std::string device;
  unsigned port = 0;  // 0: any

  bool operator==(const DeviceName&) const = default;
};

// An index wins over a key. With neither, the first full member is wanted.
struct PartitionSpec {
  std::optional<uint16_t> index;
  std::optional<uint16_t> key;
};

// Which port, GID and partition are wanted. What is empty is chosen.
struct PortSpec {
  std::vector<DeviceName> devices;
  std::string device_source;  // who asked for those, for messages
  std::optional<unsigned> gid_index;
  bool gid_index_of_site = false;  // from the variable, which may have been meant for other ports
  std::optional<Subnet> subnet;
  std::string subnet_text;
  PartitionSpec partition;
  std::string gpu;  // a PCI address
};

constexpr uint8_t kDefaultReadDepth = 16;

struct Dmabuf {
  int fd;
  uint64_t offset;
};

struct Tuning {
  uint32_t mtu = 4096;
  std::optional<uint8_t> read_depth;  // if unset, connecting keeps what the endpoints say
  uint8_t ack_timeout = 20;
  uint8_t retry_count = 6;  // Soft-RoCE takes 7 to mean for ever
  uint8_t rnr_retry = 7;
  uint8_t rnr_timer = 12;
  uint8_t service_level = 0;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 255;
  uint16_t pkey_index = 0;  // not from the options: it depends on the port's table
  unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  bool access_given = false;
  bool relaxed_ordering = false;
  std::optional<Dmabuf> dmabuf;  // what the buffer is a part of
  Duration answer_timeout = 10s;
  bool answer_timeout_given = false;
  bool probe = true;

  bool zero_based() const { return (access & IBV_ACCESS_ZERO_BASED) != 0; }
};

// What all ranks of a mesh must agree on.
struct Shape {
  uint32_t rails = 1;
  uint32_t queue_pairs = 1;
  bool prove = false;

  bool operator==(const Shape&) const = default;
};

constexpr uint32_t kMostRails = RDZV_VERBS_MAX_RAILS;
constexpr uint32_t kMostQueuePairs = 1024;

using Variables = std::function<const char*(const char*)>;

// Decimal or hexadecimal. Throws ParseError.
uint16_t parse_pkey(std::string_view text);

// These throw Error.

// The caller's struct, which may be shorter or longer, at this library's size. It may be null.
rdzv_verbs_options read_options(const rdzv_verbs_options* given);
// `ibdev` is the network file's, or empty.
PortSpec read_spec(const rdzv_verbs_options& options, const std::string& ibdev,
                   const Variables& variables);
PartitionSpec read_partition(const rdzv_verbs_options& options,
                             const Variables& variables = secure_getenv);
Tuning read_tuning(const rdzv_verbs_options& options, const Variables& variables = secure_getenv);
Shape read_shape(const rdzv_verbs_options& options);
ibv_qp_cap read_capacity(const rdzv_verbs_options& options);

// With the job's "ibdev" and this process's variables. `job` may be null.
PortSpec read_spec(const rdzv_verbs_options& options, const rdzv_job* job);

// This process's position on its host, if that is known yet. `job` may be null.
std::optional<uint32_t> launchers_local_rank(const rdzv_job* job);

}  // namespace rdzv::verbs
