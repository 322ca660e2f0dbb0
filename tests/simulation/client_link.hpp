// A client's link to the daemon of a Node.
#pragma once

#include "client/link/local_link.hpp"
#include "tests/simulation/node.hpp"

namespace rdzv::sim {

class ClientLink : public LocalLink {
 public:
  // `on_ready` is called whenever there is something new to read.
  ClientLink(World& world, Network& network, Node& node, Uid uid, uint32_t pid,
             std::function<void()> on_ready);

  int try_connect() override;
  bool is_open() const override { return end_ != nullptr; }
  void close() override;
  void flush() override;
  // A simulated process does not connect again once it has left.
  void postpone_output() override { output_.clear(); }
  bool read() override;
  ResultBuffer open_result(const local::Result& result) override;

  bool is_ready() const { return !arrived_.empty(); }
  // That of the latest result that was opened, once.
  SharedTable take_table() { return std::move(table_); }
  // Whether a successor has ever been proposed over it.
  bool saw_successor() const { return saw_successor_; }

 private:
  World& world_;
  Network& network_;
  Node& node_;
  Uid uid_;
  uint32_t pid_;
  std::function<void()> on_ready_;
  End* end_ = nullptr;
  std::list<Segment> arrived_;
  SharedTable table_;
  bool saw_successor_ = false;
};

}  // namespace rdzv::sim
