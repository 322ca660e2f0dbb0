// The position on its host of a process that is in no job, which picks its GPU or its entry in a
// list of devices. It is the launcher's word if that started several here. Otherwise it is the
// lowest that nothing of this user holds, and it is held until this object or its process ends.
#pragma once

#include <cstdint>
#include <memory>

#include "common/fd.hpp"

namespace rdzv::verbs {

class Position {
 public:
  // Each listener has its own.
  static std::shared_ptr<const Position> of_listener();
  // All that a process dials share one.
  static std::shared_ptr<const Position> of_dialer();

  uint32_t value() const { return value_; }

 private:
  explicit Position(const char* role);

  uint32_t value_ = 0;
  Fd holder_;
};

}  // namespace rdzv::verbs
