#include "proto/mesh.hpp"
#include "proto/roster.hpp"
#include "tests/fuzz/frames.hpp"

void fuzz(std::string_view input) {
  namespace mesh = rdzv::mesh;
  using rdzv::Bytes;
  for (const Bytes& body : frame_bodies(input)) {
    check_round_trip(body, mesh::decode_link_message,
                     [](const auto& message) { return body_of(mesh::encode(message)); });
    check_round_trip(body, mesh::decode_carried, [](const auto& message) {
      return Bytes(mesh::encode_carried(message).flatten());
    });
    check_round_trip(
        body, [](const Bytes& bytes) { return std::optional(rdzv::decode_roster(bytes)); },
        [](const rdzv::Roster& roster) {
          require(roster.placement().size() == roster.size, "a sound roster places every rank");
          return rdzv::encode_roster(roster);
        });
  }
}
