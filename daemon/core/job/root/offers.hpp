// The processes that wait, at this root, to be taken into a job of some name. An offer lasts until
// it is admitted or retracted, or its host is lost. This also knows which jobs have moved from here
// to another root, so that their newcomers can be sent on.
#pragma once

#include <functional>
#include <map>

#include "daemon/core/job/root/root_parts.hpp"

namespace rdzv {

struct Offer {
  bool takes_any_rank() const { return application.size == 0; }

  mesh::DaemonId daemon = 0;
  mesh::Apply application;
  Time since;
  Time reserved_until;  // by a proposal that is under way
  Peers::Pin pin;
  Charge charge;
};

class Offers {
 public:
  // Whether more than one job could take it. Then none does.
  using Doubt = std::function<bool(const Offer&)>;

  Offers(const RootParts& parts, Doubt in_doubt) : parts_(parts), in_doubt_(std::move(in_doubt)) {}

  void add(mesh::DaemonId from, const mesh::Apply& application);
  void retract(mesh::DaemonId from, const mesh::JobName& name, Ticket ticket);
  void note_move(mesh::DaemonId from, const mesh::Moved& message);
  void on_lost(mesh::DaemonId daemon);
  void clear();

  const Offer* find(const mesh::JobName& name, Ticket ticket) const;
  bool is_reserved(const Offer& offer) const { return offer.reserved_until > now(); }
  // Oldest first.
  std::vector<const Offer*> of(const mesh::JobName& name) const;
  // Of those, the ones that a proposal can have: for that size of job, or with 0 for any rank.
  std::vector<const Offer*> open(const mesh::JobName& name, uint32_t size) const;

  // Keeps it from other proposals for a moment.
  void reserve(const mesh::JobName& name, Ticket ticket);
  // The roster must stand. If there is no such offer, the daemon `otherwise` is told, unless that
  // is 0.
  void admit(const mesh::JobName& name, const mesh::Seat& seat, const Bytes& roster,
             mesh::DaemonId otherwise);
  // To the root that a job of its name has moved to, or with `or_back` to the one that it named.
  // Tells whether the offer has gone.
  bool send_on(const Offer& offer, bool or_back);

 private:
  struct Move {
    Peers::Pin pin;
    Charge charge;
  };

  Time now() const { return parts_.net.scheduler.now(); }

  const RootParts parts_;
  Doubt in_doubt_;
  std::map<std::pair<mesh::JobName, Ticket>, Offer> offers_;
  std::map<std::tuple<mesh::JobName, mesh::DaemonId, mesh::JobId>, Move> moves_;
};

}  // namespace rdzv
