// The process's memory, as the C library and the kernel see it.
#pragma once

#include <cstdint>
#include <string>

namespace rdzv {

// Makes large buffers go back to the system when they are freed. Call it first of all.
void tune_allocator();
// Gives back what small buffers left free in the middle of the heap.
void release_free_memory();
// In bytes, or 0 if it cannot be told.
uint64_t resident_memory();
// The most bytes that this process may use: the least of its cgroups' limits, its limits on address
// space and on data, and the machine's memory.
uint64_t memory_limit();
// The least limit of the cgroups, v1 or v2, that `membership` lists in the form of
// /proc/self/cgroup, and of their ancestors. They are mounted under `mount`. UINT64_MAX if none.
uint64_t cgroup_memory_limit(std::string_view membership, const std::string& mount);

}  // namespace rdzv
