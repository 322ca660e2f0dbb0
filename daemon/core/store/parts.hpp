// What both sides of a store are given, and how they keep values.
#pragma once

#include <algorithm>

#include "daemon/core/net/peers.hpp"
#include "daemon/core/report/history.hpp"
#include "proto/store.hpp"

namespace rdzv::store {

struct Parts {
  Scheduler& scheduler;
  const Self& self;
  Ledger& ledger;
  Peers& peers;
  History& history;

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

  bool operator<(const Name& other) const {
    return std::tie(uid, of_job, text) < std::tie(other.uid, other.of_job, other.text);
  }
  // A store counts as one of its user's jobs. No job's key starts with two NULs.
  std::string quota_key() const { return std::string(2, '\0') + (of_job ? "j" : "n") + text; }
};

// A key that is looked up, copied or freed.
constexpr Effort kEffortPerKey = 10 * kEffortPerItem;

}  // namespace rdzv::store
