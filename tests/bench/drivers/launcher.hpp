// The variables that a launcher gives a rank. Ranks are dealt to the hosts in equal blocks.
#pragma once

#include <cstdint>
#include <string>

namespace rdzv::bench {

struct Seat {
  uint32_t rank;
  uint32_t ranks;
  uint32_t hosts;
};

// As srun does in a batch job. It names the job and every host, so the root and each rank's place
// are known.
void act_as_slurm(const Seat& seat, const std::string& host_list, uint32_t job_id, uint32_t step);

}  // namespace rdzv::bench
