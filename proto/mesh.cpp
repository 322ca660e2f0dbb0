#include "proto/mesh.hpp"

#include <algorithm>

namespace rdzv::mesh {
namespace {

bool has_secret(const auto& message) {
  if constexpr (requires { message.name.job; }) return !digest_of(message.name.job).empty();
  return false;
}

Bytes from_its_type(const Bytes& message) {
  return message.view().starts_with(static_cast<char>(kHasSecret)) ? message.slice(1) : message;
}

}  // namespace

std::optional<LinkMessage> decode_link_message(const Bytes& body) {
  return decode_message<LinkMessage>(body);
}

std::optional<Message> decode_carried(const Bytes& message) {
  return decode_message<Message>(from_its_type(message));
}

Batch decode_batch(const Bytes& bytes) {
  wire::Reader reader(bytes);
  Batch batch;
  Batch::fields(batch, reader);
  return batch;
}

std::optional<Unreadable> subject_of(const Bytes& message) try {
  wire::Reader reader(from_its_type(message));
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
    case Withhold::kType:
    case Recall::kType:
    case Recalled::kType:
    case Apply::kType:
    case Admit::kType:
    case WantPlacement::kType: reader(subject.name); break;
    case Ask::kType:
    case Start::kType:
    case Report::kType: reader(subject.name, subject.job); break;
    case AttendWithSecret::kType:
    case Cancel::kType:
    case Evict::kType:
    case Query::kType:
    case QueryReply::kType:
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

Rope encode_unframed(const LinkMessage& message) {
  return std::visit([](const auto& each) { return encode_message(each); }, message);
}

Rope encode_carried(const Message& message) {
  return wire::written_by([&](auto& out) {
    std::visit(
        [&](const auto& each) {
          if (has_secret(each)) out.append(static_cast<char>(kHasSecret));
          append_message(out, each);
        },
        message);
  });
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
  if (type == Result::kType || arrive.round == 0) return encode_nothing();
  arrive = std::get<Arrive>(decode_carried(Rope(message).to_bytes()).value());
  for (Arrival& arrival : arrive.arrivals) arrival.part.reset();
  return encode_carried(arrive);
}

Rope encode_batch(const Batch& batch) {
  return wire::written_by([&](auto& out) {
    wire::Writer writer(out);
    Batch::fields(batch, writer);
  });
}

}  // namespace rdzv::mesh
