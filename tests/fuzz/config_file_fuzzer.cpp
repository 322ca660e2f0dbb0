#include <net/if.h>

#include "proto/config_file.hpp"
#include "tests/fuzz/fuzzer.hpp"

void fuzz(std::string_view input) {
  rdzv::Settings settings;
  try {
    settings = rdzv::parse_config(input, "file");
  } catch (const rdzv::Error& error) {
    return check_refusal(error, "file:");
  }
  require(!settings.insecure || settings.key_file.empty(), "a keyed daemon is not insecure");
  require(settings.radix >= 2 && settings.radix <= 64, "the radix is in range");
  require(settings.max_payload > 0 && settings.max_payload <= UINT32_MAX, "a payload fits a frame");
  require(settings.pairwise_ports.first <= settings.pairwise_ports.last, "ports run upward");
  for (const rdzv::HostPort& place : settings.listen) {
    if (place.host.find('/') != std::string::npos) {
      rdzv::Subnet::parse(place.host);  // or it throws
    } else {
      require(rdzv::Address::from_literal(place.host) || place.host.size() < IF_NAMESIZE,
              "a place to listen is a network, an address or an interface");
    }
  }
}
