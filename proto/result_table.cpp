#include "proto/result_table.hpp"

#include <array>
#include <cstring>

#include "common/parse_error.hpp"

namespace rdzv {
namespace {

using table_layout::kAlignment;

struct Header {
  uint32_t count;
  uint32_t unused;
};

struct Row {
  uint32_t rank;
  uint32_t kind;
  uint32_t size;
  uint32_t offset;
};

void append_raw(auto& out, const auto& value) {
  out.append(std::string_view(reinterpret_cast<const char*>(&value), sizeof value));
}

Row row_at(std::string_view bytes, size_t index) {
  Row row{};
  std::memcpy(&row, bytes.data() + sizeof(Header) + index * sizeof(Row), sizeof row);
  return row;
}

}  // namespace

void table_layout::append_header(Rope& out, size_t count) {
  append_raw(out, Header{static_cast<uint32_t>(count), 0});
}

void table_layout::append_row(Rope& out, Rank rank, Kind kind, size_t size, uint64_t offset) {
  append_raw(out, Row{rank, static_cast<uint32_t>(kind), static_cast<uint32_t>(size),
                      static_cast<uint32_t>(offset / kAlignment)});
}

void table_layout::append_padding(Rope& out, size_t size) {
  constexpr std::array<char, kAlignment> kZeros{};
  out.append(std::string_view(kZeros.data(), padded(size) - size));
}

void append_result_table(Rope& out, const std::vector<const Part*>& parts) {
  table_layout::append_header(out, parts.size());
  uint64_t offset = table_layout::index_size(parts.size());
  for (const Part* part : parts) {
    table_layout::append_row(out, part->rank, part->kind, part->data.size(), offset);
    offset += table_layout::padded(part->data.size());
  }
  for (const Part* part : parts) {
    out.append(part->data);
    table_layout::append_padding(out, part->data.size());
  }
}

ResultTable::ResultTable(std::string_view bytes) : bytes_(bytes) {
  Header header{};
  if (bytes.size() < sizeof header) throw ParseError("the result is cut short");
  std::memcpy(&header, bytes.data(), sizeof header);
  count_ = header.count;
  if (count_ > (bytes.size() - sizeof header) / sizeof(Row)) {
    throw ParseError("the result is cut short");
  }
  for (size_t i = 0; i < count_; i++) {
    const Row row = row_at(bytes, i);
    if (uint64_t{row.offset} * kAlignment + row.size >= bytes.size()) {
      throw ParseError("the result is cut short");
    }
  }
}

ResultTable::Entry ResultTable::at(size_t index) const {
  const Row row = row_at(bytes_, index);
  return {row.rank, static_cast<Kind>(row.kind),
          bytes_.substr(size_t{row.offset} * kAlignment, row.size)};
}

std::optional<ResultTable::Entry> ResultTable::from(Rank rank) const {
  size_t low = 0;
  for (size_t high = count_; low < high;) {
    const size_t middle = low + (high - low) / 2;
    if (row_at(bytes_, middle).rank < rank) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (low == count_ || row_at(bytes_, low).rank != rank) return std::nullopt;
  return at(low);
}

}  // namespace rdzv
