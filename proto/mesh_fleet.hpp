// The messages of the mesh protocol that keep a job's secret, and that let one host list and cancel
// the jobs of others. docs/internals/mesh-protocol.md specifies them.
#pragma once

#include "proto/mesh_census.hpp"

namespace rdzv::mesh {

// A job's id can be guessed, so its hosts show the root that their ranks have the secret.
struct AttendWithSecret {
  static constexpr uint32_t kType = 81;
  std::string digest;
  Attend report;
  static void fields(auto& self, auto& visit) { visit(self.digest, self.report); }
};

// Has the root end a job.
struct Cancel {
  static constexpr uint32_t kType = 82;
  JobName name;
  JobId job = 0;  // what it goes by; 0 until it has started
  Error error;
  static void fields(auto& self, auto& visit) { visit(self.name, self.job, self.error); }
};

// A lasting job has been cancelled, so the host gives its ranks the error and disconnects them.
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
