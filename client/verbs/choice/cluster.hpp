// What every rank knows of the whole job while ports are chosen: who is on which host, who must
// reach whom, and which ports there are. All ranks build it from the same messages, and so come to
// the same choice. Pure: it touches no device.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/verbs/endpoint.hpp"
#include "proto/rank_set.hpp"

namespace rdzv::verbs {

// The usable ports that some ranks of a host see. Usually that is all of them, but a container or
// a list of devices can give a rank a list of its own.
struct PortList {
  struct Port {
    std::string device;
    uint8_t number = 1;
    uint32_t rate_mbps = 0;
    AddressKind kind = 0;        // of its best address
    uint32_t address_count = 1;  // its best, and the routable ones
  };
  // An address of a port that is being tried. A port's best comes first.
  struct Entry {
    uint32_t port = 0;  // an index into `ports`
    rdzv_verbs_link link = RDZV_VERBS_INFINIBAND;
    Address gid;
    uint32_t qp_num = 0;  // of the queue pair that answers probes; 0 if there is none
    uint8_t prefix = 0;   // RoCE: the bits of its subnet, in the mapped form
    uint16_t lid = 0;
    uint16_t pkey = 0;
    bool needs_grh = false;
  };

  std::string host;
  uint32_t qkey = 0;
  std::vector<Port> ports;
  std::vector<Entry> entries;
  uint32_t idle_rate_mbps = 0;  // of the fastest port that is out of order
  std::string unusable;         // why other ports are not listed; only sent after a failure

  Endpoint endpoint(const Entry& entry) const;
};

// Whether they have the same link layer, RoCE version and address family.
inline bool are_alike(const PortList::Entry& a, const PortList::Entry& b) {
  return a.link == b.link && a.gid.is_v4() == b.gid.is_v4();
}

// How a rank likes the ports of its list.
struct Preference {
  static constexpr char kNotAllowed = '-';

  // Each has a character for each port: its distance as a digit, or kNotAllowed. There is one for
  // each GPU that the rank may have, or for each entry of the user's list of devices. A rank that
  // knows its position sends only its own, and one that has no port sends none.
  std::vector<std::string> rows;
  bool named = false;  // by the user's list
  std::optional<uint32_t> position;
};

// Numbers the entries of all lists.
using AddressId = uint32_t;

struct Cluster {
  struct Member {
    uint32_t host = 0;
    uint32_t list = 0;
    uint32_t position = 0;
    Preference preference;
    std::optional<std::vector<Rank>> peers;  // nothing: it must reach every rank

    bool has_ports() const { return !preference.rows.empty(); }
  };

  // Ranks come in order. Those with equal keys share a host, and there a list.
  void add_rank(const std::string& host_key, const std::string& list_key, Preference preference,
                std::optional<std::vector<Rank>> peers);
  // Once `lists` are filled in. Throws ParseError if they do not fit the preferences.
  void number_addresses();

  // Those of all ports' best addresses.
  std::set<AddressKind> best_kinds() const;
  const std::string& row(Rank rank, size_t rail) const;
  const PortList& list_of(Rank rank) const { return lists[ranks[rank].list]; }

  size_t address_count() const { return owners_.size(); }
  AddressId id(uint32_t list, size_t entry) const { return first_ids_[list] + entry; }
  uint32_t owner(AddressId id) const { return owners_[id]; }  // its list
  uint32_t host(AddressId id) const { return ranks[sharers[owner(id)][0]].host; }
  const PortList::Entry& entry(AddressId id) const;
  const PortList::Port& port(AddressId id) const { return lists[owner(id)].ports[entry(id).port]; }
  AddressKind kind(AddressId id) const { return kind_of(entry(id).link, entry(id).gid); }
  Endpoint endpoint(AddressId id) const { return lists[owner(id)].endpoint(entry(id)); }

  size_t rails = 1;
  std::vector<Member> ranks;
  std::vector<std::vector<Rank>> hosts;
  std::vector<PortList> lists;
  std::vector<std::vector<Rank>> sharers;  // of each list. The first lists it, and probes for all

 private:
  std::map<std::string, uint32_t> host_numbers_;
  std::map<std::pair<uint32_t, std::string>, uint32_t> list_numbers_;
  std::vector<AddressId> first_ids_;
  std::vector<uint32_t> owners_;
};

// Each rank's address on each rail. A rank that has none has an empty entry.
using Assignment = std::vector<std::vector<AddressId>>;

}  // namespace rdzv::verbs
