#include "tests/simulation/store/user.hpp"

#include <fmt/core.h>

#include "proto/local.hpp"

namespace rdzv::sim {
namespace {

using namespace store;

constexpr Uid kUid = 1000;
constexpr const char* kListener = "server";

bool is_of_root(const Request& request, SideId side) {
  return side == 0 && !std::holds_alternative<Respond>(request);
}

}  // namespace

StoreUser::StoreUser(StoreRun& run, Node& node, bool only_watches)
    : run_(run), world_(run.world), node_(node), only_watches_(only_watches), pid_(++run.last_pid) {
  // Under another name for the root, it has a session and a cache of its own.
  const std::string root = Network::name_of(run.root) + world_.one_of({"", "", ".example"});
  open_ = {.name = "store", .root = {root}, .token = world_.random()};
  open_.lasting = run.only_restarts || world_.chance(80);
  node.start_process(pid_);
}

void StoreUser::start() { tick(); }

void StoreUser::kill() {
  if (!std::exchange(alive_, false)) return;
  if (end_ != nullptr && !end_->closed && open_.lasting && world_.chance(30)) send(Close{});
  disconnect();
  while (!pending_.empty()) finish(pending_.begin()->first);
  if (store_ != 0) model().on_ended(writer_);
  node_.end_process(pid_);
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
  if (end_ == nullptr && (end_ = node_.connect(kUid, pid_)) != nullptr) {
    end_->receive = [this](const Segment& segment) { on_segment(segment); };
    run_.network.send(*end_, {.bytes = local::encode(local::Hello{}).flatten()}, world_.now());
    open();
    resend(false);
  }
  if (is_open_ && only_watches_ && pending_.empty()) ask(Watch{"", true}, kLongestDuration);
  const bool acts = is_open_ && !only_watches_ && run_.busy;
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
  if (choice == 17) {
    return ask(Connect{kListener, draw_value(), open_.lasting ? world_.random() | 1 : 0}, lifetime);
  }
  const Edit edit = world_.chance(80) ? Edit::kSet : Edit::kRelease;
  const bool listens = edit == Edit::kSet;
  ask(Write{edit, {{kListener, draw_value()}}, listens, listens ? 3U : 0U}, patience);
}

Write StoreUser::draw_write() {
  const std::string key = draw_key();
  switch (world_.below(9)) {
    case 0: return {Edit::kAdd, {{"count"}}, false, 0, 1 + world_.below(9)};
    case 1: return {Edit::kAppend, {{"log", {Kind::kBytes, Bytes(std::to_string(writer_))}}}};
    case 2: return {Edit::kCompareSet, {{key, draw_value()}}, false, 0, 0, {{}, last_read_[key]}};
    case 3:
    case 4: return {Edit::kDelete, {{key}}};
    case 5: return {Edit::kSet, {{key, draw_value()}, {draw_key(), draw_value()}}};
    case 6:
      return {Edit::kSetIf,          {{key, draw_value()}}, world_.chance(40), 0, 0,
              {{}, last_read_[key]}, world_.chance(50)};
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
  const uint64_t serial = ++last_serial_;
  Pending& pending = pending_[serial];
  pending.sent = model().on_sent(writer_, request);
  if (auto* write = std::get_if<Write>(&pending.sent.request); write != nullptr && open_.lasting) {
    write->serial = serial;
    write->settled = pending_.begin()->first;
  }
  if (const auto* connect = std::get_if<Connect>(&request)) pending.side = connect->side;
  pending.id = send(pending.sent.request);
  world_.trace(fmt::format("writer {}", writer_),
               fmt::format("asks {} as {}", request.index(), pending.id));
  if (patience == kLongestDuration) return;
  world_.after(patience, [this, serial] {
    const auto found = pending_.find(serial);
    if (found == pending_.end()) return;
    if (found->second.id == 0) return finish(serial);
    found->second.cancelled = true;
    send(Cancel{found->second.id});
  });
}

void StoreUser::open() {
  Rope sides;
  for (const auto& [serial, pending] : pending_) {
    if (pending.side != 0) wire::Writer<Rope>{sides}(pending.side);
  }
  open_.sides = std::move(sides).to_bytes();
  open_.attempt++;
  opening_ = send(open_);
}

void StoreUser::resend(bool of_root) {
  for (auto& [serial, pending] : pending_) {
    if (pending.id != 0 || is_of_root(pending.sent.request, pending.side) != of_root) continue;
    pending.id = send(pending.pairing.empty() ? pending.sent.request : Follow{pending.side});
  }
}

void StoreUser::on_segment(const Segment& segment) {
  if (segment.kind == Segment::Kind::kEnd) return disconnect();
  for (std::string_view input = segment.bytes; end_ != nullptr;) {
    const std::optional<Bytes> body = frames_.read(input, UINT32_MAX);
    if (!body) return;
    const local::Reply frame = local::decode_reply(*body).value();
    const auto* answer = std::get_if<local::Answer>(&frame);
    if (answer == nullptr) return on_reply(opening_, Failed{std::get<local::Failure>(frame).error});
    local::Reply inner = local::unwrap(*answer).value();
    if (const auto* failure = std::get_if<local::Failure>(&inner)) {
      on_reply(answer->id, Failed{failure->error});
    } else if (auto* reply = std::get_if<local::StoreReply>(&inner)) {
      on_reply(answer->id, decode_reply(std::move(reply->message).to_bytes()).value());
    }
  }
}

void StoreUser::on_opened(const Opened& opened) {
  if (opened.owner != owner_) {
    if (owner_ != 0) {
      model().on_ended(writer_);
      run_.losses += open_.lasting ? 1 : 0;
    }
    std::erase_if(pending_, [](const auto& each) {
      return is_of_root(each.second.sent.request, each.second.side);
    });
    writer_ = ++run_.last_writer;
  }
  store_ = opened.store;
  owner_ = opened.owner;
  open_.seen = 1;
  is_open_ = true;
  resend(true);
}

void StoreUser::on_reply(RequestId id, const Reply& reply) {
  const auto* failed = std::get_if<Failed>(&reply);
  world_.trace(fmt::format("writer {}", writer_),
               fmt::format("gets {} for {} {}", reply.index(), id,
                           failed != nullptr ? failed->error.message : ""));
  if (failed != nullptr) {
    const rdzv_code code = failed->error.code;
    // The library repeats an opening that fails so, and its program sees nothing.
    run_.losses += code == RDZV_STORE_LOST && id != opening_ ? 1 : 0;
    run_.losses += run_.only_restarts && failed->cause == Cause::kHostLost ? 1 : 0;
    run_.refusals += code == RDZV_LIMIT ? 1 : 0;
    if (!std::set{RDZV_STORE_LOST, RDZV_LIMIT, RDZV_KEY_OWNED, RDZV_PEER_FAILED, RDZV_NOT_FOUND}
             .contains(code)) {
      throw Violation("a request has failed with: " + failed->error.message);
    }
  }
  if (id == opening_) {
    if (const auto* opened = std::get_if<Opened>(&reply)) return on_opened(*opened);
    if (failed == nullptr) return;
    if (!open_.lasting || failed->error.code != RDZV_STORE_LOST) return disconnect();
    interrupt(false);
    return open();
  }
  const auto found =
      std::ranges::find(pending_, id, [](const auto& each) { return each.second.id; });
  if (found == pending_.end()) return;
  const uint64_t serial = found->first;
  Pending& pending = found->second;
  const Request& request = pending.sent.request;
  const auto* entries = std::get_if<Entries>(&reply);
  if (entries != nullptr && std::holds_alternative<Watch>(request)) {
    return on_changes(serial, pending, *entries);
  }
  if (const auto* offer = std::get_if<Offer>(&reply)) return on_offer(pending, *offer);
  if (std::holds_alternative<Queued>(reply) || std::holds_alternative<Confirmed>(reply)) return;
  const auto* write = std::get_if<Write>(&request);
  if (write != nullptr || std::holds_alternative<Read>(request)) {
    model().on_answer(pending.sent, reply);
  }
  const bool listens = entries != nullptr && write != nullptr && write->backlog != 0;
  for (const Entry& entry : entries != nullptr ? entries->entries : std::vector<Entry>()) {
    last_read_[entry.key] = entry.value.data;
  }
  if (failed != nullptr && pending.side != 0) send(Cancel{id});
  finish(serial);
  if (listens && is_open_) ask(Accept{kListener}, world_.one_of<Duration>({2s, kLongestDuration}));
}

void StoreUser::on_changes(uint64_t serial, Pending& watch, const Entries& batch) {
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
  if (request.once && watch.synced) return finish(serial);
  world_.after(only_watches_ ? 0s : world_.up_to(2s), [this, serial] {
    if (pending_.contains(serial)) send(More{pending_.at(serial).id});
  });
}

void StoreUser::on_offer(Pending& side, const Offer& offer) {
  const std::string payload(offer.value.data.view());
  const auto* connect = std::get_if<Connect>(&side.sent.request);
  if (!side.pairing.empty()) throw Violation("one side of a connection has two offers");
  side.pairing = connect != nullptr ? connect->value.data.view() : payload;
  StoreRun::Pairing& pairing = run_.pairings[side.pairing];
  pairing.sides++;
  if (open_.lasting) side.side = offer.side;
  if (connect != nullptr) {
    if (payload != "to " + side.pairing) throw Violation("a connect has another's reply");
    send(Respond{side.id, {}, side.side});
    return;
  }
  // One whose listener's host seems lost asks the next listener.
  if (++pairing.offers > 1 && !run_.loses_hosts)
    throw Violation("a connect has been accepted twice");
  ask(Respond{side.id, {Kind::kBytes, Bytes("to " + payload)}, side.side}, kLongestDuration);
  if (world_.chance(70)) ask(Accept{kListener}, world_.one_of<Duration>({2s, kLongestDuration}));
}

void StoreUser::finish(uint64_t serial) {
  const auto node = pending_.extract(serial);
  if (!node.mapped().pairing.empty()) run_.pairings[node.mapped().pairing].sides--;
}

void StoreUser::interrupt(bool all) {
  is_open_ = false;
  if (store_ != 0 && !run_.only_restarts) model().on_out_of_reach(writer_);
  for (auto at = pending_.begin(); at != pending_.end();) {
    auto& [serial, pending] = *at++;
    const Request& request = pending.sent.request;
    const bool of_root = is_of_root(request, pending.side);
    if (!of_root && !all) continue;
    pending.id = 0;
    const bool is_repeated = !of_root || !std::holds_alternative<Watch>(request);
    if (!open_.lasting || pending.cancelled || !is_repeated) finish(serial);
  }
}

void StoreUser::disconnect() {
  if (end_ == nullptr) return;
  run_.network.close(*std::exchange(end_, nullptr));
  frames_ = {};
  interrupt(true);
}

}  // namespace rdzv::sim
