#include "daemon/core/local/request_reader.hpp"

#include <new>
#include <utility>

namespace rdzv {
namespace {
constexpr size_t kHeadSize = 11;  // a type and an id
// Up to this, a frame is part of the fixed charge of whatever keeps it.
constexpr size_t kTinyFrame = 128;
}  // namespace

RequestReader::Item RequestReader::read(std::string_view& input, size_t limit) {
  if (skipped_) {
    Item item = identify(input);
    if (skipped_) frames_.read(input, limit);  // which passes over those few bytes
    return item;
  }
  try {
    std::optional<Bytes> body = frames_.read(input, limit);
    charge_.set(frames_.footprint());
    if (body && body->size() > kTinyFrame) ledger_.charge(uid_, *body);
    const size_t held = body ? body->size() : frames_.footprint();
    auto error = held > kSmallFrame ? ledger_.check_memory(uid_, 0) : std::nullopt;
    if (!error) return body ? Item(std::move(*body)) : Item();
    if (!body) return skip(std::move(error), input, limit);
    skipped_ = {0, std::move(error), limit};
    return identify(body->view());
  } catch (const FrameTooLarge&) {
    return skip(std::nullopt, input, limit);
  } catch (const std::bad_alloc&) {
    return skip(ledger_.out_of_memory(), input, limit);
  }
}

RequestReader::Item RequestReader::skip(std::optional<Error> reason, std::string_view input,
                                        size_t limit) {
  skipped_ = {0, std::move(reason), limit};
  head_ = frames_.skip().substr(0, kHeadSize);
  charge_.set(0);
  return input.empty() ? identify({}) : Item();
}

RequestReader::Item RequestReader::identify(std::string_view more) {
  head_.append(more.substr(0, kHeadSize));
  const bool tagged = head_.starts_with(static_cast<char>(local::Tagged::kType));
  if (head_.empty() || (tagged && head_.size() < kHeadSize)) return {};
  Skipped skipped = *std::exchange(skipped_, std::nullopt);
  const Bytes head(std::exchange(head_, {}));
  if (tagged) wire::Reader(head.slice(1))(skipped.id);
  return skipped;
}

}  // namespace rdzv
