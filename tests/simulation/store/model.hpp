// What a store should have answered, if it were one map that takes one write at a time.
//
// Watchers of the whole store give its state at each revision. Every other answer is then held
// against those states. A request takes effect no earlier than the latest revision that anybody had
// seen when it was sent, and before any write that was sent after its answer came. A crash of the
// root can leave states unknown, and only what depends on those goes unchecked.
#pragma once

#include <map>
#include <set>

#include "proto/store.hpp"

namespace rdzv::sim {

// A handle, for as long as the root knows it. Each value that it sets starts with this number.
using Writer = uint64_t;

class StoreModel {
 public:
  using State = std::map<std::string, store::Entry>;

  struct Sent {
    Writer writer = 0;
    store::Request request;
    store::Revision floor = 0;
    uint64_t moment = 0;
  };

  Sent on_sent(Writer writer, store::Request request);
  void on_answer(const Sent& sent, const store::Reply& reply);
  // A watcher of `prefix` has this state at that revision, and had the same since `since`.
  void on_watched(const std::string& prefix, const State& state, store::Revision since,
                  store::Revision revision);
  void on_ended(Writer writer) { ended_.insert(writer); }
  // Its keys may vanish for a time.
  void on_out_of_reach(Writer writer) { unreached_.insert(writer); }

  // These throw Violation. The first returns how many answers it could check.
  uint64_t check() const;
  void require_no_key_of(const std::set<Writer>& writers) const;
  const std::set<Writer>& ended() const { return ended_; }
  // The lowest and the highest revision that a write has had.
  std::optional<std::pair<store::Revision, store::Revision>> span() const;

 private:
  struct Answer {
    Sent sent;
    store::Reply reply;
    uint64_t moment = 0;
  };
  struct View {
    std::string prefix;
    State state;
    store::Revision since = 0;
    store::Revision revision = 0;
  };

  bool check(const Answer& answer) const;
  bool check_write(const Answer& answer, size_t index, const store::Entry& result) const;
  // Whether the states that the request could have met are known. Throws unless one of them fits.
  bool require_moment(const Answer& answer, const std::string& key, const auto& fits) const;
  void check_step(store::Revision revision, const State& before, const State& after) const;
  void check(const View& view) const;
  void check_repeats() const;

  uint64_t clock_ = 0;
  store::Revision seen_ = 0;
  std::map<store::Revision, State> states_;
  std::vector<Answer> answers_;
  std::vector<View> views_;
  std::map<uint64_t, store::Revision> writes_;  // by the moment of their sending
  std::set<std::pair<Writer, std::string>> deletes_;
  std::set<Writer> ended_;
  std::set<Writer> unreached_;
  std::set<store::Revision> halfway_;  // through a write of several keys
};

}  // namespace rdzv::sim
