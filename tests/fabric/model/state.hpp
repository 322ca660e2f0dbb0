// What all processes share: the file `state` in the folder $FABRIC_MODEL, under one lock. The file
// is sparse. An id is an index into its tables, is never used again, and is not 0.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <string>

#include "tests/fabric/model/wiring.hpp"

namespace model {

using Clock = std::chrono::steady_clock;

constexpr uint32_t kMostIds = 1 << 20, kMostPorts = 1024, kMostSges = 4;
constexpr uint32_t kFirstQpn = 0x100, kMostQpns = 1 << 16, kMostNeighbours = 2048;

using Places = std::array<ibv_sge, kMostSges>;

// A posted receive, or a completion.
struct Cell {
  ibv_wc completion;
  Places places;
  uint32_t next;
};

struct Queue {
  std::atomic<uint32_t> length;  // polled without the lock
  uint32_t head, tail, capacity;
  uint32_t channel;
  bool armed;
};

struct Region {
  pid_t pid;
  uint32_t pd, access;
  uint64_t address, iova, length;
};

// A queue pair. Its id is also that of its own receive queue.
struct Pair {
  pid_t pid;
  uint32_t number, pd, port, receives, recv_cq;
  ibv_qp_type type;
  ibv_qp_attr attributes;
  Path path;
};

struct Adapter {
  Clock::time_point busy_until;
  uint32_t pair_count, neighbour_count, datagrams;
  std::array<uint32_t, kMostQpns> pairs;  // each device counts its own numbers, from kFirstQpn
  std::array<ibv_gid, kMostNeighbours> neighbours;
};

struct State {
  std::atomic<uint32_t> edition;  // of the file `wiring`. Whoever replaces that raises this.
  bool has_mutex;
  pthread_mutex_t mutex;
  uint32_t last_id, last_cell, free_cell;
  std::array<Cell, kMostIds> cells;
  std::array<Queue, kMostIds> queues;
  std::array<Region, kMostIds> regions;
  std::array<Pair, kMostIds> pairs;
  std::array<Adapter, kMostPorts> adapters;
};

State& state();

// Guards the state, and what the model keeps in each process too. Nobody sleeps with it.
class Lock {
 public:
  Lock();
  ~Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
};

// These need the lock.
uint32_t new_id(uint32_t queue_capacity = 0);
void push(uint32_t queue_id, const Cell& cell);
Cell pop(uint32_t queue_id);
void clear(uint32_t queue_id);

std::string path_of(const std::string& file);
// A completion channel is a named pipe, which carries the ids of completion queues.
std::string path_of_channel(uint32_t id);
[[noreturn]] void give_up(const std::string& why);

}  // namespace model
