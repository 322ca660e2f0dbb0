// The lines that a root logs when a job starts and when it ends. They hold no payload.
#pragma once

#include "daemon/core/group/view.hpp"
#include "daemon/core/runtime/io.hpp"

namespace rdzv {

// Also for a later session of a lasting job, which is logged as resumed.
void log_start(Io& io, const View& view);
void log_end(Io& io, const View& view, const mesh::End& end, bool failed, Duration age);

}  // namespace rdzv
