// Finds where a job's missing ranks are waiting instead: under a similar name, with another step or
// secret, or for another root. It knows the first calls that wait on this daemon, as their host or
// their root, and remembers for a minute those that timed out, since ranks that miss each other
// tend to time out together.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>

#include "daemon/core/runtime/scheduler.hpp"
#include "proto/mesh.hpp"

namespace rdzv {

// Ranks that wait for a job to start.
struct Sighting {
  uint32_t size = 0;
  RankSet ranks;
  std::string host;         // of the first of them
  mesh::DaemonId root = 0;  // 0 if it has not been found
  std::string root_label;
};

class NearMisses {
 public:
  using Look = std::function<std::optional<Sighting>()>;

  // Lists a job for as long as it lives.
  class Entry {
   public:
    Entry(NearMisses& list, const mesh::JobName& name, Look look)
        : list_(list), at_(list.waiting_.emplace(name, std::move(look))) {}
    Entry(const Entry&) = delete;
    ~Entry() { list_.waiting_.erase(at_); }

   private:
    NearMisses& list_;
    std::multimap<mesh::JobName, Look>::iterator at_;
  };

  // A job that times out.
  struct Search {
    const mesh::JobName& name;
    uint32_t size;
    const RankSet& missing;
    mesh::DaemonId root;
    bool at_root;  // a host leaves the jobs of the same root to that root
  };

  explicit NearMisses(Scheduler& scheduler)
      : scheduler_(scheduler), expire_(scheduler, [this] { expire(); }) {}

  void remember_timeout(const mesh::JobName& name, Sighting sighting);
  // Adds a clause to `text` for each of the first few that it finds.
  void explain(const Search& search, std::string& text) const;

 private:
  struct Past {
    std::string name;
    Sighting sighting;
    Time until;
  };

  void expire();

  Scheduler& scheduler_;
  std::multimap<mesh::JobName, Look> waiting_;
  std::map<Uid, std::list<Past>> past_;  // oldest first
  Task expire_;
};

// Whether one could be a slip of the pen for the other, or they differ only in steps or secrets.
bool similar_names(std::string_view a, std::string_view b);

}  // namespace rdzv
