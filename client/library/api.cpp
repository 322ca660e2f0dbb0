// The C functions of rendezvous.h: handles in and out, and exceptions turned into codes.
#include <rdma_rendezvous/rendezvous.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <new>

#include "client/library/arguments.hpp"
#include "client/library/guarded.hpp"
#include "client/library/handles.hpp"
#include "proto/version.hpp"

namespace {

using rdzv::guarded;
using rdzv::require_pointer;

// Runs a blocking call that `start` begins.
template <class Start>
rdzv_code complete(rdzv_job* job, rdzv_result** result, rdzv_error** error, Start start) {
  if (result != nullptr) *result = nullptr;
  const rdzv_code started = start();
  if (started != RDZV_OK) return started;
  return guarded(error, [&] {
    rdzv::ResultBuffer buffer = job->wait();
    if (result != nullptr) *result = new rdzv_result{std::move(buffer), job->origin()};
    return RDZV_OK;
  });
}

rdzv_code start_exchange(rdzv_job* job, const rdzv_kind& kind, const void* data, size_t size,
                         rdzv_error** error) {
  return guarded(error, [&] {
    require_pointer(job, "job");
    job->start(rdzv::exchange_call(job->participant(), kind, data, size));
    return RDZV_OK;
  });
}

rdzv_part to_part(const rdzv::ResultTable::Entry& entry) {
  return {entry.rank, entry.kind == rdzv::Kind::kJson ? RDZV_JSON : RDZV_BYTES, entry.data.data(),
          entry.data.size()};
}

}  // namespace

rdzv_code rdzv_join(const rdzv_options* options, rdzv_job** job, rdzv_error** error) {
  return guarded(error, [&] {
    require_pointer(job, "job");
    *job = nullptr;
    auto joined = std::make_unique<rdzv_job>(rdzv::read_options(options));
    if (joined->participant().is_calling()) joined->wait();
    *job = joined.release();
    return RDZV_OK;
  });
}

rdzv_code rdzv_start_join(const rdzv_options* options, rdzv_job** job, rdzv_error** error) {
  return guarded(error, [&] {
    require_pointer(job, "job");
    *job = nullptr;
    const rdzv_options given = rdzv::read_options(options);
    if ((given.flags & RDZV_GROW) == 0) {
      throw rdzv::Error(RDZV_INVALID_ARGUMENT, "only a join with RDZV_GROW waits. Use rdzv_join");
    }
    *job = std::make_unique<rdzv_job>(given).release();
    return RDZV_OK;
  });
}

void rdzv_leave(rdzv_job* job) { delete job; }

uint32_t rdzv_job_rank(const rdzv_job* job) { return job->participant().rank(); }

uint32_t rdzv_job_size(const rdzv_job* job) { return job->participant().size(); }

const char* rdzv_job_name(const rdzv_job* job) { return job->participant().name().c_str(); }

rdzv_protocol rdzv_job_protocol(const rdzv_job* job) {
  return job->participant().is_pairwise() ? RDZV_PAIRWISE : RDZV_MESH;
}

const char* rdzv_job_device(const rdzv_job* job) {
  return job->participant().plan().device.c_str();
}

int64_t rdzv_job_timeout_ms(const rdzv_job* job) { return rdzv::to_ms(job->timeout()); }

void rdzv_job_set_timeout_ms(rdzv_job* job, int64_t timeout_ms) {
  job->set_timeout(rdzv::from_ms(std::max<int64_t>(timeout_ms, 1)));
}

rdzv_code rdzv_job_set_step(rdzv_job* job, const char* label, rdzv_error** error) {
  return guarded(error, [&] {
    require_pointer(job, "job");
    if (label != nullptr && *label == '\0') {
      throw rdzv::Error(RDZV_INVALID_ARGUMENT, "a step's label cannot be empty");
    }
    job->set_step(label != nullptr ? label : "");
    return RDZV_OK;
  });
}

void rdzv_job_warn(rdzv_job* job, const char* text) {
  guarded(nullptr, [&] {
    if (job != nullptr && text != nullptr) job->participant().notify(RDZV_WARNING, text);
    return RDZV_OK;
  });
}

rdzv_code rdzv_exchange(rdzv_job* job, rdzv_kind kind, const void* data, size_t size,
                        rdzv_result** result, rdzv_error** error) {
  return complete(job, result, error, [&] { return start_exchange(job, kind, data, size, error); });
}

rdzv_code rdzv_exchange_each(rdzv_job* job, const rdzv_part* parts, size_t count,
                             rdzv_result** result, rdzv_error** error) {
  return complete(job, result, error,
                  [&] { return rdzv_start_exchange_each(job, parts, count, error); });
}

rdzv_code rdzv_barrier(rdzv_job* job, rdzv_error** error) {
  return complete(job, nullptr, error, [&] { return rdzv_start_barrier(job, error); });
}

rdzv_code rdzv_exchange_network(const char* network, uint32_t rank, const char* json, size_t size,
                                int64_t timeout_ms, rdzv_result** result, rdzv_error** error) {
  if (result != nullptr) *result = nullptr;
  return guarded(error, [&] {
    // To the planner these mean unset, and it would go on to join some job of the environment's.
    if (network == nullptr || *network == '\0') {
      throw rdzv::Error(RDZV_INVALID_ARGUMENT, "`network` must name a network file");
    }
    rdzv_options options = RDZV_OPTIONS_INIT;
    options.caller = rdzv::kCallerWithArguments;
    options.network = network;
    options.rank = rank;
    options.timeout_ms = timeout_ms;
    rdzv_job job(options);
    return rdzv_exchange(&job, RDZV_JSON, json, size, result, error);
  });
}

rdzv_code rdzv_start_exchange(rdzv_job* job, rdzv_kind kind, const void* data, size_t size,
                              rdzv_error** error) {
  return start_exchange(job, kind, data, size, error);
}

rdzv_code rdzv_start_exchange_each(rdzv_job* job, const rdzv_part* parts, size_t count,
                                   rdzv_error** error) {
  return guarded(error, [&] {
    require_pointer(job, "job");
    job->start(rdzv::each_call(job->participant(), parts, count));
    return RDZV_OK;
  });
}

rdzv_code rdzv_start_barrier(rdzv_job* job, rdzv_error** error) {
  return guarded(error, [&] {
    require_pointer(job, "job");
    job->start({.operation = rdzv::Operation::kBarrier});
    return RDZV_OK;
  });
}

int rdzv_job_fd(rdzv_job* job) {
  if (job != nullptr) return job->descriptor();
  errno = EINVAL;
  return -1;
}

rdzv_code rdzv_finish(rdzv_job* job, rdzv_result** result, rdzv_error** error) {
  if (result != nullptr) *result = nullptr;
  return guarded(error, [&] {
    require_pointer(job, "job");
    std::optional<rdzv::ResultBuffer> buffer = job->finish();
    if (!buffer) return RDZV_PENDING;
    if (result != nullptr) *result = new rdzv_result{std::move(*buffer), job->origin()};
    return RDZV_OK;
  });
}

void rdzv_cancel(rdzv_job* job) {
  if (job != nullptr) job->cancel();
}

size_t rdzv_result_count(const rdzv_result* result) {
  return result != nullptr ? result->buffer.table().count() : 0;
}

rdzv_part rdzv_result_part(const rdzv_result* result, size_t index) {
  if (index >= rdzv_result_count(result)) return {};
  return to_part(result->buffer.table().at(index));
}

rdzv_part rdzv_result_from(const rdzv_result* result, uint32_t rank) {
  const auto entry = result != nullptr ? result->buffer.table().from(rank) : std::nullopt;
  return entry ? to_part(*entry) : rdzv_part{.rank = rank};
}

rdzv_code rdzv_result_mismatch(const rdzv_result* result, const uint32_t* ranks, size_t count,
                               const char* cause, rdzv_error** error) {
  return guarded(error, [&]() -> rdzv_code {
    require_pointer(result, "result");
    require_pointer(ranks, "ranks");
    require_pointer(cause, "cause");
    const rdzv::ResultTable& table = result->buffer.table();
    const std::span refused(ranks, count);
    if (count == 0 || !std::ranges::all_of(
                          refused, [&](uint32_t rank) { return table.from(rank).has_value(); })) {
      throw rdzv::Error(RDZV_INVALID_ARGUMENT, "`ranks` must be ranks that sent a part");
    }
    throw rdzv::describe_mismatch(result->origin, table, refused, cause);
  });
}

void rdzv_result_free(rdzv_result* result) { delete result; }

rdzv_code rdzv_error_code(const rdzv_error* error) {
  return error != nullptr ? error->code : RDZV_OK;
}

const char* rdzv_error_message(const rdzv_error* error) {
  return error != nullptr ? error->message.c_str() : "";
}

const uint32_t* rdzv_error_ranks(const rdzv_error* error, size_t* count) {
  if (count != nullptr) *count = error != nullptr ? error->ranks.size() : 0;
  return error != nullptr ? error->ranks.data() : nullptr;
}

rdzv_error* rdzv_error_new(rdzv_code code, const char* message, const uint32_t* ranks,
                           size_t count) {
  try {
    rdzv_error error{code, message != nullptr ? message : "", {}};
    if (ranks != nullptr) error.ranks.assign(ranks, ranks + count);
    std::ranges::sort(error.ranks);
    return new rdzv_error(std::move(error));
  } catch (const std::exception&) {
    return nullptr;
  }
}

void rdzv_error_free(rdzv_error* error) {
  if (error != rdzv::out_of_memory()) delete error;
}

const char* rdzv_code_name(rdzv_code code) { return rdzv::code_name(code); }

int rdzv_code_exit_status(rdzv_code code) { return rdzv::exit_status(code); }

const char* rdzv_version() { return rdzv::release(); }
