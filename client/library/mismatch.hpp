// Finds the odd rank out when payloads do not have the form that this rank expects.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "proto/job.hpp"
#include "proto/result_table.hpp"

namespace rdzv {

// The call that a result came from. A result outlives its job, so this holds copies.
struct Origin {
  struct Job {
    std::string title;
    std::string joined_as;  // the name, with the first call's step
    std::string socket;
    Rank rank = 0;
    uint32_t size = 0;
    Placement expected;
  };
  std::shared_ptr<const Job> job;
  uint32_t call = 0;  // from 1
  // The latest plain exchange of a mesh job up to that call, or 0. The daemon remembers only those.
  uint32_t remembered_call = 0;
};

// `refused` are the ranks whose parts this rank cannot decode, and `cause` is why not, for the
// first of them. It may ask the local daemon for their hosts, for a second at most.
Error describe_mismatch(const Origin& origin, const ResultTable& table,
                        std::span<const Rank> refused, std::string_view cause);

}  // namespace rdzv
