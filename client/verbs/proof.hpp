// The first transfers of RDZV_VERBS_PROVE: a full packet over each queue pair, between scraps of
// memory that last only as long as this object. They use up none of the caller's receives.
#pragma once

#include <map>
#include <vector>

#include "client/verbs/fields.hpp"
#include "client/verbs/mesh.hpp"

namespace rdzv::verbs {

// All of these throw Error.
class Proof {
 public:
  Proof(const Mesh& mesh, const Tuning& tuning);

  // What a peer needs to know, as JSON.
  std::string offer() const;
  void accept(Rank peer, const json::Value& offer);

  // Once all ranks have connected. Names the peers that did not answer.
  void run(Duration patience);

 private:
  struct Target {
    std::vector<rdzv_verbs_region> by_rail;
    bool writable = false;  // otherwise it is read
  };
  struct Transfer {
    Rank peer;
    size_t index;
    std::string failure;
    bool pending = false;
  };

  void post(Transfer& transfer, uint64_t id);
  size_t poll(ibv_cq* cq);
  void report() const;

  const Mesh& mesh_;
  bool writable_;
  std::vector<uint8_t> scrap_;
  std::vector<Owned<ibv_mr>> registrations_;  // by rail
  std::map<Rank, Target> targets_;
  std::vector<Transfer> transfers_;
};

}  // namespace rdzv::verbs
