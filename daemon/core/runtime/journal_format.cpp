#include "daemon/core/runtime/journal_format.hpp"

#include <endian.h>
#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "common/wire.hpp"

namespace rdzv::journal {
namespace {

constexpr std::string_view kMagic = "RDZVJRNL";
constexpr uint64_t kNotWhole = 1ULL << 32;  // beside the version

// For either argument, no two values of the other give the same result.
uint64_t mix(uint64_t sum, uint64_t word) {
  sum = (sum ^ word) * 0xbf58476d1ce4e5b9;
  return sum ^ sum >> 32;
}

uint64_t word_at(const char* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return le64toh(word);
}

void append_word(std::string& out, uint64_t word) {
  word = htole64(word);
  out.append(reinterpret_cast<const char*>(&word), sizeof word);
}

// Throws ParseError.
void read_changes(std::string_view rest, Contents& contents) {
  const auto next = [&] {
    if (rest.empty()) throw ParseError("a change is cut short");
    const char byte = rest.front();
    rest.remove_prefix(1);
    return byte;
  };
  while (!rest.empty()) {
    const RecordId id = wire::read_number(INT64_MAX, next);
    const uint64_t size = wire::read_number(UINT32_MAX, next);
    if (size > rest.size()) throw ParseError("a change is cut short");
    if (size == 0) {
      contents.records.erase(id);
    } else {
      contents.records.insert_or_assign(contents.records.end(), id, rest.substr(0, size));
    }
    contents.last_id = std::max(contents.last_id, id);
    rest.remove_prefix(size);
  }
}

}  // namespace

void Checksum::add(std::string_view bytes) {
  const auto add_byte = [&] {
    unfinished_word_ |= uint64_t{static_cast<uint8_t>(bytes.front())} << length_ % 8 * 8;
    bytes.remove_prefix(1);
    if (++length_ % 8 == 0) sum_ = mix(sum_, std::exchange(unfinished_word_, 0));
  };
  while (!bytes.empty() && length_ % 8 != 0) add_byte();
  uint64_t sum = sum_;
  length_ += bytes.size() / 8 * 8;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) sum = mix(sum, word_at(bytes.data()));
  sum_ = sum;
  while (!bytes.empty()) add_byte();
}

uint64_t Checksum::value(uint64_t more) const {
  return mix(mix(mix(sum_, unfinished_word_), length_), more);
}

std::string header(const Checksum& changes, bool whole) {
  const uint64_t form = kVersion | (whole ? 0 : kNotWhole);
  std::string out;
  out.reserve(kHeaderSize);
  out.append(kMagic);
  append_word(out, form);
  append_word(out, changes.length());
  append_word(out, changes.value(form));
  return out;
}

void append_change(Rope& out, RecordId id, const Rope& record) {
  wire::Writer<Rope> writer(out);
  writer(id, record);
}

Contents read(std::string_view file) {
  Contents contents;
  if (file.size() < kHeaderSize) return {"it is damaged"};
  const std::string_view head = file.substr(0, kHeaderSize);
  const std::string_view all = file.substr(kHeaderSize);
  const std::string_view changes = all.substr(0, word_at(&head[16]));
  contents.changes.add(changes);
  const bool whole = head == header(contents.changes, true);
  if (!whole) {
    const auto version = static_cast<uint32_t>(word_at(&head[8]));
    contents.problem = head == header(contents.changes, false) ? "it was full" : "it is damaged";
    if (head.starts_with(kMagic) && version != kVersion) {
      contents.problem =
          fmt::format("it is of version {}, and this daemon reads version {}", version, kVersion);
    }
  }
  try {
    read_changes(whole ? changes : all, contents);
  } catch (const ParseError&) {
    if (whole) contents.problem = "it is damaged";
  }
  return contents;
}

}  // namespace rdzv::journal
