// The side that listens. It never waits for one that dials: that one sends its pings first, and
// then asks for them to be answered. A question is a connection whose payload has "ask":
//
//   "likeliest"  its preference, and the address of its best port; it stays open during the dial
//   "all"        the same with every address, given the "kinds" that the other's ports have
//   "answer"     to answer the pings that have come
//
// It holds queue pairs for probes only while a question is open.
#pragma once

#include <list>

#include "client/verbs/by_name/peer.hpp"
#include "client/verbs/choice/prober.hpp"

namespace rdzv::verbs {

class Listener {
 public:
  // A listener's descriptor wakes for whatever comes to its store, unless another thread reads that
  // first. Looking again this often saves a descriptor for each peer.
  static constexpr Duration kLookAgain = 20ms;

  Listener(rdzv_store* store, const char* name, ibv_pd* pd, const rdzv_verbs_options* options);

  const Side& side() const { return side_; }

  // Nothing if `wait_ms` has passed.
  std::optional<Peer> accept(int64_t wait_ms);
  // Answers those who have dialled, without waiting for more.
  void answer();
  // Whether that process is in the middle of dialling this one.
  bool is_dialled_by(const std::string& process) const;
  // Until something may have come, for at most that long.
  void wait(Duration most);

 private:
  struct Question {
    rdma_rendezvous::Connection connection;
    Time deadline;
  };
  struct Unconfirmed {
    Peer peer;
    Time deadline;
  };

  void answer(rdma_rendezvous::Connection connection);
  std::string reply_to(const json::Value& question);
  Peer peer_for(const json::Value& offer);
  void forget_questions();
  std::optional<Peer> take_confirmed();

  Side side_;
  Duration timeout_;
  rdma_rendezvous::Listener listener_{nullptr};
  std::list<Question> questions_;
  std::optional<Prober> prober_;
  std::list<Unconfirmed> unconfirmed_;
};

}  // namespace rdzv::verbs
