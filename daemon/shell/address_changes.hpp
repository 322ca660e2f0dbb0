// Tells whether the host's interfaces or addresses have changed, for much less than listing them
// costs. The kernel's notices wait until they are asked for, so they wake nobody.
#pragma once

#include "common/fd.hpp"

namespace rdzv {

class AddressChanges {
 public:
  // Since it was last asked. True the first time, and whenever it cannot tell.
  bool any();
  // The next answer is true as well.
  void repeat() { notices_.reset(); }

 private:
  Fd notices_;
};

}  // namespace rdzv
