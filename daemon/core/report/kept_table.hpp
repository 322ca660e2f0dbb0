// Reads single parts of a result that history keeps, in the layout of proto/result_table.hpp.
#pragma once

#include "proto/job.hpp"

namespace rdzv {

class KeptTable {
 public:
  struct Row {
    Rank rank = 0;
    Kind kind = Kind::kBytes;
    size_t size = 0;
    size_t offset = 0;
  };

  explicit KeptTable(const Rope& bytes) : bytes_(bytes) {}

  size_t count() const;
  Row row(size_t index) const;
  std::string payload(const Row& row, size_t most = SIZE_MAX) const;
  // The start of a part that is endpoints, or nothing. It looks at only a few.
  std::string sample_of_endpoints() const;

 private:
  std::string read(size_t offset, size_t size) const;

  const Rope& bytes_;
};

}  // namespace rdzv
