#include "daemon/core/net/bundler.hpp"

#include <algorithm>
#include <utility>

namespace rdzv {
namespace {

// Not counting the first tail. The daemon that gets a bundle reads all of it in one turn.
constexpr size_t kLargestBundle = 64 << 10;
constexpr size_t kPassageBytes = 64;
constexpr Duration kLongestHold = 1s;

}  // namespace

Bundler::Message Bundler::part(Rope message, const Pace& pace) {
  std::vector<Bytes> pieces = std::move(message).pieces();
  Bytes tail;
  if (pieces.back().size() >= Rope::kWorthSharing) {
    tail = std::move(pieces.back());
    pieces.pop_back();
  }
  if (pieces.size() == 1) return {std::move(pieces[0]), std::move(tail), pace};
  std::string head;
  for (const Bytes& piece : pieces) head += piece.view();
  return {Bytes(std::move(head)), std::move(tail), pace};
}

Bundler::Message Bundler::unpack(const mesh::Bundle& bundle, const mesh::Passage& passage) {
  if (passage.tail > bundle.tails.size()) throw ParseError("a bundle lacks a part");
  const Duration hold(std::min<uint64_t>(passage.hold_us, kLongestHold.count()));
  return {passage.head,
          passage.tail == 0 ? Bytes() : bundle.tails[passage.tail - 1],
          {hold, passage.tree, passage.wave}};
}

Bytes Bundler::join(const Message& message) {
  std::string whole;
  whole.reserve(message.head.size() + message.tail.size());
  whole.append(message.head.view()).append(message.tail.view());
  return Bytes(std::move(whole));
}

void Bundler::open(mesh::Opening opening) {
  bundle_.opened.push_back(std::move(opening));
  hurry();
}

void Bundler::add(mesh::TunnelId tunnel, Message message, Duration hold) {
  const Pace& pace = message.pace;
  bytes_ += kPassageBytes + message.head.size();
  mesh::Passage& passage = bundle_.passages.emplace_back(
      mesh::Passage{tunnel, std::move(message.head), 0, static_cast<uint64_t>(pace.hold.count()),
                    pace.tree, pace.wave});
  if (const std::string_view tail = message.tail.view(); !tail.empty()) {
    std::vector<Bytes>& tails = bundle_.tails;
    const auto same = std::find_if(tails.begin(), tails.end(), [&](const Bytes& known) {
      return known.view().data() == tail.data() && known.size() == tail.size();
    });
    passage.tail = 1 + (same - tails.begin());
    if (same == tails.end()) {
      bytes_ += tails.empty() ? 0 : tail.size();
      tails.push_back(std::move(message.tail));
    }
  }
  bytes_ >= kLargestBundle ? flush() : flush_.start_within(hold);
}

void Bundler::close(mesh::TunnelId tunnel, bool refused) {
  (refused ? bundle_.refused : bundle_.closed).push_back(tunnel);
  hurry();
}

void Bundler::flush() {
  flush_.stop();
  bytes_ = 0;
  mesh::Bundle bundle = std::exchange(bundle_, {});
  const bool ends_any = !bundle.closed.empty() || !bundle.refused.empty();
  if (bundle.opened.empty() && bundle.passages.empty() && !ends_any) return;
  peers_.forward(to_, std::move(bundle));
}

}  // namespace rdzv
