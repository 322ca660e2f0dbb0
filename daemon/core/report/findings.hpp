// Collects what is known of the ranks that a job waits for, and words it as a diagnosis.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "daemon/core/runtime/scheduler.hpp"
#include "proto/mesh.hpp"

namespace rdzv {

class Findings {
 public:
  // A cause on a host, which may be unknown. Hosts with one cause share a sentence, so that a
  // thousand slow hosts do not hide a broken one: "ranks 8-15 (node2, node3) never arrived".
  using Cause = size_t;
  enum class Blame : uint8_t {
    kMissing,
    kExcused,  // gone through no fault of its own
    kWaited,   // and only mentioned if no rank is missing
  };

  Cause cause(const std::string& host, const std::string& text, Blame blame = Blame::kMissing);
  // Ranks must be added in ascending order.
  void add(Cause cause, Rank first, uint32_t count = 1);
  void missing(Rank first, uint32_t count, const std::string& host, const std::string& text);
  // What goes before and after the sentences about ranks.
  void lead(std::string text) { lead_ = std::move(text); }
  void note(std::string text);

  mesh::Diagnosis diagnosis() const;

 private:
  struct Sentence {
    std::string cause;
    Blame blame;
    RankSet ranks;
    std::vector<std::string> hosts;
  };

  RankSet missing_;
  std::vector<Sentence> sentences_;
  std::map<std::tuple<std::string, bool, Blame>, Cause> by_text_;
  std::map<std::pair<Cause, std::string>, bool> named_;
  std::string lead_;
  std::vector<std::string> notes_;
};

// Adds a clause to a diagnosis's text.
void append_clause(std::string& text, const std::string& clause);

// What a Report gives for these missing ranks.
uint64_t digest_of(const RankSet& missing);

// A diagnosis takes time in proportion to the job, so a large job's is reused for a moment.
class CachedDiagnosis {
 public:
  template <class Make>
  const mesh::Diagnosis& get(Time now, Task& task, size_t ranks, Make make) {
    if (ranks >= 1000 && now < fresh_until_) return value_;
    value_ = make();
    digest_ = digest_of(value_.missing);
    task.spend(kEffortPerMessage + ranks * kEffortPerItem);
    fresh_until_ = now + Duration(5 * ranks);
    return value_;
  }
  const mesh::Diagnosis& latest() const { return value_; }
  // The latest as an answer. A list of ranks goes to each host once, not each time that it asks.
  mesh::Report report(const mesh::JobName& name, mesh::JobId job, uint64_t serial,
                      uint64_t known) const {
    const bool has_ranks = known != 0 && known == digest_;
    return {name,
            job,
            serial,
            {has_ranks ? RankSet() : value_.missing, value_.brief, value_.text},
            digest_};
  }
  void forget() { *this = {}; }
  size_t footprint() const { return mesh::footprint(value_); }

 private:
  mesh::Diagnosis value_;
  uint64_t digest_ = 0;
  Time fresh_until_ = Time::min();
};

}  // namespace rdzv
