#include <rdma_rendezvous/rendezvous.h>
#include <stdio.h>

int main(void) {
  rdzv_job* job = NULL;
  rdzv_result* all = NULL;
  if (rdzv_join(NULL, &job, NULL) != RDZV_OK) return 1;
  const uint32_t mine = 10 * rdzv_job_rank(job);
  if (rdzv_exchange(job, RDZV_BYTES, &mine, sizeof mine, &all, NULL) != RDZV_OK) return 1;
  for (size_t rank = 0; rank < rdzv_result_count(all); rank++) {
    printf("%u ", *(const uint32_t*)rdzv_result_part(all, rank).data);
  }
  puts("");
  rdzv_result_free(all);
  rdzv_leave(job);
  return 0;
}
