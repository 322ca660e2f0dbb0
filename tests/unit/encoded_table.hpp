#pragma once

#include "proto/result_table.hpp"

namespace rdzv {

inline Rope encode_result_table(const std::vector<Part>& parts) {
  std::vector<const Part*> each;
  each.reserve(parts.size());
  for (const Part& part : parts) each.push_back(&part);
  Rope out;
  append_result_table(out, each);
  return out;
}

}  // namespace rdzv
