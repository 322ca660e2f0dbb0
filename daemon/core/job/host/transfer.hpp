// One host's part in one round's all-to-all: what it sends in each step, and what it makes of what
// it gets. A round has up to two passes over the schedule. "Gather" gives every host every share;
// a new job's first round always has it, since that is how hosts learn the placement. "Route" moves
// parcels.
//
// Payloads stay in the buffers that they came in, and are only pointed at. All the work is done in
// slices. Data that does not fit the job throws ParseError, and what is over a limit throws Error.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "daemon/core/job/common/schedule.hpp"
#include "daemon/core/job/host/batch_writer.hpp"
#include "daemon/core/job/host/inbox.hpp"
#include "daemon/core/runtime/routine.hpp"

namespace rdzv {

class Transfer {
 public:
  struct Plan {
    Uid uid = 0;
    mesh::AttemptId attempt = 0;
    mesh::Round round = 0;
    uint32_t size = 0;
    Operation operation = Operation::kExchange;
    std::shared_ptr<const Placement> placement;  // null in a new job's first round
    Rope listing;                                // this host's entry in the roster, in that round
  };
  // A local rank, and its call's parts as they are encoded.
  struct Given {
    Rank rank = 0;
    Bytes parts;
  };
  // Gets a Data that lacks only its job's id.
  using Send = std::function<void(mesh::HostIndex to, mesh::Data data)>;

  Transfer(Task& task, Ledger& ledger, const Self& self, const Schedule& schedule, Inbox& inbox,
           Plan plan, Send send);

  // Resume it from the task, which should also be started whenever the inbox gets data.
  Routine run(std::vector<Given> given);
  const std::vector<mesh::HostIndex>& awaited() const { return awaited_; }

  // Once it has finished.
  Operation operation() const { return plan_.operation; }
  const std::shared_ptr<const Placement>& placement() const { return plan_.placement; }
  // Every host's listing, if this one gave its own.
  const Rope& listings() const { return listings_; }
  // What that local rank gets. For any operation but the per-peer one, all get the same.
  Table take_result(Rank rank);

 private:
  struct Parcel {
    PartRef part;
    Rank to = 0;
  };
  using Hosts = std::vector<mesh::HostIndex>;

  Routine gather(const std::vector<Given>& given);
  Routine make_own_share(const std::vector<Given>& given);
  Routine take_share(Cursor share);
  Routine join_listings();
  Routine send_shares(mesh::HostIndex target, Hosts hosts);
  Routine route(const std::vector<Given>& given);
  void take_parcel(const Parcel& parcel, uint32_t first_step);
  Routine send_parcels(uint32_t route_step, mesh::HostIndex target);
  // Ends the step. `next_route_step` is set while parcels are routed.
  Routine receive(Hosts sources, std::optional<uint32_t> next_route_step);
  BatchWriter writer_to(mesh::HostIndex target);

  Task& task_;
  Ledger& ledger_;
  const Self& self_;
  const Schedule& schedule_;
  Inbox& inbox_;
  Plan plan_;
  Send send_;
  std::shared_ptr<Storage> storage_;
  Charge charge_;
  uint32_t step_ = 0;
  Hosts awaited_;

  std::vector<Cursor> shares_;  // by host, as they are encoded
  Table gathered_;
  uint32_t parts_gathered_ = 0;
  Placement found_;
  std::vector<Cursor> listed_;  // by host
  Rope listings_;

  std::map<std::pair<uint32_t, mesh::HostIndex>, std::deque<Parcel>> outgoing_;  // by step
  std::map<Rank, Table> routed_;
};

}  // namespace rdzv
