// A journal's file: a header, and then changes. docs/internals/journal.md specifies it.
//
// Changes are appended first, and the header is then rewritten to cover them. So a crash leaves at
// most some bytes past the length in the header, and anything else that is wrong is damage.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "common/bytes.hpp"

namespace rdzv::journal {

constexpr uint32_t kVersion = 1;
constexpr size_t kHeaderSize = 32;

using RecordId = uint64_t;

// Of all the changes in a file, however they were cut into writes.
class Checksum {
 public:
  void add(std::string_view bytes);
  uint64_t length() const { return length_; }
  // `more` is covered too.
  uint64_t value(uint64_t more) const;

 private:
  uint64_t sum_ = 0x9e3779b97f4a7c15;
  uint64_t unfinished_word_ = 0;
  uint64_t length_ = 0;
};

// A file that is not `whole` only names what was lost.
std::string header(const Checksum& changes, bool whole);
// An empty record deletes.
void append_change(Rope& out, RecordId id, const Rope& record);

struct Contents {
  // Why the records must not be believed. They are then only those that could be made out.
  std::string problem;
  std::map<RecordId, std::string_view> records;
  RecordId last_id = 0;
  Checksum changes;
};

// Takes any bytes. The records point into them.
Contents read(std::string_view file);

}  // namespace rdzv::journal
