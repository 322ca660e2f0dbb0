#include "tests/simulation/watcher.hpp"

#include <utility>

namespace rdzv::sim {

Watcher::Watcher(World& world, Network& network, Node& node, const Process& rank)
    : world_(world), network_(network), node_(node), rank_(rank) {
  connect();
}

void Watcher::stop() {
  stopped_ = true;
  if (end_ != nullptr) network_.close(*std::exchange(end_, nullptr));
}

void Watcher::connect() {
  if (stopped_) return;
  end_ = node_.connect(rank_.script().uid, rank_.script().pid);
  if (end_ == nullptr) return world_.after(100ms, [this] { connect(); });
  end_->receive = [this](const Segment& segment) { on_segment(segment); };
  frames_ = {};
  const local::Watch watch{rank_.roster(), rank_.rank(), static_cast<uint64_t>(to_ms(60min))};
  network_.send(*end_,
                {.bytes = local::encode(local::Hello{}).flatten() + local::encode(watch).flatten()},
                world_.now());
}

void Watcher::on_segment(const Segment& segment) {
  if (segment.kind == Segment::Kind::kEnd) {
    network_.close(*std::exchange(end_, nullptr));
    return world_.after(100ms, [this] { connect(); });
  }
  std::string_view rest = segment.bytes;
  while (const std::optional<Bytes> body = frames_.read(rest, SIZE_MAX)) {
    const std::optional<local::Reply> reply = local::decode_reply(*body);
    const auto* lost = reply ? std::get_if<local::Lost>(&*reply) : nullptr;
    if (lost == nullptr) throw Violation(rank_.title() + " cannot watch");
    losses_.merge(lost->losses);
  }
}

}  // namespace rdzv::sim
