// A result before it is written out: for each rank, where its payload lies.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "common/page_allocator.hpp"
#include "daemon/core/runtime/cursor.hpp"
#include "daemon/core/runtime/ledger.hpp"
#include "proto/result_table.hpp"

namespace rdzv {

// A Part whose bytes stay in the buffers that they came in.
struct PartRef {
  PartRef() = default;
  PartRef(Rank from, Kind form, const Cursor& bytes);
  // Reads a part's fields. Throws ParseError.
  static PartRef read(Cursor& fields);

  Cursor data() const { return {piece, offset, size}; }

  const Bytes* piece = nullptr;
  uint32_t offset = 0;
  uint32_t size = 0;
  Rank rank = 0;
  Kind kind = Kind::kBytes;
};

// The buffers that PartRefs point into, and the charge for the lists of those.
class Storage {
 public:
  Storage(Ledger& ledger, Uid uid) : ledger_(ledger), uid_(uid), charge_(ledger, uid) {}

  Cursor keep(std::vector<Bytes> pieces);
  Charge& charge() { return charge_; }

 private:
  Ledger& ledger_;
  Uid uid_;
  Charge charge_;
  std::deque<std::vector<Bytes>> pieces_;
};

class Table {
 public:
  using Parts = std::vector<PartRef, PageAllocator<PartRef>>;

  Table() = default;
  explicit Table(std::shared_ptr<Storage> storage) : storage_(std::move(storage)) {}

  // Either add() the parts in any order, or resize() and put() each at its rank. Both throw Error
  // if the quota has no room.
  void add(const PartRef& part);
  void resize(size_t count);
  void put(const PartRef& part);
  void sort();

  const Parts& parts() const { return parts_; }
  uint64_t payload_bytes() const { return payload_bytes_; }
  // As proto/result_table.hpp lays it out.
  uint64_t encoded_size() const { return table_layout::index_size(parts_.size()) + padded_bytes_; }

 private:
  void count(const PartRef& part);

  std::shared_ptr<Storage> storage_;
  Parts parts_;
  uint64_t payload_bytes_ = 0;
  uint64_t padded_bytes_ = 0;
};

}  // namespace rdzv
