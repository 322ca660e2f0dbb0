#include "proto/mesh.hpp"

#include <algorithm>

namespace rdzv::mesh {
std::optional<LinkMessage> decode_link_message(const Bytes& body) {
  return decode_message<LinkMessage>(body);
}

std::optional<Message> decode_carried(const Bytes& message) {
  return decode_message<Message>(message);
}

Rope encode_nothing() { return Rope(std::string(1, '\0')); }

Rope encode(const LinkMessage& message) {
  return std::visit([](const auto& each) { return encode_frame(each); }, message);
}

Rope encode_unframed(const LinkMessage& message) {
  return std::visit([](const auto& each) { return encode_message(each); }, message);
}

Rope encode_carried(const Message& message) {
  return std::visit([](const auto& each) { return encode_message(each); }, message);
}

JobId payloads_in(const Message& message) {
  if (const auto* result = std::get_if<Result>(&message)) return result->job;
  const auto* arrive = std::get_if<Arrive>(&message);
  const auto has_one = [](const Arrival& each) { return each.part.has_value(); };
  return arrive != nullptr && std::ranges::any_of(arrive->arrivals, has_one) ? arrive->job : 0;
}

std::optional<Rope> without_payloads(const Rope& message, Round round) {
  // A Result is not read whole, since that would copy it for each host.
  wire::Reader reader(message.shared().empty() ? Rope(message).to_bytes() : message.shared()[0]);
  uint32_t type = 0;
  Arrive arrive;
  reader(type, arrive.job, arrive.round);
  if (arrive.round < round) return std::nullopt;
  if (type == Result::kType) return encode_nothing();
  arrive = std::get<Arrive>(decode_carried(Rope(message).to_bytes()).value());
  for (Arrival& arrival : arrive.arrivals) arrival.part.reset();
  return encode_carried(arrive);
}

}  // namespace rdzv::mesh
