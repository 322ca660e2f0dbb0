#include "tests/simulation/process.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace rdzv::sim {
namespace {

constexpr Duration kBackstop = 450ms;
constexpr Duration kFirstPause = 1ms;
constexpr Duration kLongestPause = 100ms;
constexpr unsigned kMostAttempts = 3;

}  // namespace

Process::Process(World& world, Network& network, Node& node, HostId host, Observer& observer,
                 Script script)
    : world_(world),
      network_(network),
      node_(node),
      host_(host),
      observer_(observer),
      script_(std::move(script)),
      ticket_(world.random()) {
  if (script_.pid == 0) script_.pid = 1 + (ticket_ >> 42);
  node_.running_pids.insert(script_.pid);
}

Rank Process::rank() const {
  return std::visit([](const auto& member) { return member.rank; }, script_.member);
}

const std::string& Process::job_name() const {
  return pairwise() ? std::get<PairwiseRank>(script_.member).file
                    : std::get<MeshRank>(script_.member).job;
}

std::string Process::title() const {
  return fmt::format("rank {} of {} (uid {}, {}, process {:x})", rank(), job_name(), script_.uid,
                     Network::name_of(host_), ticket_ >> 48);
}

void Process::start() {
  if (!network_.powered(host_)) return kill();
  if (ended_) return;
  if (script_.enters) return begin({Operation::kEnter});
  if (!roster()) return call();
  called_at_ = world_.now();
  if (connect()) flush();
  later(world_.up_to(script_.longest_pause), &Process::call);
}

void Process::kill() {
  if (ended_) return;
  if (world_.tracing()) world_.trace(title(), "is killed");
  exit(std::nullopt);
}

void Process::cancel() {
  if (call_) fail({RDZV_CANCELLED, "cancelled"});
}

void Process::release() {
  const bool is_held = std::exchange(script_.held_before, std::nullopt) == completed_;
  if (is_held && !ended_) later(0us, &Process::call);
}

void Process::call() {
  if (script_.held_before == completed_ || call_) return;
  if (completed_ == script_.calls.size()) {
    if (!script_.stays) exit(local::Leave{});
    return;
  }
  if (world_.tracing()) world_.trace(title(), fmt::format("makes call {}", completed_));
  if (pairwise()) committed_ = false;
  begin({.operation = operation(), .parts = observer_.on_call(*this)});
}

void Process::recover() {
  if (world_.tracing()) world_.trace(title(), "asks for a successor");
  id_++;
  begin({.operation = script_.recovery.value(), .commitment = commitment_});
}

void Process::begin(local::Call call) {
  serial_++;
  called_at_ = world_.now();
  pause_ = kFirstPause;
  call.timeout_ms = to_ms(script_.timeout);
  call.wants_progress = ticket_ % 2 == 0;
  call_ = std::move(call);
  later(script_.timeout + kBackstop, &Process::on_backstop);
  send_call();
}

bool Process::connect() {
  end_ = node_.connect(script_.uid, script_.pid);
  if (end_ == nullptr) return false;
  end_->receive = [this](const Segment& segment) { on_segment(segment); };
  frames_ = {};
  late_replies_ = false;
  send(local::Hello{});
  if (script_.roster) {
    send(local::Rejoin{*script_.roster, rank(), static_cast<mesh::Round>(completed_)});
    if (abandoned_) send(*abandoned_);
  } else if (pairwise()) {
    send(local::JoinPairwise{std::get<PairwiseRank>(script_.member)});
  } else {
    local::JoinMesh join{std::get<MeshRank>(script_.member), ticket_, true, script_.local_size};
    join.quick = true;
    join.exposed_at = exposed_at_;
    send(std::move(join));
  }
  return true;
}

void Process::send_call() {
  if (!call_) return;
  if (end_ == nullptr) {
    if (world_.now() >= called_at_ + script_.timeout) return fail({RDZV_NO_DAEMON, "no daemon"});
    if (!connect()) return back_off();
  }
  call_->elapsed_ms = std::min<uint64_t>((world_.now() - called_at_) / 1ms, call_->timeout_ms - 1);
  id_ == 0 ? send(*call_) : send(local::tag(*call_, id_));
  flush();
}

void Process::send(const local::Request& request) { unsent_ += local::encode(request).flatten(); }

void Process::flush() { network_.send(*end_, {.bytes = std::exchange(unsent_, {})}, world_.now()); }

void Process::on_segment(const Segment& segment) {
  if (segment.kind == Segment::Kind::kEnd) return on_lost();
  if (segment.kind == Segment::Kind::kTable) {
    if (!late_replies_) on_result(segment.table);
    return;
  }
  for (std::string_view rest = segment.bytes; !ended_;) {
    const std::optional<Bytes> body = frames_.read(rest, SIZE_MAX);
    if (!body) return;
    std::optional<local::Reply> reply = local::decode_reply(*body);
    if (const auto* answer = reply ? std::get_if<local::Answer>(&*reply) : nullptr) {
      if (answer->id != id_ || !call_) continue;
      reply = local::unwrap(*answer);
    } else if (late_replies_) {
      continue;
    }
    if (!reply) throw Violation(title() + " got an unknown reply");
    on_reply(*reply);
  }
}

void Process::on_reply(const local::Reply& reply) {
  if (std::holds_alternative<local::Committed>(reply)) {
    committed_ = true;
  } else if (const auto* exposed = std::get_if<local::Exposed>(&reply)) {
    exposed_at_ = exposed->at;
  } else if (std::holds_alternative<local::Withheld>(reply)) {
    exposed_at_ = 0;
  } else if (const auto* members = std::get_if<local::Members>(&reply)) {
    script_.roster = decode_roster(members->roster);
  } else if (const auto* result = std::get_if<local::Result>(&reply)) {
    on_result(std::make_shared<const Rope>(result->table));
  } else if (const auto* successor = std::get_if<local::Successor>(&reply)) {
    take_successor(*successor);
  } else if (const auto* failure = std::get_if<local::Failure>(&reply)) {
    if (!call_) throw Violation(title() + " got an error between calls: " + failure->error.message);
    fail(failure->error);
  }
}

void Process::take_successor(const local::Successor& successor) {
  Roster next_roster = decode_roster(successor.roster);
  if (!successor.decided) {
    if (!commitment_) commitment_ = {next_roster.id, successor.roster};
    call_.value().commitment = commitment_;
    id_++;
    return send_call();
  }
  observer_.on_successor(*this, successor.roster);
  Script script = script_;
  auto& member = std::get<MeshRank>(script.member);
  member.job = fmt::format("{}#{:x}", next_roster.job, next_roster.id >> 48);
  member.size = next_roster.size;
  if (!script_.enters) member.rank = next_roster.descent.value().rank_of(rank()).value();
  script.enters = false;
  script.held_before.reset();
  script.roster = std::move(next_roster);
  if (world_.tracing()) world_.trace(title(), "goes on in " + member.job);
  on_successor(std::move(script));
  exit(local::Leave{});
}

void Process::on_result(const SharedTable& table) {
  if (!call_) throw Violation(title() + " got a result between calls");
  if (world_.tracing()) world_.trace(title(), fmt::format("completes call {}", completed_));
  observer_.on_result(*this, table);
  call_.reset();
  committed_ = true;
  completed_++;
  serial_++;
  later(world_.up_to(script_.longest_pause), &Process::call);
}

// Between calls the library notices nothing, but its next call comes to the same end.
void Process::on_lost() {
  network_.close(*std::exchange(end_, nullptr));
  if ((pairwise() || roster()) && !call_) return;
  if (!committed_ || roster()) return back_off();
  if (completed_ < script_.calls.size()) fail({RDZV_NO_DAEMON, "lost the daemon"});
}

void Process::back_off() {
  later(std::min(pause_, called_at_ + script_.timeout - world_.now()), &Process::send_call);
  pause_ = std::min(2 * pause_, kLongestPause);
}

void Process::on_backstop() {
  if (!node_.paused_since(called_at_)) {
    throw Violation(title() + " got no answer by its deadline, though its daemon was running");
  }
  fail({RDZV_NO_DAEMON, "the daemon does not answer"});
}

void Process::fail(const Error& error) {
  if (world_.tracing()) world_.trace(title(), "fails: " + error.message);
  error_ = error;
  if (!roster()) return exit(local::Leave{error.code == RDZV_CANCELLED});
  if (!abandoned_) abandoned_ = {static_cast<mesh::Round>(completed_), error};
  if (end_ != nullptr) {
    late_replies_ = true;
    send(*abandoned_);
    flush();
  }
  if (!script_.recovery || attempts_++ == kMostAttempts) return exit(local::Leave{});
  call_.reset();
  serial_++;
  later(world_.up_to(script_.longest_pause), &Process::recover);
}

void Process::exit(std::optional<local::Leave> last_words) {
  if (end_ == nullptr && last_words && roster()) connect();
  if (end_ != nullptr && last_words) {
    send(*last_words);
    flush();
  }
  node_.running_pids.erase(node_.running_pids.find(script_.pid));
  if (end_ != nullptr) network_.close(*end_);
  call_.reset();
  ended_ = true;
  ended_at_ = world_.now();
  if (on_exit) on_exit();
}

void Process::later(Duration delay, void (Process::*step)()) {
  world_.after(delay, [this, step, serial = serial_] {
    if (!ended_ && serial_ == serial) (this->*step)();
  });
}

}  // namespace rdzv::sim
