// A process that uses the store at random, and tells the model all that it sends and gets. Like
// client/library, it opens the store again with the same token whenever it loses it, repeats its
// writes, and follows its connections. Some act as the library of release 1.1, and do only the
// first.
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
  bool only_restarts = false;  // and short ones, so that nothing may be lost
  bool loses_hosts = false;
  bool busy = true;  // otherwise the users start nothing more
  std::map<store::StoreId, StoreModel> models;
  std::map<std::string, Pairing> pairings;  // by the payload of the connect
  Writer last_writer = 0;
  uint32_t last_pid = 1'000'000;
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
  store::StoreId store() const { return is_open_ ? store_ : 0; }
  bool alive() const { return alive_; }
  bool is_writing() const;

 private:
  struct Pending {
    StoreModel::Sent sent;
    store::RequestId id = 0;  // 0 until it is sent again
    store::SideId side = 0;
    bool cancelled = false;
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
  void open();
  void resend(bool of_root);
  void on_segment(const Segment& segment);
  void on_opened(const store::Opened& opened);
  void on_reply(store::RequestId id, const store::Reply& reply);
  void on_changes(uint64_t serial, Pending& watch, const store::Entries& batch);
  void on_offer(Pending& side, const store::Offer& offer);
  void finish(uint64_t serial);
  void interrupt(bool all);
  void disconnect();

  StoreRun& run_;
  World& world_;
  Node& node_;
  const bool only_watches_;
  const uint32_t pid_;
  store::Open open_;
  bool alive_ = true;
  End* end_ = nullptr;
  FrameReader frames_;
  Writer writer_ = 0;
  store::StoreId store_ = 0;
  store::OwnerId owner_ = 0;
  bool is_open_ = false;
  store::RequestId opening_ = 0;
  uint64_t last_serial_ = 0;
  store::RequestId last_id_ = 0;
  std::map<uint64_t, Pending> pending_;  // by serial
  std::map<std::string, Bytes> last_read_;
};

}  // namespace rdzv::sim
