#include "proto/mesh.hpp"

namespace rdzv::mesh {

std::optional<LinkMessage> decode_link_message(const Bytes& body) {
  return decode_message<LinkMessage>(body);
}

std::optional<Message> decode_carried(const Bytes& message) {
  return decode_message<Message>(message);
}

Batch decode_batch(const Bytes& bytes) {
  wire::Reader reader(bytes);
  Batch batch;
  Batch::fields(batch, reader);
  return batch;
}

std::optional<Unreadable> subject_of(const Bytes& message) try {
  wire::Reader reader(message);
  uint32_t type = 0;
  reader(type);
  Unreadable subject;
  switch (type) {
    case Announce::kType:
    case Withdraw::kType:
    case Vouch::kType:
    case Expect::kType:
    case Refuse::kType:
    case Challenge::kType:
    case Apply::kType:
    case Admit::kType:
    case WantPlacement::kType: reader(subject.name); break;
    case Ask::kType:
    case Start::kType:
    case Report::kType: reader(subject.name, subject.job); break;
    case StoreData::kType:
    case Unreadable::kType: return std::nullopt;
    default: reader(subject.job);
  }
  return subject;
} catch (const ParseError&) {
  return std::nullopt;
}

Rope encode_nothing() { return Rope(std::string(1, '\0')); }

Rope encode(const LinkMessage& message) {
  return std::visit([](const auto& each) { return encode_frame(each); }, message);
}

Rope encode_carried(const Message& message) {
  return wire::written_by([&](auto& out) {
    std::visit([&](const auto& each) { append_message(out, each); }, message);
  });
}

Rope encode_batch(const Batch& batch) {
  return wire::written_by([&](auto& out) {
    wire::Writer writer(out);
    Batch::fields(batch, writer);
  });
}

}  // namespace rdzv::mesh
