// Threads for work that blocks in a device or in the kernel. They take none of the program's
// signals, and whoever starts one joins it before the library call returns.
#pragma once

#include <functional>
#include <thread>

namespace rdzv::verbs {

// The result is not joinable if the process may have no more threads.
std::thread start_thread(std::function<void()> body);

// Runs task(0) to task(count - 1) at once, and then throws what the first of them threw.
void in_parallel(size_t count, const std::function<void(size_t)>& task);

}  // namespace rdzv::verbs
