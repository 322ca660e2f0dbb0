// A process that uses the store at random, and tells the model all that it sends and gets. Like
// client/library, it opens the store again with the same token whenever it loses it.
#pragma once

#include "tests/simulation/node.hpp"
#include "tests/simulation/store/model.hpp"

namespace rdzv::sim {

// What the users of one run share.
struct StoreRun {
  // A connection by name, as its two sides see it.
  struct Pairing {
    int offers = 0;
    int sides = 0;  // that take it to be alive
  };

  World& world;
  Network& network;
  HostId root = 0;
  size_t largest_value = 0;
  bool busy = true;  // otherwise the users start nothing more
  std::map<store::StoreId, StoreModel> models;
  std::map<std::string, Pairing> pairings;  // by the payload of the connect
  Writer last_writer = 0;
  uint64_t losses = 0;
  uint64_t refusals = 0;
};

class StoreUser {
 public:
  // One that only watches does so for the whole store.
  StoreUser(StoreRun& run, Node& node, bool only_watches);

  void start();
  void kill();
  void write_once();

  Writer writer() const { return writer_; }
  store::StoreId store() const { return store_; }
  bool alive() const { return alive_; }
  bool is_writing() const;

 private:
  struct Pending {
    StoreModel::Sent sent;
    StoreModel::State watched;
    std::optional<store::Revision> synced;
    std::string pairing;  // once this side takes it to be alive
  };

  StoreModel& model() { return run_.models[store_]; }
  void tick();
  void act();
  store::Write draw_write();
  store::Value draw_value();
  std::string draw_key();
  store::RequestId send(const store::Request& request);
  void ask(const store::Request& request, Duration patience);
  void on_segment(const Segment& segment);
  void on_reply(store::RequestId id, const store::Reply& reply);
  void on_changes(store::RequestId id, Pending& watch, const store::Entries& batch);
  void on_offer(store::RequestId id, Pending& side, const store::Offer& offer);
  void finish(store::RequestId id);
  void disconnect();

  StoreRun& run_;
  World& world_;
  Node& node_;
  const bool only_watches_;
  store::Open open_;
  bool alive_ = true;
  End* end_ = nullptr;
  FrameReader frames_;
  Writer writer_ = 0;
  store::StoreId store_ = 0;  // while it is open
  store::RequestId last_id_ = 0;
  std::map<store::RequestId, Pending> pending_;
  std::map<std::string, Bytes> last_read_;
};

}  // namespace rdzv::sim
