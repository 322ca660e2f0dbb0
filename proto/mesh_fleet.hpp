// The messages of the mesh protocol that let one host list and cancel the jobs of others.
#pragma once

#include "proto/mesh_values.hpp"

namespace rdzv::mesh {

// Has the root end a job, or evict some of its ranks.
struct Cancel {
  static constexpr uint32_t kType = 82;
  JobName name;
  JobId job = 0;  //  0 until it has started
  Error error;    // whose ranks are those to evict, if its code is RDZV_EVICTED
  static void fields(auto& self, auto& visit) { visit(self.name, self.job, self.error); }
};

// A job has been cancelled, so the host gives its ranks the error and disconnects them.
struct Evict {
  static constexpr uint32_t kType = 83;
  JobName name;
  JobId job = 0;
  Error error;
  static void fields(auto& self, auto& visit) { visit(self.name, self.job, self.error); }
};

// A request that a process on the sender's host makes of the receiver. Answered by QueryReply.
struct Query {
  static constexpr uint32_t kType = 84;
  uint64_t serial = 0;
  Uid uid = 0;
  uint32_t pid = 0;
  std::string request;  // a message of the local protocol, with no frame
  static void fields(auto& self, auto& visit) {
    visit(self.serial, self.uid, self.pid, self.request);
  }
};

struct QueryReply {
  static constexpr uint32_t kType = 85;
  uint64_t serial = 0;
  Bytes reply;  // likewise
  static void fields(auto& self, auto& visit) { visit(self.serial, self.reply); }
};

}  // namespace rdzv::mesh
