// The processes of a driver. A failure ends its process, and so the driver and its namespaces.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace rdzv::bench {

// Throws unless `ok`. The second adds errno.
void require(bool ok, const char* failure);
void require_call(bool ok, const char* call);

// Runs `body`, and reports what it throws.
int exit_status(const std::function<void()>& body);

// The command line of every driver: RANKS JOBS, and then its own.
struct Arguments {
  uint32_t ranks = 0;
  uint32_t jobs = 0;
  std::vector<std::string> own;
};

// The body of main(): reads the command line, and reports what `body` throws.
int run_driver(int argc, char** argv, const std::function<void(const Arguments&)>& body);

// Runs `body` in a child process, which lasts until the namespaces end.
pid_t fork_server(const std::function<void()>& body);

// Runs `body` in a process for each rank. Throws as soon as any child fails.
void fork_ranks(uint32_t ranks, const std::function<void(uint32_t rank)>& body);

// A threaded process stalls each time its descriptor table doubles, so peers grow theirs before
// the clock starts.
void grow_descriptor_table(uint32_t ranks);

}  // namespace rdzv::bench
