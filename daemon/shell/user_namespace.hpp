// Whether the uids that the kernel reports tell users apart.
#pragma once

#include <optional>

#include "proto/job.hpp"

namespace rdzv {

// In a user namespace, every user that it does not map reads as one uid, usually 65534. This is
// that uid, or nothing where all users are mapped, as on a host.
std::optional<Uid> ambiguous_uid();

}  // namespace rdzv
