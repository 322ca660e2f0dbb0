#include "proto/local.hpp"

#include <utility>

namespace rdzv::local {

std::optional<Request> decode_request(const Bytes& body, size_t longest_list) {
  return decode_message<Request>(body, longest_list);
}

std::optional<Reply> decode_reply(const Bytes& body) { return decode_message<Reply>(body); }

std::optional<Reply> unwrap(const Answer& answer) {
  return decode_reply(Rope(answer.reply).to_bytes());
}

Tagged tag(const Request& request, RequestId id) {
  const auto bare = [](const auto& message) { return encode_message(message); };
  return {id, 0, 0, std::visit(bare, request)};
}

Rope answer_frame(RequestId id, Rope frame) {
  Answer answer{id};
  size_t length_left = sizeof(uint32_t);
  if (frame.shared().empty() && frame.size() < Rope::kWorthSharing) {
    frame.for_each([&](std::string_view all) { answer.reply.append(all.substr(length_left)); });
    return encode_frame(answer);
  }
  for (const Bytes& piece : std::move(frame).pieces()) {
    answer.reply.append(piece.slice(std::exchange(length_left, 0)));
  }
  return encode_frame(answer);
}

Rope encode(const Request& request) {
  return std::visit([](const auto& message) { return encode_frame(message); }, request);
}

Rope encode(const Reply& reply) {
  return std::visit([](const auto& message) { return encode_frame(message); }, reply);
}

}  // namespace rdzv::local
