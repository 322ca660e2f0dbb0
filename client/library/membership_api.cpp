// The C functions of rendezvous.h that concern a job's members.
#include "client/library/arguments.hpp"
#include "client/library/guarded.hpp"
#include "client/library/handles.hpp"

namespace {

// What `read` gives for the job's place, or `otherwise` if it has none that can be read.
template <class Value, class Read>
Value from_place(const rdzv_job* job, Value otherwise, Read read) try {
  const std::shared_ptr<const rdzv::Place> place = job->participant().place();
  return place ? read(*place) : otherwise;
} catch (const std::exception&) {
  return otherwise;
}

int64_t or_unknown(std::optional<uint32_t> number) { return number ? int64_t{*number} : -1; }

rdzv_code start_succession(rdzv_job* job, rdzv::Operation operation, bool evicts,
                           rdzv_error** error) {
  return rdzv::guarded(error, [&] {
    rdzv::require_pointer(job, "job");
    job->start_succession(operation, evicts);
    return RDZV_OK;
  });
}

// Runs a blocking call that `start` begins, and that gives a job.
template <class Start>
rdzv_code give_job(rdzv_job* job, rdzv_job** next, rdzv_error** error, Start start) {
  return rdzv::guarded(error, [&] {
    rdzv::require_pointer(next, "next");
    *next = nullptr;
    if (const rdzv_code started = start(); started != RDZV_OK) return started;
    job->wait();
    return rdzv_take_job(job, next, error);
  });
}

}  // namespace

int64_t rdzv_job_local_rank(const rdzv_job* job) {
  return from_place(job, or_unknown(job->participant().plan().local_rank),
                    [](const rdzv::Place& place) { return int64_t{place.local_rank()}; });
}

int64_t rdzv_job_local_size(const rdzv_job* job) {
  return from_place(
      job, or_unknown(job->participant().plan().local_size),
      [](const rdzv::Place& place) { return std::ssize(place.host_of(place.rank()).pids); });
}

int64_t rdzv_job_position(const rdzv_job* job) try {
  return or_unknown(job->participant().position());
} catch (const std::exception&) {
  return -1;
}

const char* rdzv_job_host(const rdzv_job* job, uint32_t rank) {
  return from_place<const char*>(job, nullptr, [&](const rdzv::Place& place) {
    return rank < job->participant().size() ? place.host_of(rank).daemon.name.c_str() : nullptr;
  });
}

const char* rdzv_job_root(const rdzv_job* job) {
  return from_place<const char*>(job, nullptr,
                                 [](const rdzv::Place& place) { return place.root().c_str(); });
}

uint32_t rdzv_job_rounds(const rdzv_job* job) { return job->participant().rounds(); }

int64_t rdzv_job_previous_rank(const rdzv_job* job, uint32_t rank) {
  return from_place<int64_t>(job, -1, [&](const rdzv::Place& place) {
    return rank < job->participant().size() ? or_unknown(place.previous_rank(rank)) : -1;
  });
}

int64_t rdzv_job_previous_rounds(const rdzv_job* job) {
  return from_place<int64_t>(job, -1, [](const rdzv::Place& place) {
    const auto& descent = place.roster().descent;
    return descent ? int64_t{descent->rounds} : -1;
  });
}

rdzv_code rdzv_wait_for_loss(rdzv_job* job, int64_t wait_ms, const rdzv_loss** losses,
                             size_t* count, rdzv_error** error) {
  if (losses != nullptr) *losses = nullptr;
  if (count != nullptr) *count = 0;
  return rdzv::guarded(error, [&] {
    rdzv::require_pointer(job, "job");
    rdzv::require_pointer(count, "count");
    const auto& list = job->wait_for_loss(rdzv::read_wait(wait_ms));
    if (losses != nullptr) *losses = list.data();
    *count = list.size();
    return RDZV_OK;
  });
}

rdzv_code rdzv_job_loss_fd(rdzv_job* job, int* fd, rdzv_error** error) {
  return rdzv::guarded(error, [&] {
    rdzv::require_pointer(job, "job");
    rdzv::require_pointer(fd, "fd");
    *fd = -1;
    *fd = job->loss_descriptor();
    return RDZV_OK;
  });
}

const char* rdzv_loss_cause_name(rdzv_loss_cause cause) {
  switch (cause) {
    case RDZV_DIED: return "died";
    case RDZV_LEFT: return "left";
    case RDZV_HOST_LOST: return "host_lost";
    case RDZV_LOSS_EVICTED: return "evicted";
    default: return "unknown";
  }
}

rdzv_code rdzv_shrink(rdzv_job* job, rdzv_job** next, rdzv_error** error) {
  return give_job(job, next, error, [&] { return rdzv_start_shrink(job, error); });
}

rdzv_code rdzv_shrink_evicting(rdzv_job* job, rdzv_job** next, rdzv_error** error) {
  return give_job(job, next, error, [&] { return rdzv_start_shrink_evicting(job, error); });
}

rdzv_code rdzv_grow(rdzv_job* job, uint32_t at_least, uint32_t at_most, rdzv_job** next,
                    rdzv_error** error) {
  return give_job(job, next, error, [&] { return rdzv_start_grow(job, at_least, at_most, error); });
}

rdzv_code rdzv_replace(rdzv_job* job, rdzv_job** next, rdzv_error** error) {
  return give_job(job, next, error, [&] { return rdzv_start_replace(job, error); });
}

rdzv_code rdzv_split(rdzv_job* job, int64_t color, int64_t key, rdzv_job** next,
                     rdzv_error** error) {
  return give_job(job, next, error, [&] { return rdzv_start_split(job, color, key, error); });
}

rdzv_code rdzv_start_shrink(rdzv_job* job, rdzv_error** error) {
  return start_succession(job, rdzv::Operation::kShrink, false, error);
}

rdzv_code rdzv_start_replace(rdzv_job* job, rdzv_error** error) {
  return start_succession(job, rdzv::Operation::kReplace, false, error);
}

rdzv_code rdzv_start_shrink_evicting(rdzv_job* job, rdzv_error** error) {
  return start_succession(job, rdzv::Operation::kShrink, true, error);
}

rdzv_code rdzv_start_grow(rdzv_job* job, uint32_t at_least, uint32_t at_most, rdzv_error** error) {
  return rdzv::guarded(error, [&] {
    rdzv::require_pointer(job, "job");
    if (at_least > at_most) {
      throw rdzv::Error(RDZV_INVALID_ARGUMENT, "a grow cannot take in at least " +
                                                   std::to_string(at_least) + " and at most " +
                                                   std::to_string(at_most));
    }
    job->start_grow({at_least, at_most});
    return RDZV_OK;
  });
}

rdzv_code rdzv_start_split(rdzv_job* job, int64_t color, int64_t key, rdzv_error** error) {
  return rdzv::guarded(error, [&] {
    rdzv::require_pointer(job, "job");
    if (color < RDZV_NO_COLOR) {
      throw rdzv::Error(RDZV_INVALID_ARGUMENT,
                        "a color is at least 0, but this is " + std::to_string(color));
    }
    job->start_split(color, key);
    return RDZV_OK;
  });
}

rdzv_code rdzv_take_job(rdzv_job* job, rdzv_job** next, rdzv_error** error) {
  return rdzv::guarded(error, [&] {
    rdzv::require_pointer(job, "job");
    rdzv::require_pointer(next, "next");
    *next = nullptr;
    if (auto place = job->take_next_place()) *next = new rdzv_job(*job, std::move(place));
    return RDZV_OK;
  });
}
