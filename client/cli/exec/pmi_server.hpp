// Runs a command with a PMI-1 connection, and answers it from a job of its own.
//
// No mpiexec watches the ranks, so this does: once the command has said `init`, the loss of any
// rank before `finalize` is an error. Only `init` has a timeout, since ranks may reach
// MPI_Finalize hours apart.
#pragma once

#include <rdma_rendezvous/rendezvous.hpp>

#include "client/cli/exec/task.hpp"

namespace rdzv::cli {

// Returns the command's status, or the one that it aborted with. An abort or an error stops the
// command. Throws Error.
int run_with_pmi(Task& task, Child command, const rdma_rendezvous::Options& options);

}  // namespace rdzv::cli
