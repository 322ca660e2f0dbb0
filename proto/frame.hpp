// All three protocols send frames: a big-endian u32 length, then that many bytes. In the local and
// mesh protocols those bytes are a message: its kType, then its fields (see common/wire.hpp).
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "common/bytes.hpp"
#include "common/wire.hpp"

namespace rdzv {

struct FrameTooLarge : ParseError {
  FrameTooLarge(size_t size, size_t limit);
};

// Cuts a stream into frames. It holds at most four times the bytes that it was given, whatever
// length they announce, and a finished frame has no room to spare.
class FrameReader {
 public:
  // Consumes `input` up to the end of the next frame. Throws FrameTooLarge as soon as a length
  // over `limit` is announced.
  std::optional<Bytes> read(std::string_view& input, size_t limit);
  // Makes later reads pass over the rest of the unfinished frame, and gives what had come of its
  // body.
  std::string skip();
  // Of the unfinished frame, its length included.
  size_t buffered() const { return header_size_ + body_.size(); }
  size_t footprint() const { return body_.empty() ? 0 : body_.capacity(); }

 private:
  size_t header_size_ = 0;
  size_t length_ = 0;
  std::string body_;
  size_t to_skip_ = 0;
};

void append_frame_length(Rope& out, size_t length);

// Appends a message with no frame around it.
template <class Sink, class Message>
void append_message(Sink& out, const Message& message) {
  wire::Writer<Sink> writer(out);
  writer(Message::kType);
  Message::fields(message, writer);
}

template <class Message>
Rope encode_message(const Message& message) {
  return wire::written_by([&](auto& out) { append_message(out, message); });
}

template <class Message>
Rope encode_frame(const Message& message) {
  wire::Length length;
  append_message(length, message);
  Rope out;
  out.reserve(4 + length.total - length.large);
  append_frame_length(out, length.total);
  append_message(out, message);
  return out;
}

// The message in a frame's body, or nothing if its type is not among Variant's: a later version
// may add messages that an earlier one skips. Throws ParseError.
template <class Variant>
std::optional<Variant> decode_message(const Bytes& body,
                                      size_t longest_list = wire::Reader::kLongestList) {
  if (body.empty()) throw ParseError("the message is cut short");
  wire::Reader reader(body, longest_list);
  uint32_t type = 0;
  reader(type);
  std::optional<Variant> result;
  const auto attempt = [&]<class Message>(std::type_identity<Message> /*tag*/) {
    if (Message::kType != type) return;
    Message message;
    Message::fields(message, reader);
    result.emplace(std::move(message));
  };
  [&]<class... Messages>(std::type_identity<std::variant<Messages...>> /*tag*/) {
    (attempt(std::type_identity<Messages>()), ...);
  }(std::type_identity<Variant>());
  return result;
}

}  // namespace rdzv
