#include "daemon/core/job/host/transfer.hpp"

#include <algorithm>
#include <utility>

#include "common/text.hpp"
#include "daemon/core/runtime/limits.hpp"

namespace rdzv {
namespace {

constexpr size_t kTransferBytes = 4096;  // with its routines
constexpr size_t kParcelBytes = 40;
constexpr size_t kPageSize = 4096;
constexpr size_t kListBytes = 1024;
constexpr size_t kLongestHostName = 1024;

void require(bool condition) {
  if (!condition) throw ParseError("the data does not fit the job");
}

// Empties the rope, so that no piece is looked at twice.
void set_aside(Rope& rope, std::vector<Bytes>& pieces, Ledger& ledger, Uid uid) {
  ledger.charge(uid, rope);
  for (Bytes& piece : std::exchange(rope, {}).pieces()) pieces.push_back(std::move(piece));
}

}  // namespace

Transfer::Transfer(Task& task, Ledger& ledger, const Self& self, const Schedule& schedule,
                   Inbox& inbox, Plan plan, Send send)
    : task_(task),
      ledger_(ledger),
      self_(self),
      schedule_(schedule),
      inbox_(inbox),
      plan_(std::move(plan)),
      send_(std::move(send)),
      storage_(std::make_shared<Storage>(ledger, plan_.uid)),
      charge_(ledger, plan_.uid, kTransferBytes),
      gathered_(storage_) {}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a routine must own its arguments
Routine Transfer::run(std::vector<Given> given) {
  if (is_exchange(plan_.operation) || !plan_.placement) co_await gather(given);
  if (plan_.operation == Operation::kEach) co_await route(given);
}

Table Transfer::take_result(Rank rank) {
  if (is_exchange(plan_.operation)) return std::move(gathered_);
  auto routed = routed_.extract(rank);
  return routed ? std::move(routed.mapped()) : Table();
}

Routine Transfer::gather(const std::vector<Given>& given) {
  const uint32_t hosts = schedule_.hosts();
  charge_.require(hosts * (2 * sizeof(Cursor) + 2 * sizeof(HostPort)) +
                  plan_.size * sizeof(uint32_t));
  shares_.resize(hosts);
  if (plan_.listing.size() != 0) listed_.resize(hosts);
  gathered_.resize(plan_.size);
  if (!plan_.placement) {
    found_.hosts.resize(hosts);
    found_.host_of.resize(plan_.size);
  }
  task_.spend(plan_.size * sizeof(PartRef) * kEffortPerByte);
  co_await make_own_share(given);

  for (uint32_t step = 0; step < schedule_.steps(); step++) {
    for (const mesh::HostIndex target : schedule_.targets(step)) {
      co_await send_shares(target, schedule_.shares_for(step, target));
    }
    co_await receive(schedule_.sources(step), std::nullopt);
  }
  require(parts_gathered_ == plan_.size);
  if (!plan_.placement) plan_.placement = std::make_shared<const Placement>(std::move(found_));
  co_await join_listings();
}

Routine Transfer::join_listings() {
  for (Cursor listing : listed_) {
    charge_.require(2 * listing.left() + 16);
    wire::Writer writer(listings_);
    writer(listing.left());
    listings_.append(listing.text());
    co_await task_.pace(2 * kEffortPerItem + listing.left() * kEffortPerByte);
  }
}

// Only a plain exchange has payloads in it. For the others it tells which ranks are here.
Routine Transfer::make_own_share(const std::vector<Given>& given) {
  Rope share;
  std::vector<Bytes> pieces;
  wire::Writer writer(share);
  writer(schedule_.self(), plan_.placement ? std::string() : self_.name(), given.size());
  for (const Given& each : given) {
    PartRef part;
    if (is_exchange(plan_.operation)) {
      Cursor fields = Cursor(std::span(&each.parts, 1)).sized();
      part = PartRef::read(fields);
    }
    part.rank = each.rank;
    append_part_head(share, part);
    part.data().move_to(share, part.size);
    if (share.own_footprint() >= BatchWriter::kPieceSize)
      set_aside(share, pieces, ledger_, plan_.uid);
    co_await task_.pace(kEffortPerItem + std::min<size_t>(part.size, Rope::kWorthSharing));
  }
  share.append(plan_.listing);
  set_aside(share, pieces, ledger_, plan_.uid);
  co_await take_share(storage_->keep(std::move(pieces)));
}

Routine Transfer::take_share(Cursor share) {
  Cursor fields = share;
  const auto host = static_cast<mesh::HostIndex>(fields.number(schedule_.hosts() - 1));
  require(shares_[host].left() == 0);
  shares_[host] = share;
  const Cursor name = fields.sized();
  require(name.left() <= kLongestHostName);
  if (!plan_.placement) found_.hosts[host].host = printable(name.text());
  for (uint64_t count = fields.number(plan_.size); count > 0; count--) {
    Cursor encoded = fields.sized();
    const PartRef part = PartRef::read(encoded);
    require(part.rank < plan_.size && gathered_.parts()[part.rank].piece == nullptr);
    gathered_.put(part);
    parts_gathered_++;
    if (!plan_.placement) found_.host_of[part.rank] = host;
    // The root has checked its own limit, but this host's may be lower.
    if (gathered_.payload_bytes() > self_.settings.max_result)
      throw result_too_large(self_.settings);
    co_await task_.pace(kEffortPerItem);
  }
  if (!listed_.empty()) listed_[host] = fields.sized();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a routine must own its arguments
Routine Transfer::send_shares(mesh::HostIndex target, Hosts hosts) {
  BatchWriter batch = writer_to(target);
  batch.number(hosts.size());
  for (const mesh::HostIndex host : hosts) {
    Cursor share = shares_[host];
    require(share.left() != 0);
    batch.number(share.left());
    while (share.left() != 0) {
      batch.copy_some(share);
      co_await task_.pace(kEffortPerItem);
    }
  }
  batch.number(0);
  batch.finish();
}

Routine Transfer::route(const std::vector<Given>& given) {
  gathered_ = {};
  for (const Given& each : given) {
    Cursor parts = storage_->keep(std::vector<Bytes>(1, each.parts));
    while (parts.left() != 0) {
      Cursor fields = parts.sized();
      Parcel parcel{PartRef::read(fields)};
      parcel.to = std::exchange(parcel.part.rank, each.rank);
      take_parcel(parcel, 0);
      co_await task_.pace(4 * kEffortPerItem);
    }
  }
  for (uint32_t step = 0; step < schedule_.steps(); step++) {
    for (const mesh::HostIndex target : schedule_.targets(step)) {
      co_await send_parcels(step, target);
    }
    co_await receive(schedule_.sources(step), step + 1);
  }
}

// Puts it in its rank's result, or with the others that leave in the same batch.
void Transfer::take_parcel(const Parcel& parcel, uint32_t first_step) {
  require(parcel.to < plan_.size && parcel.part.rank < plan_.size);
  const mesh::HostIndex host = plan_.placement->host_of[parcel.to];
  if (host == schedule_.self()) {
    const auto [entry, added] = routed_.try_emplace(parcel.to, storage_);
    if (added) charge_.require(2 * sizeof(Table));
    const uint64_t before = storage_->charge().bytes();
    entry->second.add(parcel.part);
    // The tables of all local ranks tend to grow together, and so touch fresh pages together.
    task_.spend(10 * (storage_->charge().bytes() - before) * kEffortPerByte);
    const size_t filled = entry->second.parts().size() * sizeof(PartRef);
    if ((filled - 1) % kPageSize < sizeof(PartRef)) task_.spend(kEffortPerMessage);
    if (entry->second.payload_bytes() <= self_.settings.max_result) return;
    throw result_too_large(self_.settings);
  }
  for (uint32_t step = first_step; step < schedule_.steps(); step++) {
    const mesh::HostIndex hop = schedule_.next_hop(step, host);
    if (hop == schedule_.self()) continue;
    const auto [entry, added] = outgoing_.try_emplace({step, hop});
    charge_.require(kParcelBytes + (added ? kListBytes : 0));
    return entry->second.push_back(parcel);
  }
  require(false);
}

// A batch is sent even if it is empty, so that its receiver can go on.
Routine Transfer::send_parcels(uint32_t route_step, mesh::HostIndex target) {
  BatchWriter batch = writer_to(target);
  const auto found = outgoing_.find({route_step, target});
  batch.number(0);
  batch.number(found == outgoing_.end() ? 0 : found->second.size());
  while (found != outgoing_.end() && !found->second.empty()) {
    const Parcel parcel = found->second.front();
    found->second.pop_front();
    charge_.set(charge_.bytes() - kParcelBytes);
    append_part_head(batch.piece(), parcel.part, parcel.to);
    Cursor data = parcel.part.data();
    do {
      batch.copy_some(data);
      co_await task_.pace(kEffortPerItem);
    } while (data.left() != 0);
  }
  batch.finish();
}

Routine Transfer::receive(Hosts sources, std::optional<uint32_t> next_route_step) {
  awaited_ = std::move(sources);
  while (!awaited_.empty()) {
    if (inbox_.overflow()) throw Error(*inbox_.overflow());
    std::optional<std::vector<Bytes>> pieces;
    const auto from = std::find_if(awaited_.begin(), awaited_.end(), [&](mesh::HostIndex host) {
      return (pieces = inbox_.take(plan_.attempt, step_, host)).has_value();
    });
    if (!pieces) {
      co_await std::suspend_always();
      continue;
    }
    awaited_.erase(from);
    Cursor batch = storage_->keep(std::move(*pieces));
    for (uint64_t count = batch.number(); count > 0; count--) {
      require(!next_route_step);
      co_await take_share(batch.sized());
    }
    for (uint64_t count = batch.number(); count > 0; count--) {
      require(next_route_step.has_value());
      Cursor fields = batch.sized();
      const auto to = static_cast<Rank>(fields.number(UINT32_MAX));
      take_parcel({PartRef::read(fields), to}, *next_route_step);
      co_await task_.pace(4 * kEffortPerItem);
    }
  }
  step_++;
}

BatchWriter Transfer::writer_to(mesh::HostIndex target) {
  auto send = [this, target](uint32_t piece, bool last, const Rope& bytes) {
    send_(target,
          {0, plan_.uid, plan_.attempt, plan_.round, step_, schedule_.self(), piece, last, bytes});
    task_.spend(kEffortPerMessage);
  };
  return {task_, ledger_, plan_.uid, std::move(send)};
}

}  // namespace rdzv
