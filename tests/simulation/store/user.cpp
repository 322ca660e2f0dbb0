#include "tests/simulation/store/user.hpp"

#include <fmt/core.h>

#include "proto/local.hpp"

namespace rdzv::sim {
namespace {

using namespace store;

constexpr Uid kUid = 1000;
constexpr RequestId kOpening = 1;
constexpr const char* kListener = "server";

}  // namespace

StoreUser::StoreUser(StoreRun& run, Node& node, bool only_watches)
    : run_(run), world_(run.world), node_(node), only_watches_(only_watches) {
  // Under another name for the root, it has a session and a cache of its own.
  const std::string root = Network::name_of(run.root) + world_.one_of({"", "", ".example"});
  open_ = {.name = "store", .root = {root}, .token = world_.random()};
}

void StoreUser::start() { tick(); }

void StoreUser::kill() {
  disconnect();
  alive_ = false;
}

void StoreUser::write_once() { ask(Write{Edit::kAdd, {{"last"}}, false, 0, 1}, 1min); }

bool StoreUser::is_writing() const {
  return std::ranges::any_of(pending_, [](const auto& each) {
    return std::holds_alternative<Write>(each.second.sent.request);
  });
}

void StoreUser::tick() {
  if (end_ != nullptr && end_->closed) disconnect();  // its host has lost power
  if (!alive_) return;
  if (end_ == nullptr && (end_ = node_.connect(kUid)) != nullptr) {
    end_->receive = [this](const Segment& segment) { on_segment(segment); };
    run_.network.send(*end_, {.bytes = local::encode(local::Hello{}).flatten()}, world_.now());
    writer_ = ++run_.last_writer;
    last_id_ = 0;
    open_.attempt++;
    send(open_);
  }
  if (store_ != 0 && only_watches_ && pending_.empty()) ask(Watch{"", true}, kLongestDuration);
  const bool acts = store_ != 0 && !only_watches_ && run_.busy;
  if (acts && pending_.size() < 6) act();
  const Duration longest = world_.one_of<Duration>({5ms, 300ms, 3s});
  world_.after(run_.busy ? 100us + world_.up_to(longest) : 2s, [this] { tick(); });
}

void StoreUser::act() {
  const Duration patience = world_.one_of<Duration>({world_.up_to(100ms), 3s, 20s});
  const uint64_t choice = world_.below(20);
  if (choice < 9) {
    Read read{{draw_key()}, world_.chance(30), true};
    while (world_.chance(30)) read.keys.push_back(world_.one_of({draw_key(), {"count"}, {"log"}}));
    return ask(read, patience);
  }
  if (choice < 16) return ask(draw_write(), patience);
  if (choice == 16) return ask(Watch{world_.one_of({"", "k", "k/1"}), true, world_.chance(50)}, 5s);
  const Duration lifetime = world_.one_of<Duration>({patience, kLongestDuration});
  if (choice == 17) return ask(Connect{kListener, draw_value()}, lifetime);
  const Edit edit = world_.chance(80) ? Edit::kSet : Edit::kRelease;
  const bool listens = edit == Edit::kSet;
  ask(Write{edit, {{kListener, draw_value()}}, listens, listens ? 3U : 0U}, patience);
}

Write StoreUser::draw_write() {
  const std::string key = draw_key();
  switch (world_.below(8)) {
    case 0: return {Edit::kAdd, {{"count"}}, false, 0, 1 + world_.below(9)};
    case 1: return {Edit::kAppend, {{"log", {Kind::kBytes, Bytes(std::to_string(writer_))}}}};
    case 2: return {Edit::kCompareSet, {{key, draw_value()}}, false, 0, 0, {{}, last_read_[key]}};
    case 3:
    case 4: return {Edit::kDelete, {{key}}};
    case 5: return {Edit::kSet, {{key, draw_value()}, {draw_key(), draw_value()}}};
    default: return {Edit::kSet, {{key, draw_value()}}, world_.chance(40)};
  }
}

Value StoreUser::draw_value() {
  std::string text = fmt::format("{}:{}:", writer_, world_.random());
  if (world_.chance(10)) text.append(world_.below(run_.largest_value), 'x');
  return {Kind::kBytes, Bytes(std::move(text))};
}

std::string StoreUser::draw_key() {
  return fmt::format("k/{}", world_.below(world_.one_of({2, 12})));
}

RequestId StoreUser::send(const Request& request) {
  const local::Request tagged = local::tag(local::StoreRequest{encode(request)}, ++last_id_);
  run_.network.send(*end_, {.bytes = local::encode(tagged).flatten()}, world_.now());
  return last_id_;
}

void StoreUser::ask(const Request& request, Duration patience) {
  const RequestId id = send(request);
  world_.trace(fmt::format("writer {}", writer_),
               fmt::format("asks {} as {}", request.index(), id));
  pending_[id].sent = model().on_sent(writer_, request);
  if (patience == kLongestDuration) return;
  world_.after(patience, [this, id, writer = writer_] {
    if (writer == writer_ && pending_.contains(id)) send(Cancel{id});
  });
}

void StoreUser::on_segment(const Segment& segment) {
  if (segment.kind == Segment::Kind::kEnd) return disconnect();
  for (std::string_view input = segment.bytes; end_ != nullptr;) {
    const std::optional<Bytes> body = frames_.read(input, UINT32_MAX);
    if (!body) return;
    const local::Reply frame = local::decode_reply(*body).value();
    const auto* answer = std::get_if<local::Answer>(&frame);
    if (answer == nullptr) return on_reply(kOpening, Failed{std::get<local::Failure>(frame).error});
    local::Reply inner = local::unwrap(*answer).value();
    if (const auto* failure = std::get_if<local::Failure>(&inner)) {
      on_reply(answer->id, Failed{failure->error});
    } else if (auto* reply = std::get_if<local::StoreReply>(&inner)) {
      on_reply(answer->id, decode_reply(std::move(reply->message).to_bytes()).value());
    }
  }
}

void StoreUser::on_reply(RequestId id, const Reply& reply) {
  const auto* failed = std::get_if<Failed>(&reply);
  world_.trace(fmt::format("writer {}", writer_),
               fmt::format("gets {} for {} {}", reply.index(), id,
                           failed != nullptr ? failed->error.message : ""));
  if (failed != nullptr) {
    const rdzv_code code = failed->error.code;
    // The library repeats an opening that fails so, and its program sees nothing.
    run_.losses += code == RDZV_STORE_LOST && id != kOpening ? 1 : 0;
    run_.refusals += code == RDZV_LIMIT ? 1 : 0;
    if (!std::set{RDZV_STORE_LOST, RDZV_LIMIT, RDZV_KEY_OWNED, RDZV_PEER_FAILED, RDZV_NOT_FOUND}
             .contains(code)) {
      throw Violation("a request has failed with: " + failed->error.message);
    }
  }
  if (id == kOpening) {
    if (failed != nullptr) return disconnect();
    store_ = std::get<Opened>(reply).store;
    return;
  }
  const auto found = pending_.find(id);
  if (found == pending_.end()) return;
  Pending& pending = found->second;
  const Request& request = pending.sent.request;
  const auto* entries = std::get_if<Entries>(&reply);
  if (entries != nullptr && std::holds_alternative<Watch>(request)) {
    return on_changes(id, pending, *entries);
  }
  if (const auto* offer = std::get_if<Offer>(&reply)) return on_offer(id, pending, *offer);
  if (std::holds_alternative<Queued>(reply) || std::holds_alternative<Confirmed>(reply)) return;
  const auto* write = std::get_if<Write>(&request);
  if (write != nullptr || std::holds_alternative<Read>(request)) {
    model().on_answer(pending.sent, reply);
  }
  const bool listens = entries != nullptr && write != nullptr && write->backlog != 0;
  for (const Entry& entry : entries != nullptr ? entries->entries : std::vector<Entry>()) {
    last_read_[entry.key] = entry.value.data;
  }
  finish(id);
  if (listens) ask(Accept{kListener}, world_.one_of<Duration>({2s, kLongestDuration}));
}

void StoreUser::on_changes(RequestId id, Pending& watch, const Entries& batch) {
  const auto& request = std::get<Watch>(watch.sent.request);
  for (const Entry& entry : batch.entries) {
    if (entry.change == Change::kPut) watch.watched[entry.key] = entry;
    if (entry.change == Change::kDeleted && watch.watched.erase(entry.key) == 0) {
      throw Violation("a watcher is told of the deletion of a key that it has not had");
    }
    if (entry.change == Change::kReset) {
      watch.watched.clear();
      watch.synced.reset();
    } else if (watch.synced || entry.change == Change::kSynced) {
      if (entry.revision < (watch.synced ? *watch.synced + 1 : watch.sent.floor)) {
        throw Violation("a watcher goes back in time");
      }
      model().on_watched(request.prefix, watch.watched, watch.synced.value_or(entry.revision),
                         entry.revision);
      watch.synced = entry.revision;
    }
  }
  if (request.once && watch.synced) return finish(id);
  world_.after(only_watches_ ? 0s : world_.up_to(2s), [this, id, writer = writer_] {
    if (writer == writer_ && pending_.contains(id)) send(More{id});
  });
}

void StoreUser::on_offer(RequestId id, Pending& side, const Offer& offer) {
  const std::string payload(offer.value.data.view());
  const auto* connect = std::get_if<Connect>(&side.sent.request);
  if (!side.pairing.empty()) throw Violation("one side of a connection has two offers");
  side.pairing = connect != nullptr ? connect->value.data.view() : payload;
  StoreRun::Pairing& pairing = run_.pairings[side.pairing];
  pairing.sides++;
  if (connect != nullptr) {
    if (payload != "to " + side.pairing) throw Violation("a connect has another's reply");
    send(Respond{id});
    return;
  }
  if (++pairing.offers > 1) throw Violation("a connect has been accepted twice");
  ask(Respond{id, {Kind::kBytes, Bytes("to " + payload)}}, kLongestDuration);
  if (world_.chance(70)) ask(Accept{kListener}, world_.one_of<Duration>({2s, kLongestDuration}));
}

void StoreUser::finish(RequestId id) {
  const auto node = pending_.extract(id);
  if (!node.mapped().pairing.empty()) run_.pairings[node.mapped().pairing].sides--;
}

void StoreUser::disconnect() {
  if (end_ == nullptr) return;
  if (store_ != 0) model().on_ended(writer_);
  run_.network.close(*std::exchange(end_, nullptr));
  while (!pending_.empty()) finish(pending_.begin()->first);
  frames_ = {};
  store_ = 0;
}

}  // namespace rdzv::sim
