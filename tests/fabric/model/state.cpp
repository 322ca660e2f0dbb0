#include "tests/fabric/model/state.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace model {
namespace {

State* attach() {
  const int file = open(path_of("state").c_str(), O_RDWR | O_CLOEXEC);
  void* memory = mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED || TEMP_FAILURE_RETRY(flock(file, LOCK_EX)) != 0 ||
      ftruncate(file, sizeof(State)) != 0) {
    give_up("cannot map " + path_of("state") + ": " + std::strerror(errno));
  }
  auto* shared = static_cast<State*>(memory);
  if (!shared->has_mutex) {
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);  // tests kill ranks
    pthread_mutex_init(&shared->mutex, &kind);
    shared->has_mutex = true;
  }
  flock(file, LOCK_UN);  // the mapping would hold it
  close(file);
  return shared;
}

void notify(uint32_t channel, uint32_t queue_id) {
  // Also for reading, so that a channel whose owner has died raises no SIGPIPE.
  const int pipe = open(path_of_channel(channel).c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
  if (write(pipe, &queue_id, sizeof queue_id) < 0) give_up("cannot write to a channel");
  close(pipe);
}

}  // namespace

State& state() {
  static State* const shared = attach();
  return *shared;
}

Lock::Lock() {
  if (pthread_mutex_lock(&state().mutex) == EOWNERDEAD) pthread_mutex_consistent(&state().mutex);
}

Lock::~Lock() { pthread_mutex_unlock(&state().mutex); }

uint32_t new_id(uint32_t queue_capacity) {
  const uint32_t id = ++state().last_id;
  if (id >= kMostIds) give_up("too many objects");
  state().queues[id].capacity = queue_capacity;
  return id;
}

void push(uint32_t queue_id, const Cell& cell) {
  State& all = state();
  Queue& queue = all.queues[queue_id];
  if (queue.length == queue.capacity) give_up("a completion queue has overrun");
  const uint32_t at = all.free_cell != 0 ? all.free_cell : ++all.last_cell;
  if (at >= kMostIds) give_up("too many queued entries");
  all.free_cell = all.cells[at].next;
  all.cells[at] = cell;
  (queue.length != 0 ? all.cells[queue.tail].next : queue.head) = at;
  queue.tail = at;
  queue.length++;
  if (queue.armed) notify(queue.channel, queue_id);
  queue.armed = false;
}

Cell pop(uint32_t queue_id) {
  State& all = state();
  Queue& queue = all.queues[queue_id];
  const uint32_t at = queue.head;
  queue.head = all.cells[at].next;
  queue.length--;
  all.cells[at].next = all.free_cell;
  all.free_cell = at;
  return all.cells[at];
}

void clear(uint32_t queue_id) {
  while (state().queues[queue_id].length != 0) pop(queue_id);
}

std::string path_of(const std::string& file) {
  const char* folder = std::getenv("FABRIC_MODEL");
  if (folder == nullptr) give_up("FABRIC_MODEL is not set");
  return folder + ("/" + file);
}

std::string path_of_channel(uint32_t id) { return path_of("channel" + std::to_string(id)); }

void give_up(const std::string& why) {
  std::fprintf(stderr, "fabric model: %s\n", why.c_str());
  std::abort();
}

}  // namespace model
