#include "daemon/core/report/kept_table.hpp"

#include <algorithm>
#include <array>

#include "proto/endpoint_payload.hpp"
#include "proto/result_table.hpp"

namespace rdzv {
namespace {

// From each end, since some ranks may have no queue pair.
constexpr size_t kPartsSampled = 4;

using Numbers = std::array<uint32_t, 4>;

Numbers numbers_in(const std::string& bytes) {
  Numbers numbers{};
  bytes.copy(reinterpret_cast<char*>(numbers.data()), sizeof numbers);
  return numbers;
}

}  // namespace

size_t KeptTable::count() const {
  const size_t room = bytes_.size() / sizeof(Numbers);
  return std::min<size_t>(numbers_in(read(0, sizeof(uint32_t)))[0], room);
}

KeptTable::Row KeptTable::row(size_t index) const {
  const auto [rank, kind, size, offset] =
      numbers_in(read(table_layout::index_size(index), sizeof(Numbers)));
  return {rank, static_cast<Kind>(kind), size, offset * table_layout::kAlignment};
}

std::string KeptTable::payload(const Row& row, size_t most) const {
  return read(row.offset, std::min(row.size, most));
}

std::string KeptTable::sample_of_endpoints() const {
  const size_t parts = count();
  for (size_t i = 0; i < std::min(parts, 2 * kPartsSampled); i++) {
    const Row part = row(i % 2 == 0 ? i / 2 : parts - 1 - i / 2);
    if (part.kind != Kind::kJson) continue;
    std::string sample = payload(part, kEndpointSample);
    if (is_endpoints(sample)) return sample;
  }
  return "";
}

std::string KeptTable::read(size_t offset, size_t size) const {
  std::string text;
  bytes_.for_each([&](std::string_view piece) {
    const size_t skipped = std::min(offset, piece.size());
    offset -= skipped;
    if (skipped < piece.size()) text.append(piece.substr(skipped, size - text.size()));
  });
  return text;
}

}  // namespace rdzv
