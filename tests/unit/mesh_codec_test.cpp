#include <doctest/doctest.h>

#include "message_properties.hpp"
#include "proto/mesh.hpp"

using namespace rdzv;
using namespace rdzv::mesh;

TEST_CASE("any mesh message survives a round trip") {
  check_round_trips<LinkMessage>();
  check_round_trips<Message>();
}

TEST_CASE("a damaged mesh message is refused or harmless") {
  check_damage<LinkMessage>();
  check_damage<Message>();
}
