#include "daemon/shell/user_namespace.hpp"

#include <fstream>

#include "daemon/shell/kernel_file.hpp"

namespace rdzv {

std::optional<Uid> ambiguous_uid() {
  constexpr uint64_t kEveryUid = UINT32_MAX;
  constexpr Uid kUsualOverflowUid = 65534;
  std::ifstream map("/proc/self/uid_map");
  if (!map) return std::nullopt;  // a kernel without user namespaces
  uint64_t mapped = 0;
  for (uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) {
    mapped += count;
  }
  if (mapped >= kEveryUid) return std::nullopt;
  return kernel_number("/proc/sys/kernel/overflowuid").value_or(kUsualOverflowUid);
}

}  // namespace rdzv
