// Checks what a C caller passed, and copies it into our own types. Everything here throws Error.
#pragma once

#include <rdma_rendezvous/rendezvous.h>

#include "client/library/participant.hpp"
#include "proto/local.hpp"

namespace rdzv {

void require_pointer(const void* pointer, const char* name);
Kind read_kind(const rdzv_kind& given);
std::string_view payload_at(const void* data, size_t size);
Duration read_wait(int64_t wait_ms);

// This release's options, from those of a caller built against any release.
rdzv_options read_options(const rdzv_options* given);

local::Call exchange_call(const Participant& job, const rdzv_kind& kind, const void* data,
                          size_t size);
local::Call each_call(const Participant& job, const rdzv_part* parts, size_t count);

}  // namespace rdzv
