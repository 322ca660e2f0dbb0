#include "daemon/core/job/root/offers.hpp"

#include <algorithm>

namespace rdzv {
namespace {
// Longer than a root takes between two looks at its proposal.
constexpr Duration kReservation = 3s;
constexpr size_t kOfferBytes = 1024;
}  // namespace

void Offers::add(mesh::DaemonId from, const mesh::Apply& application) {
  const mesh::JobName& name = application.name;
  if (!parts_.peers.knows(from)) return;
  if (application.size != 0 && application.seat.rank >= application.size) return;
  const auto known = offers_.extract({name, application.seat.ticket});
  offers_.emplace(std::pair(name, application.seat.ticket),
                  Offer{from,
                        application,
                        now() - from_ms(application.waited_ms),
                        known ? known.mapped().reserved_until : Time(),
                        parts_.peers.pin(from),
                        {parts_.ledger, name.uid, kOfferBytes + 2 * name.job.size()}});
}

void Offers::retract(mesh::DaemonId from, const mesh::JobName& name, Ticket ticket) {
  const auto known = offers_.find({name, ticket});
  if (known != offers_.end() && known->second.daemon == from) offers_.erase(known);
}

void Offers::note_move(mesh::DaemonId from, const mesh::Moved& message) {
  const std::tuple key(message.name, from, message.job);
  moves_.erase(key);
  if (!message.live || !parts_.peers.knows(from)) return;
  moves_.emplace(key,
                 Move{parts_.peers.hold(from),
                      {parts_.ledger, message.name.uid, kOfferBytes + message.name.job.size()}});
}

void Offers::on_lost(mesh::DaemonId daemon) {
  std::erase_if(offers_, [&](const auto& entry) { return entry.second.daemon == daemon; });
  std::erase_if(moves_, [&](const auto& entry) { return std::get<1>(entry.first) == daemon; });
}

void Offers::clear() {
  offers_.clear();
  moves_.clear();
}

const Offer* Offers::find(const mesh::JobName& name, Ticket ticket) const {
  const auto found = offers_.find({name, ticket});
  return found == offers_.end() ? nullptr : &found->second;
}

std::vector<const Offer*> Offers::of(const mesh::JobName& name) const {
  std::vector<const Offer*> all;
  for (auto at = offers_.lower_bound({name, 0}); at != offers_.end() && at->first.first == name;
       ++at) {
    all.push_back(&at->second);
  }
  std::ranges::stable_sort(all, {}, &Offer::since);
  return all;
}

std::vector<const Offer*> Offers::open(const mesh::JobName& name, uint32_t size) const {
  std::vector<const Offer*> all = of(name);
  std::erase_if(all, [&](const Offer* offer) {
    return offer->application.size != size || is_reserved(*offer) ||
           !parts_.peers.answers(offer->daemon) || in_doubt_(*offer);
  });
  return all;
}

void Offers::reserve(const mesh::JobName& name, Ticket ticket) {
  const auto found = offers_.find({name, ticket});
  if (found != offers_.end()) found->second.reserved_until = now() + kReservation;
}

void Offers::admit(const mesh::JobName& name, const mesh::Seat& seat, const Bytes& roster,
                   mesh::DaemonId otherwise) {
  const auto offer = offers_.extract({name, seat.ticket});
  const mesh::DaemonId to = offer ? offer.mapped().daemon : otherwise;
  if (to != 0) parts_.peers.send(to, name.uid, mesh::Admit{name, seat, roster});
}

bool Offers::send_on(const Offer& offer, bool or_back) {
  mesh::Redirect message{offer.application.name, offer.application.seat.ticket};
  const auto move = moves_.lower_bound({message.name, 0, 0});
  if (move != moves_.end() && std::get<0>(move->first) == message.name) {
    message.to = parts_.peers.daemon(std::get<1>(move->first));
  } else if (!or_back) {
    return false;
  }
  parts_.peers.send(offer.daemon, message.name.uid, message);
  offers_.erase({message.name, message.ticket});
  return true;
}

}  // namespace rdzv
