// The connections by name of this host's handles. The root only says where a listener is. The side
// that connects then asks that listener's host, which queues it until an Accept takes it, or turns
// it back to seeking. From then on the two hosts tell each other how their sides stand.
//
// A side is in the journal, and so outlasts its client's connection and this daemon. One that has
// ended here stays until the other host has confirmed that. One that has ended there stays until
// its client has let go of it.
#pragma once

#include "daemon/core/local/request.hpp"
#include "daemon/core/report/connection_trace.hpp"
#include "daemon/core/store/contact.hpp"
#include "daemon/core/store/records.hpp"

namespace rdzv::store {

// A handle, as one who connects and listens. Its owner sets the first members, and must give it to
// Ties::end() before destroying it.
struct Party {
  struct Listener {
    Listener(Ledger& ledger, Uid uid) : charge(ledger, uid) {}
    uint32_t backlog = 0;
    std::map<uint64_t, SideId> queue;  // in the order of arrival
    std::set<SideId> unreplied;        // queued or accepted
    std::map<RequestId, SharedRequest> accepts;
    Charge charge;
  };

  const Name* store = nullptr;
  Enter entry;
  std::function<void(Seek)> to_root;

  OwnerId owner = 0;  // once it has listened
  std::set<SideId> sides;
  std::map<RequestId, SideId> followed;
  std::map<std::string, Listener> listeners;
  std::map<RequestId, std::string> accepting;
};

class Ties {
 public:
  explicit Ties(const Parts& parts) : parts_(parts) {}

  // Each may have the party that `party_of` gives for its token, or null.
  void recall(const std::function<Party*(Uid, ClientId)>& party_of);

  void serve(Party& party, const Connect& connect, SharedRequest request);
  void serve(Party& party, const Accept& accept, SharedRequest request);
  void serve(Party& party, const Follow& follow, SharedRequest request);
  void serve(Party& party, const Respond& respond, const SharedRequest& request);
  // False if it names no request of these.
  bool cancel(Party& party, const Cancel& message);

  void handle(Party& party, const Listening& listening);
  void handle(Party& party, const Found& found);
  void handle(mesh::DaemonId from, Uid uid, const Tie& tie);
  void on_lost(const PeerLoss& loss);

  // The root has the handle, or no longer has.
  void on_entered(Party& party);
  void on_root_lost(Party& party);
  // Its client has come on a new connection, and has only these sides. Throws ParseError.
  void keep_only(Party& party, const Bytes& sides);
  // Its client's connection has gone.
  void on_disconnected(Party& party);
  // `what` completes a sentence that starts with the one who goes.
  void end(Party& party, Cause cause, const std::string& what);

 private:
  using Key = std::pair<Uid, uint64_t>;
  struct Side {
    Side(const Parts& parts, Uid user)
        : uid(user), charge(parts.ledger, user), memo(parts.journal, user) {}
    bool is_queued() const { return !connects(state.side) && state.stage == Stage::kAsking; }
    bool has_ended() const { return state.cause != Cause::kNone; }

    const Uid uid;
    SideRecord state;
    Party* party = nullptr;  // null once it has ended here
    Contact* contact = nullptr;
    SharedRequest request;
    Stage reported = Stage::kSeeking;  // to that request
    uint64_t place = 0;                // in its listener's queue
    Found found;                       // the root's latest word
    bool has_news = false;             // in that, since it last asked
    bool has_waited = false;
    std::optional<Task> retry;
    std::unique_ptr<ConnectionTrace> trace;
    Charge charge;
    Memo memo;
  };

  Side* find(Uid uid, SideId id);
  Side* find(const Party& party, SideId id);
  Side& add(Party& party, SideRecord state);
  static void attach(Side& side, SharedRequest request, Stage reported);
  void bind(Side& side);
  static void unbind(Side& side);
  static void save(Side& side);
  static void seek(const Side& side, Seek::State state);
  void ask(Side& side);
  void turn_back(Side& side);
  void report(Side& side);
  void end_here(Side& side, Cause cause, const std::string& what);
  void end_there(Side& side, Cause cause, Error error);
  static void leave_party(Side& side);
  void erase(Side& side);
  void give_up(Side& side, const std::string& problem);
  void advance(Side& side, const Tie& tie);
  void answer_host(mesh::DaemonId to, Uid uid, const Tie& tie, Cause cause, Error error = {});

  // In listeners.cpp
  void enqueue(mesh::DaemonId from, Uid uid, const Tie& tie);
  void hand_out(Party& party, const std::string& name);
  void stop_listening(Party& party, const std::string& name);
  static void leave_listener(Side& side);

  const Parts parts_;
  std::map<Key, Contact> contacts_;  // by the daemon that each first led to
  std::map<Key, Side> sides_;
  std::map<Key, Party*> listening_;  // by their roots' numbers for them
};

}  // namespace rdzv::store
