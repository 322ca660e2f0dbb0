// The memory behind a result: a copy of a small table, or a mapping of the daemon's memfd.
#pragma once

#include <memory>

#include "common/bytes.hpp"
#include "common/fd.hpp"
#include "proto/result_table.hpp"

namespace rdzv {

class ResultBuffer {
 public:
  // A result with no parts.
  ResultBuffer() = default;
  // These throw ParseError for a malformed table, and Error if it cannot be mapped or read.
  explicit ResultBuffer(const Rope& table);
  explicit ResultBuffer(const Fd& memfd);

  const ResultTable& table() const { return table_; }

 private:
  char* allocate(size_t size);
  void copy(const Fd& file, size_t size);
  void map(const Fd& memfd, size_t size);

  std::shared_ptr<const void> memory_;
  ResultTable table_;
};

}  // namespace rdzv
