// The C functions of store.h that open a job's store.
#include "client/launch/hosts.hpp"
#include "client/library/handles.hpp"
#include "client/library/store/boundary.hpp"

namespace rdzv::store {
namespace {

std::shared_ptr<Client> connect_for(const rdzv_job& job) {
  const std::shared_ptr<const Place> place = job.participant().require_place("open a store");
  const std::string name = name_for_job(place->roster().id, place->roster().job);
  return connect({.name = name,
                  .root = read_host({place->root(), "the job's root"}),
                  .of_job = true,
                  .rank = job.participant().rank(),
                  .job = std::string(public_name(place->roster().job))},
                 job.participant().plan().socket, job.timeout(),
                 job.store ? job.store->client()->store() : 0);
}

}  // namespace
}  // namespace rdzv::store

using namespace rdzv::store;

// The job keeps a handle of its own, so that the store lasts as long as any rank's job does.
rdzv_code rdzv_job_open_store(rdzv_job* job, rdzv_store** store, rdzv_error** error) {
  return rdzv::guarded(error, [&] {
    clear_output(store, "store");
    rdzv::require_pointer(job, "job");
    const auto client = connect_for(*job);
    if (!job->store) job->store.reset(new rdzv_store{connect_for(*job)}, rdzv_store_free);
    wait_until_open(job->store->client());
    wait_until_open(client);
    *store = new rdzv_store{client};
    return RDZV_OK;
  });
}

// The first barrier starts the job if need be. After the second, no rank can end the store by
// leaving before another has opened it.
rdzv_code rdzv_job_store(rdzv_job* job, rdzv_store** store, rdzv_error** error) {
  if (job == nullptr || store == nullptr || job->shares_store) {
    return rdzv_job_open_store(job, store, error);
  }
  *store = nullptr;
  rdzv_code code = rdzv_barrier(job, error);
  if (code == RDZV_OK) code = rdzv_job_open_store(job, store, error);
  if (code == RDZV_OK) code = rdzv_barrier(job, error);
  job->shares_store = code == RDZV_OK;
  if (code != RDZV_OK) rdzv_store_free(std::exchange(*store, nullptr));
  return code;
}
