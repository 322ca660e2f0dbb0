// What a host's journal holds of a job. It is a stored format, so fields are only added at the end.
#pragma once

#include "daemon/core/runtime/journal.hpp"

namespace rdzv {

// Written once.
struct RememberedJob {
  static constexpr uint32_t kType = 16;
  std::string name;  // with the digest of any secret, and the first call's step
  std::string roster;
  mesh::HostIndex host = 0;
  std::string root;  // as its ranks know it
  std::string root_choice;
  static void fields(auto& self, auto& visit) {
    visit(self.name, self.roster, self.host, self.root, self.root_choice);
  }
};

// Written before a root hears of a commitment or a departure. Rounds follow within a second.
struct RememberedRanks {
  static constexpr uint32_t kType = 17;
  struct Seat {
    Rank rank = 0;
    ProcessId process;
    bool gone = false;
    mesh::Round rounds = 0;
    mesh::JobId committed = 0;
    bool vote_known = false;
    static void fields(auto& self, auto& visit) {
      visit(self.rank, self.process, self.gone, self.rounds, self.committed, self.vote_known);
    }
  };

  mesh::JobId job = 0;
  std::vector<Seat> seats;
  Losses losses;
  RankSet abstained;
  std::optional<mesh::Ending> ending;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.seats, self.losses, self.abstained, self.ending);
  }
};

}  // namespace rdzv
