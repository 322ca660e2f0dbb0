#include "daemon/core/local/table.hpp"

#include <algorithm>

namespace rdzv {

PartRef::PartRef(Rank from, Kind form, const Cursor& bytes)
    : piece(bytes.piece()), offset(bytes.offset()), size(bytes.left()), rank(from), kind(form) {}

PartRef PartRef::read(Cursor& fields) {
  const auto rank = static_cast<Rank>(fields.number(UINT32_MAX));
  const auto kind = static_cast<Kind>(fields.number(UINT8_MAX));
  return {rank, kind, fields.take(fields.number(UINT32_MAX))};
}

Cursor Storage::keep(std::vector<Bytes> pieces) {
  for (const Bytes& piece : pieces) ledger_.charge(uid_, piece);
  charge_.add(2 * sizeof(std::vector<Bytes>) + pieces.capacity() * sizeof(Bytes));
  return Cursor(pieces_.emplace_back(std::move(pieces)));
}

void Table::add(const PartRef& part) {
  if (parts_.size() == parts_.capacity()) {
    const size_t more = parts_.size() / 2 + 4;
    storage_->charge().require(more * sizeof part);
    parts_.reserve(parts_.size() + more);
  }
  count(parts_.emplace_back(part));
}

void Table::resize(size_t count) {
  storage_->charge().require(count * sizeof(PartRef));
  parts_.resize(count);
}

void Table::put(const PartRef& part) { count(parts_[part.rank] = part); }

void Table::sort() {
  const auto by_rank = [](const PartRef& a, const PartRef& b) { return a.rank < b.rank; };
  if (std::is_sorted(parts_.begin(), parts_.end(), by_rank)) return;
  std::sort(parts_.begin(), parts_.end(), by_rank);
}

void Table::count(const PartRef& part) {
  payload_bytes_ += part.size;
  padded_bytes_ += table_layout::padded(part.size);
}

}  // namespace rdzv
