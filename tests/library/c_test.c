/* The C API from C. One thread plays both ranks of a job, through the calls that do not block. */
#define _POSIX_C_SOURCE 200809L /* NOLINT */

#include <poll.h>
#include <rdma_rendezvous/rendezvous.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) require(condition, #condition, __LINE__)

static void require(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "c_test.c:%d: %s\n", line, text);
  exit(1);
}

static rdzv_job* join(const char* name, int rank, int size) {
  char copy[32];
  rdzv_options options = RDZV_OPTIONS_INIT;
  rdzv_job* job = NULL;
  rdzv_error* error = (rdzv_error*)&options;
  snprintf(copy, sizeof copy, "%s", name);
  options.job = copy;
  options.rank = rank;
  options.size = size;
  REQUIRE(rdzv_join(&options, &job, &error) == RDZV_OK);
  REQUIRE(error == NULL);
  memset(copy, 'x', sizeof copy);
  REQUIRE(strcmp(rdzv_job_name(job), name) == 0);
  return job;
}

static void finish_both(rdzv_job* jobs[2], rdzv_result* results[2]) {
  struct pollfd waits[2] = {{rdzv_job_fd(jobs[0]), POLLIN, 0}, {rdzv_job_fd(jobs[1]), POLLIN, 0}};
  while (waits[0].fd >= 0 || waits[1].fd >= 0) {
    REQUIRE(poll(waits, 2, 30000) > 0);
    for (int r = 0; r < 2; r++) {
      if (waits[r].revents == 0) continue;
      const rdzv_code code = rdzv_finish(jobs[r], results ? &results[r] : NULL, NULL);
      REQUIRE(code == RDZV_OK || code == RDZV_PENDING);
      if (code == RDZV_OK) waits[r].fd = -1;
    }
  }
}

static int holds(rdzv_part part, uint32_t rank, rdzv_kind kind, const char* data, size_t size) {
  return part.rank == rank && part.kind == kind && part.size == size && part.data != NULL &&
         (uintptr_t)part.data % 8 == 0 && memcmp(part.data, data, size + 1) == 0;
}

static void a_result_holds_each_payload_and_outlives_its_job(void) {
  rdzv_job* jobs[2] = {join("c", 0, 2), join("c", 1, 2)};
  rdzv_result* results[2];
  char bytes[] = "a\0\xff";
  REQUIRE(rdzv_job_rank(jobs[1]) == 1 && rdzv_job_size(jobs[1]) == 2);
  REQUIRE(rdzv_job_protocol(jobs[1]) == RDZV_MESH && *rdzv_job_device(jobs[1]) == '\0');
  REQUIRE(rdzv_start_exchange(jobs[0], RDZV_BYTES, bytes, 3, NULL) == RDZV_OK);
  memset(bytes, 'x', sizeof bytes);
  REQUIRE(rdzv_start_exchange(jobs[1], RDZV_JSON, "[1.10 ]junk", 7, NULL) == RDZV_OK);
  finish_both(jobs, results);
  for (int r = 0; r < 2; r++) {
    rdzv_leave(jobs[r]);
    REQUIRE(rdzv_result_count(results[r]) == 2);
    REQUIRE(holds(rdzv_result_part(results[r], 0), 0, RDZV_BYTES, "a\0\xff", 3));
    REQUIRE(holds(rdzv_result_from(results[r], 1), 1, RDZV_JSON, "[1.10 ]", 7));
    REQUIRE(rdzv_result_part(results[r], 2).data == NULL);
    REQUIRE(rdzv_result_from(results[r], 2).data == NULL);
    rdzv_result_free(results[r]);
  }
}

static void an_empty_part_differs_from_none(void) {
  rdzv_job* jobs[2] = {join("each", 0, 2), join("each", 1, 2)};
  rdzv_result* results[2];
  const rdzv_part parts[2] = {{1, RDZV_JSON, "7", 1}, {0, RDZV_BYTES, NULL, 0}};
  REQUIRE(rdzv_start_exchange_each(jobs[0], NULL, 0, NULL) == RDZV_OK);
  REQUIRE(rdzv_start_exchange_each(jobs[1], parts, 2, NULL) == RDZV_OK);
  finish_both(jobs, results);
  REQUIRE(holds(rdzv_result_from(results[0], 1), 1, RDZV_BYTES, "", 0));
  REQUIRE(holds(rdzv_result_part(results[1], 0), 1, RDZV_JSON, "7", 1));
  for (int r = 0; r < 2; r++) {
    REQUIRE(rdzv_result_count(results[r]) == 1 && rdzv_result_from(results[r], 0).data == NULL);
    rdzv_result_free(results[r]);
    REQUIRE(rdzv_start_barrier(jobs[r], NULL) == RDZV_OK);
  }
  finish_both(jobs, results);
  for (int r = 0; r < 2; r++) {
    REQUIRE(rdzv_result_count(results[r]) == 0);
    rdzv_result_free(results[r]);
    REQUIRE(rdzv_start_exchange(jobs[r], RDZV_BYTES, NULL, 0, NULL) == RDZV_OK);
  }
  finish_both(jobs, NULL);
  rdzv_leave(jobs[0]);
  rdzv_leave(jobs[1]);
}

static void bad_arguments_leave_the_job_as_it_was(void) {
  rdzv_job* job = join("alone", 0, 1);
  rdzv_result* result = NULL;
  const rdzv_part twice[2] = {{0, RDZV_BYTES, "a", 1}, {0, RDZV_BYTES, "b", 1}};
  const rdzv_part outside = {1, RDZV_BYTES, "a", 1};
  REQUIRE(rdzv_barrier(job, NULL) == RDZV_OK);
  REQUIRE(rdzv_exchange(job, RDZV_BYTES, NULL, 1, &result, NULL) == RDZV_INVALID_ARGUMENT);
  REQUIRE(rdzv_exchange(job, (rdzv_kind)7, "a", 1, &result, NULL) == RDZV_INVALID_ARGUMENT);
  REQUIRE(rdzv_exchange(job, RDZV_JSON, "", 0, &result, NULL) == RDZV_BAD_JSON);
  REQUIRE(rdzv_exchange_each(job, NULL, 1, &result, NULL) == RDZV_INVALID_ARGUMENT);
  REQUIRE(rdzv_exchange_each(job, twice, 2, &result, NULL) == RDZV_INVALID_ARGUMENT);
  REQUIRE(rdzv_exchange_each(job, &outside, 1, &result, NULL) == RDZV_INVALID_RANK);
  REQUIRE(rdzv_finish(job, &result, NULL) == RDZV_INVALID_ARGUMENT);
  REQUIRE(rdzv_exchange_each(job, twice, 1, &result, NULL) == RDZV_OK);
  REQUIRE(holds(rdzv_result_part(result, 0), 0, RDZV_BYTES, "a", 1));
  rdzv_result_free(result);
  rdzv_leave(job);
  rdzv_leave(NULL);
}

static void an_error_has_a_code_a_message_and_ranks(void) {
  rdzv_job* job = join("late", 1, 3);
  rdzv_error* error = NULL;
  size_t count = 0;
  REQUIRE(rdzv_job_timeout_ms(job) == 60000);
  rdzv_job_set_timeout_ms(job, -5);
  REQUIRE(rdzv_job_timeout_ms(job) == 1);
  rdzv_job_set_timeout_ms(job, 300);
  REQUIRE(rdzv_barrier(job, &error) == RDZV_TIMEOUT);
  rdzv_leave(job);
  const uint32_t* ranks = rdzv_error_ranks(error, &count);
  REQUIRE(count == 2 && ranks[0] == 0 && ranks[1] == 2);
  REQUIRE(strcmp(rdzv_code_name(rdzv_error_code(error)), "timeout") == 0);
  REQUIRE(rdzv_code_exit_status(rdzv_error_code(error)) == 3);
  REQUIRE(strstr(rdzv_error_message(error), "ranks 0,2") != NULL);

  rdzv_error* copy = rdzv_error_new(RDZV_VERBS, "mine", ranks, count);
  rdzv_error_free(error);
  REQUIRE(rdzv_error_code(copy) == RDZV_VERBS && strcmp(rdzv_error_message(copy), "mine") == 0);
  REQUIRE(rdzv_error_ranks(copy, &count)[1] == 2 && count == 2);
  rdzv_error_free(copy);
}

static void options_are_versioned_by_their_size(void) {
  struct {
    rdzv_options known;
    uint64_t later;
  } newer = {RDZV_OPTIONS_INIT, 0};
  rdzv_job* job = NULL;
  setenv("RDMA_RENDEZVOUS_JOB", "variables", 1);
  setenv("RDMA_RENDEZVOUS_RANK", "0", 1);
  setenv("RDMA_RENDEZVOUS_SIZE", "1", 1);
  REQUIRE(rdzv_join(NULL, &job, NULL) == RDZV_OK);
  rdzv_leave(job);
  newer.known.struct_size = sizeof newer;
  REQUIRE(rdzv_join(&newer.known, &job, NULL) == RDZV_OK);
  rdzv_leave(job);
  newer.known.struct_size = offsetof(rdzv_options, context);
  REQUIRE(rdzv_join(&newer.known, &job, NULL) == RDZV_INVALID_ARGUMENT);
  newer.known.struct_size = 0;
  REQUIRE(rdzv_join(&newer.known, &job, NULL) == RDZV_INVALID_ARGUMENT);
}

static int fails_with(rdzv_code code, rdzv_error** error, rdzv_code expected, const char* words) {
  const int right = code == expected && strstr(rdzv_error_message(*error), words) != NULL;
  rdzv_error_free(*error);
  return right;
}

static void errors_name_the_members_of_the_options(void) {
  rdzv_options options = RDZV_OPTIONS_INIT;
  rdzv_job* job = NULL;
  rdzv_error* error = NULL;
  options.job = "words";
  options.rank = 1;
  options.size = 1;
  REQUIRE(fails_with(rdzv_join(&options, &job, &error), &error, RDZV_INVALID_RANK,
                     "(from rdzv_options.rank)"));
  REQUIRE(fails_with(rdzv_exchange_network("absent", 0, "1", 1, -1, NULL, &error), &error,
                     RDZV_INVALID_ARGUMENT, "`timeout_ms` cannot be negative"));
}

static void a_call_takes_a_label_and_a_part_can_be_refused(void) {
  rdzv_options options = RDZV_OPTIONS_INIT;
  rdzv_job* job = NULL;
  rdzv_result* result = NULL;
  rdzv_error* error = NULL;
  const uint32_t ranks[] = {0, 1};
  options.job = "labelled";
  options.rank = 0;
  options.size = 1;
  REQUIRE(rdzv_join(&options, &job, NULL) == RDZV_OK && rdzv_job_local_rank(job) == 0);
  REQUIRE(rdzv_job_set_step(job, "", NULL) == RDZV_INVALID_ARGUMENT);
  REQUIRE(rdzv_job_set_step(NULL, "qp", NULL) == RDZV_INVALID_ARGUMENT);
  REQUIRE(rdzv_job_set_step(job, "qp", NULL) == RDZV_OK && rdzv_barrier(job, NULL) == RDZV_OK);
  REQUIRE(rdzv_job_set_step(job, NULL, NULL) == RDZV_OK);
  REQUIRE(rdzv_exchange(job, RDZV_BYTES, "x", 1, &result, NULL) == RDZV_OK);
  rdzv_leave(job);
  REQUIRE(fails_with(rdzv_result_mismatch(result, ranks, 1, "it is short", &error), &error,
                     RDZV_MISMATCH, "call 2: rank 0 (a) is the odd one out"));
  REQUIRE(rdzv_result_mismatch(result, ranks, 2, "", NULL) == RDZV_INVALID_ARGUMENT);
  REQUIRE(rdzv_result_mismatch(result, ranks, 0, "", NULL) == RDZV_INVALID_ARGUMENT);
  rdzv_result_free(result);
}

static int is_readable(int fd, int timeout_ms) {
  struct pollfd wait = {fd, POLLIN, 0};
  return poll(&wait, 1, timeout_ms) == 1;
}

static void a_loss_wakes_only_its_own_descriptor_and_the_survivors_go_on(void) {
  rdzv_job* jobs[3] = {join("members", 0, 3), join("members", 1, 3), join("members", 2, 3)};
  rdzv_job* next[2];
  const rdzv_loss* losses = NULL;
  size_t count = 0;
  int fd = -1;
  REQUIRE(rdzv_job_root(jobs[1]) == NULL && rdzv_job_host(jobs[1], 0) == NULL);
  for (int r = 0; r < 3; r++) REQUIRE(rdzv_start_barrier(jobs[r], NULL) == RDZV_OK);
  finish_both(jobs + 1, NULL);
  REQUIRE(rdzv_job_local_size(jobs[1]) == 3 && strcmp(rdzv_job_host(jobs[1], 2), "a") == 0);
  REQUIRE(rdzv_job_host(jobs[1], 3) == NULL && rdzv_job_previous_rounds(jobs[1]) == -1);
  REQUIRE(rdzv_wait_for_loss(jobs[1], -2, &losses, &count, NULL) == RDZV_INVALID_ARGUMENT);
  REQUIRE(rdzv_job_loss_fd(jobs[1], &fd, NULL) == RDZV_OK && !is_readable(fd, 0));

  rdzv_leave(jobs[0]);
  while (count == 0) {
    REQUIRE(is_readable(fd, 30000));
    REQUIRE(rdzv_wait_for_loss(jobs[1], 0, &losses, &count, NULL) == RDZV_OK);
  }
  REQUIRE(count == 1 && losses[0].rank == 0 && losses[0].cause == RDZV_LEFT);
  REQUIRE(!is_readable(fd, 0) && !is_readable(rdzv_job_fd(jobs[1]), 0));

  for (int r = 1; r < 3; r++) REQUIRE(rdzv_start_shrink(jobs[r], NULL) == RDZV_OK);
  finish_both(jobs + 1, NULL);
  for (int r = 0; r < 2; r++) {
    REQUIRE(rdzv_take_job(jobs[r + 1], &next[r], NULL) == RDZV_OK);
    REQUIRE(rdzv_barrier(jobs[r + 1], NULL) == RDZV_INVALID_ARGUMENT);
    rdzv_leave(jobs[r + 1]);
    REQUIRE(rdzv_job_size(next[r]) == 2 && rdzv_job_previous_rank(next[r], 1) == 2);
    REQUIRE(rdzv_job_previous_rounds(next[r]) == 1 && rdzv_job_rounds(next[r]) == 0);
    REQUIRE(rdzv_start_split(next[r], -2, 0, NULL) == RDZV_INVALID_ARGUMENT);
    REQUIRE(rdzv_start_split(next[r], r == 0 ? RDZV_NO_COLOR : 4, 0, NULL) == RDZV_OK);
  }
  finish_both(next, NULL);
  for (int r = 0; r < 2; r++) {
    REQUIRE(rdzv_take_job(next[r], &jobs[r], NULL) == RDZV_OK);
    rdzv_leave(next[r]);
  }
  REQUIRE(jobs[0] == NULL && rdzv_job_size(jobs[1]) == 1 && rdzv_barrier(jobs[1], NULL) == RDZV_OK);
  rdzv_leave(jobs[1]);
}

static void a_job_evicts_a_rank_and_takes_a_newcomer_in(void) {
  rdzv_job* jobs[2] = {join("elastic", 0, 2), join("elastic", 1, 2)};
  rdzv_job* next[2] = {NULL, NULL};
  rdzv_job* larger = NULL;
  rdzv_error* error = NULL;
  const rdzv_loss* losses = NULL;
  size_t count = 0;
  rdzv_options options = RDZV_OPTIONS_INIT;
  for (int r = 0; r < 2; r++) {
    REQUIRE(rdzv_start_grow(jobs[r], 2, 1, NULL) == RDZV_INVALID_ARGUMENT);
    REQUIRE(rdzv_start_barrier(jobs[r], NULL) == RDZV_OK);
  }
  finish_both(jobs, NULL);
  for (int r = 0; r < 2; r++) {
    REQUIRE(rdzv_start_grow(jobs[r], 0, RDZV_ANY_NUMBER, NULL) == RDZV_OK);
  }
  finish_both(jobs, NULL);
  REQUIRE(rdzv_take_job(jobs[0], &larger, NULL) == RDZV_OK && larger == NULL);

  rdzv_job_set_timeout_ms(jobs[0], 500);
  REQUIRE(rdzv_shrink_evicting(jobs[0], &next[0], NULL) == RDZV_OK && rdzv_job_size(next[0]) == 1);
  REQUIRE(rdzv_wait_for_loss(jobs[0], 30000, &losses, &count, NULL) == RDZV_OK && count == 1);
  REQUIRE(losses[0].rank == 1 && losses[0].cause == RDZV_LOSS_EVICTED);
  REQUIRE(fails_with(rdzv_barrier(jobs[1], &error), &error, RDZV_EVICTED, "evicted"));
  for (int r = 0; r < 2; r++) rdzv_leave(jobs[r]);

  options.job = "elastic";
  options.flags = RDZV_GROW;
  REQUIRE(rdzv_start_join(&options, &next[1], NULL) == RDZV_OK);
  rdzv_job_set_timeout_ms(next[0], 30000);
  REQUIRE(rdzv_start_grow(next[0], 1, 1, NULL) == RDZV_OK);
  finish_both(next, NULL);
  REQUIRE(rdzv_take_job(next[0], &larger, NULL) == RDZV_OK && rdzv_job_size(larger) == 2);
  REQUIRE(rdzv_job_rank(next[1]) == 1 && rdzv_job_previous_rank(next[1], 1) == -1);
  rdzv_leave(next[0]);
  next[0] = larger;
  for (int r = 0; r < 2; r++) REQUIRE(rdzv_start_barrier(next[r], NULL) == RDZV_OK);
  finish_both(next, NULL);
  for (int r = 0; r < 2; r++) rdzv_leave(next[r]);
}

/* What lies beyond the options' struct_size is not read. */
static void options_may_end_earlier(void) {
  rdzv_options options = RDZV_OPTIONS_INIT;
  rdzv_job* job = NULL;
  rdzv_error* error = NULL;
  options.struct_size = offsetof(rdzv_options, step);
  options.caller = RDZV_CALLER_PYTHON;
  options.timeout_ms = -1;
  REQUIRE(fails_with(rdzv_join(&options, &job, &error), &error, RDZV_INVALID_ARGUMENT,
                     "rdzv_options.timeout_ms"));
}

int main(void) {
  a_result_holds_each_payload_and_outlives_its_job();
  an_empty_part_differs_from_none();
  bad_arguments_leave_the_job_as_it_was();
  an_error_has_a_code_a_message_and_ranks();
  errors_name_the_members_of_the_options();
  a_call_takes_a_label_and_a_part_can_be_refused();
  a_loss_wakes_only_its_own_descriptor_and_the_survivors_go_on();
  a_job_evicts_a_rank_and_takes_a_newcomer_in();
  options_may_end_earlier();
  options_are_versioned_by_their_size();
  printf("passed with %s\n", rdzv_version());
  return 0;
}
