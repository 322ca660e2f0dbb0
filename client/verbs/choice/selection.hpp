// The exchanges in which the ranks of a job choose their ports. All go to every rank:
//
//   1. profile   its host, how it likes each port, and whom it must reach
//   2. lists     from one rank of each host: the ports, and the addresses that are likely to be
//   used
//   3. results   from the same ranks, once they have probed those addresses
//
// If the likeliest ports miss each other and others might do better, 2 and 3 are repeated with
// every address. All of this throws Error, or whatever an exchange throws.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/verbs/choice/host_ports.hpp"
#include "client/verbs/choice/placement.hpp"
#include "client/verbs/choice/prober.hpp"
#include "client/verbs/collective.hpp"

namespace rdzv::verbs {

// One of this rank's addresses.
struct Chosen {
  Choice choice;  // points into the HostPorts
  std::string why;
};

class Selection {
 public:
  struct Request {
    const HostPorts* ports = nullptr;  // null: it has none, and the others choose without it
    Tuning tuning;
    Shape shape;
    std::optional<uint32_t> position;
    std::optional<std::vector<Rank>> peers;  // nothing: all
    Duration patience = 30s;                 // for each round of probes
    // If a list's entry is of no use to this rank, it goes without a port, and does not fail all.
    bool may_go_without = false;

    // All but the ports.
    static Request of(const rdzv_job* job, const rdzv_verbs_options& options);
  };

  struct Outcome {
    std::optional<Error> refusal;  // the same on every rank
    bool all_as_likeliest = true;  // so is this
    std::vector<Chosen> rails;     // with a refusal: empty for an odd rank
    std::vector<Choice> likeliest;
    std::string warning;  // only one rank of the job has it
  };

  // Makes the first exchange. A rank that has failed in the collective needs no real request.
  Selection(Collective& collective, Request request);

  bool names_peers(Rank rank) const { return names_peers_[rank]; }
  const Cluster& cluster() const { return cluster_; }

  Outcome choose();
  // The same for a job's own call: it throws the refusal, and gives the job the warning.
  std::vector<Chosen> choose_for(rdzv_job* job);

  // Probes every address, unless choose has, even if probing is off. Gives each usable address of
  // this rank with the name of its fabric, which means the same on every rank.
  std::vector<std::pair<Choice, AddressId>> survey();
  // All that the latest round tried, once it has had a failure or was a survey.
  const std::vector<Probe>& probes() const { return probes_; }

 private:
  bool lists_ports() const;
  void compare_shapes(const std::vector<Shape>& shapes) const;
  void exchange_lists(bool every_address);
  PortList own_list(bool every_address) const;
  bool exchange_results(const Assignment* likeliest);
  std::string probe_own(const std::vector<AddressPair>& pairs, const Prober::Effort& effort);
  PortPlan plan();
  bool assume_results(const Assignment& assignment);
  void probe_every_address();
  Choice choice_of(AddressId id) const;
  std::vector<Chosen> describe(const std::vector<AddressId>& own) const;
  std::string warning(const Assignment& assignment) const;

  Collective& collective_;
  Request request_;
  Cluster cluster_;
  std::vector<bool> names_peers_;
  bool probing_ = true;
  bool listed_ = false;
  bool surveyed_ = false;
  std::optional<Prober> prober_;
  std::vector<Probe> probes_;
};

}  // namespace rdzv::verbs
