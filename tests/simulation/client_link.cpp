#include "tests/simulation/client_link.hpp"

#include <cerrno>
#include <utility>

namespace rdzv::sim {

ClientLink::ClientLink(World& world, Network& network, Node& node, Uid uid, uint32_t pid,
                       std::function<void()> on_ready)
    : LocalLink("socket"),
      world_(world),
      network_(network),
      node_(node),
      uid_(uid),
      pid_(pid),
      on_ready_(std::move(on_ready)) {}

int ClientLink::try_connect() {
  end_ = node_.connect(uid_, pid_);
  if (end_ == nullptr) return ECONNREFUSED;
  end_->receive = [this](Segment segment) {
    arrived_.push_back(std::move(segment));
    on_ready_();
  };
  return 0;
}

void ClientLink::close() {
  if (end_ != nullptr) network_.close(*std::exchange(end_, nullptr));
  arrived_.clear();
  LocalLink::close();
}

void ClientLink::flush() {
  if (output_.empty()) return;
  std::string bytes;
  for (const Bytes& piece : std::exchange(output_, {})) bytes.append(piece.view());
  write_failed_ = end_->peer->closed;
  if (!write_failed_) network_.send(*end_, {.bytes = std::move(bytes)}, world_.now());
}

bool ClientLink::read() {
  if (arrived_.empty()) return false;
  lost_ = arrived_.front().kind == Segment::Kind::kEnd;
  if (lost_) return false;
  const Segment segment = std::move(arrived_.front());
  arrived_.pop_front();
  if (segment.table) table_ = segment.table;
  take_input(segment.bytes);
  for (const local::Reply& reply : replies_) {
    const auto* answer = std::get_if<local::Answer>(&reply);
    const auto inner = answer != nullptr ? local::unwrap(*answer) : std::nullopt;
    if (inner && std::holds_alternative<local::Successor>(*inner)) saw_successor_ = true;
  }
  return true;
}

// The ranks of a host share a large table, as they would a mapping.
ResultBuffer ClientLink::open_result(const local::Result& result) {
  static std::weak_ptr<const Rope> mapped;
  static ResultBuffer mapping;
  if (result.table.size() > 0) table_ = std::make_shared<const Rope>(result.table);
  if (!table_) throw Violation("a result has no table");
  if (mapped.lock() != table_) mapping = ResultBuffer(*table_);
  mapped = table_;
  return mapping;
}

}  // namespace rdzv::sim
