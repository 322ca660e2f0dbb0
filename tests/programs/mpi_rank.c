/* An MPI program that knows nothing of rdma-rendezvous. It prints its rank, the sum of all ranks
 * plus one each, and how many ranks share its host. With `abort CODE`, `die` or `quit`, rank 1
 * does that. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (argc > 1) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1 && strcmp(argv[1], "abort") == 0)
      MPI_Abort(MPI_COMM_WORLD, (int)strtol(argv[2], NULL, 10));
    if (rank == 1 && strcmp(argv[1], "quit") == 0) _exit(0);
    if (rank == 1) raise(SIGKILL);
    for (;;) pause(); /* as if it computed, and so did not notice */
  }

  const int mine = rank + 1;
  int sum = 0;
  MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Comm host;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  int neighbours = 0;
  MPI_Comm_size(host, &neighbours);
  MPI_Comm_free(&host);
  printf("[%d, %d, %d]\n", rank, sum, neighbours);
  if (fflush(stdout) != 0) return 1;
  MPI_Finalize();
  return 0;
}
