#include "client/verbs/by_name/peer.hpp"

#include "client/verbs/queue_pair.hpp"
#include "client/verbs/regions.hpp"

namespace rdzv::verbs {
namespace {

Settings settings_for_peers(const rdzv_verbs_options* given, const ibv_pd* pd) {
  const rdzv_verbs_options options = read_options(given);
  if (options.peers != nullptr || options.rails > 1 || (options.flags & RDZV_VERBS_PROVE) != 0) {
    throw Error(RDZV_INVALID_ARGUMENT,
                "the options peers, rails and prove are only for connect_all");
  }
  return {given, pd};
}

}  // namespace

void Peer::connect_to(const std::vector<Endpoint>& theirs) {
  if (theirs.size() != pairs.size()) {
    throw Error(RDZV_MISMATCH,
                fmt::format("the option queue_pairs is {} on {}, but {} for {}. Give both the same",
                            pairs.size(), rail->port().host, theirs.size(), connection.peer()));
  }
  for (size_t i = 0; i < pairs.size(); i++) {
    pairs[i].remote = theirs[i];
    connect(*pairs[i].qp, pairs[i].local, pairs[i].remote, rail->tuning());
  }
}

Side::Side(ibv_pd* pd, const rdzv_verbs_options* given, std::shared_ptr<const Position> position)
    : pd_(pd),
      settings_(settings_for_peers(given, pd)),
      regions_(GivenRegions::of(settings_.options).all_in(pd)),
      position_(std::move(position)),
      ports_(HostPorts::find(read_spec(settings_.options, nullptr),
                             pd == nullptr ? nullptr : pd->context, position_->value())) {
  ports_.require(position_->value(), 1);
}

PortList Side::likeliest_list() const {
  const Choice& choice = best();
  PortList list = ports_.list([](uint32_t, bool is_best, AddressKind) { return is_best; });
  std::erase_if(list.entries,
                [&](const auto& entry) { return ports_.find(list.endpoint(entry)) != &choice; });
  return list;
}

std::shared_ptr<const Domain> Side::domain_on(const Port& port) {
  std::shared_ptr<const Domain>& domain = domains_[port.device];
  if (!domain) domain = std::make_shared<Domain>(port, pd_, settings_);
  return domain;
}

Peer Side::make_peer(const Choice& choice, std::string why) {
  Peer peer{.position = position_,
            .rail = std::make_unique<Rail>(domain_on(*choice.port), choice, std::move(why),
                                           settings_, settings_.shape.queue_pairs)};
  for (uint32_t i = 0; i < settings_.shape.queue_pairs; i++)
    peer.pairs.push_back(peer.rail->create_connection(regions_));
  return peer;
}

}  // namespace rdzv::verbs
