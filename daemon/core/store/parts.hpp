// What both sides of a store are given, and how they keep values.
#pragma once

#include <algorithm>

#include "common/text.hpp"
#include "daemon/core/net/peers.hpp"
#include "daemon/core/report/history.hpp"
#include "daemon/core/runtime/journal.hpp"
#include "proto/store_mesh.hpp"

namespace rdzv::store {

// Takes the messages that this daemon sends to itself as they are.
class Loopback {
 public:
  virtual void take_own(Uid uid, Message message) = 0;

 protected:
  ~Loopback() = default;
};

struct Parts {
  Scheduler& scheduler;
  Io& io;
  const Self& self;
  Ledger& ledger;
  Peers& peers;
  History& history;
  Journal& journal;
  Loopback& loopback;

  uint64_t largest_values() const {
    return std::min<uint64_t>(self.settings.max_payload, kLargestValues);
  }

  // The value in a buffer that is charged, and that holds little else.
  Value keep(Uid uid, Value value) const {
    const size_t size = value.data.size();
    if (value.data.footprint() > size + size / 8 + 256) {
      value.data = Bytes(std::string(value.data.view()));
    }
    ledger.charge(uid, value.data);
    return value;
  }
};

// Which store at one root.
struct Name {
  Uid uid = 0;
  bool of_job = false;
  std::string text;
  std::string job;  // the name of the job whose store it is, if that is known

  bool operator<(const Name& other) const {
    return std::tie(uid, of_job, text) < std::tie(other.uid, other.of_job, other.text);
  }
  // With the digest of any secret.
  std::string shown() const { return job.empty() ? text : name_with_secret(job, digest_of(text)); }
  std::string title() const {
    return (job.empty() ? "store " : "the store of job ") + quote(public_name(shown()));
  }
  // A store counts as one of its user's jobs. No job's key starts with two NULs.
  std::string quota_key() const { return std::string(2, '\0') + (of_job ? "j" : "n") + text; }
};

// How long a root lets a host use its cache.
inline Duration lease_time(const Self& self) { return self.settings.peer_timeout / 5; }

// A key that is looked up, copied or freed.
constexpr Effort kEffortPerKey = 10 * kEffortPerItem;

}  // namespace rdzv::store
