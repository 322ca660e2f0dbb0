// A call's result, laid out so that a client can use it in place, from a frame or from a mapped
// memfd. All numbers are u32 in the host's byte order.
//
//   count, 0 | count times: rank, kind, size, offset / 8 | the payloads
//
// Entries ascend by rank. Each payload starts at a multiple of 8 and is followed by a NUL.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "proto/job.hpp"

namespace rdzv {

// For writing a table a piece at a time: the header, each row, and each payload with its padding.
namespace table_layout {

constexpr size_t kAlignment = 8;

constexpr uint64_t index_size(size_t count) { return 8 + 16 * count; }
constexpr uint64_t padded(size_t size) { return size + kAlignment - size % kAlignment; }

void append_header(Rope& out, size_t count);
void append_row(Rope& out, Rank rank, Kind kind, size_t size, uint64_t offset);
void append_padding(Rope& out, size_t size);

}  // namespace table_layout

// `parts` must ascend by rank.
void append_result_table(Rope& out, const std::vector<const Part*>& parts);

// Reads a table that someone else owns.
class ResultTable {
 public:
  struct Entry {
    Rank rank = 0;
    Kind kind = Kind::kBytes;
    std::string_view data;
  };

  ResultTable() = default;
  // Throws ParseError unless every entry lies within `bytes`.
  explicit ResultTable(std::string_view bytes);

  size_t count() const { return count_; }
  Entry at(size_t index) const;
  std::optional<Entry> from(Rank rank) const;

 private:
  std::string_view bytes_;
  size_t count_ = 0;
};

}  // namespace rdzv
