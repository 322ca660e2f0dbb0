#include "proto/store_mesh.hpp"

namespace rdzv::store {

std::optional<Message> decode_between_daemons(const Bytes& bytes) {
  return decode_message<Message>(bytes, kLongestList);
}

Rope encode(const Message& message) {
  return std::visit([](const auto& each) { return encode_message(each); }, message);
}

}  // namespace rdzv::store
