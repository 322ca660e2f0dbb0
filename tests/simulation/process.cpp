#include "tests/simulation/process.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace rdzv::sim {
namespace {

constexpr Duration kBackstop = 450ms;
constexpr Duration kFirstPause = 1ms;
constexpr Duration kLongestPause = 100ms;

}  // namespace

Process::Process(World& world, Network& network, Node& node, HostId host, Observer& observer,
                 Script script)
    : world_(world),
      network_(network),
      node_(node),
      host_(host),
      observer_(observer),
      script_(std::move(script)),
      ticket_(world.random()) {}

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
  if (!ended_) call();
}

void Process::kill() {
  if (ended_) return;
  if (world_.tracing()) world_.trace(title(), "is killed");
  exit(std::nullopt);
}

void Process::cancel() {
  if (call_) fail({RDZV_CANCELLED, "cancelled"});
}

void Process::call() {
  if (completed_ == script_.calls.size()) {
    if (!script_.stays) exit(local::Leave{});
    return;
  }
  if (world_.tracing()) world_.trace(title(), fmt::format("makes call {}", completed_));
  called_at_ = world_.now();
  pause_ = kFirstPause;
  if (pairwise()) committed_ = false;
  call_ = local::Call{operation(), static_cast<uint64_t>(to_ms(script_.timeout)), 0,
                      ticket_ % 2 == 0, observer_.on_call(*this)};
  later(script_.timeout + kBackstop, &Process::on_backstop);
  send_call();
}

void Process::send_call() {
  if (!call_) return;
  if (end_ == nullptr) {
    if (world_.now() >= called_at_ + script_.timeout) return fail({RDZV_NO_DAEMON, "no daemon"});
    end_ = node_.connect(script_.uid);
    if (end_ == nullptr) return back_off();
    end_->receive = [this](const Segment& segment) { on_segment(segment); };
    frames_ = {};
    send(local::Hello{});
    if (pairwise()) {
      send(local::JoinPairwise{std::get<PairwiseRank>(script_.member)});
    } else {
      send(local::JoinMesh{std::get<MeshRank>(script_.member), ticket_});
    }
  }
  call_->elapsed_ms = std::min<uint64_t>((world_.now() - called_at_) / 1ms, call_->timeout_ms - 1);
  send(*call_);
  network_.send(*end_, {.bytes = std::exchange(unsent_, {})}, world_.now());
}

void Process::send(const local::Request& request) { unsent_ += local::encode(request).flatten(); }

void Process::on_segment(const Segment& segment) {
  if (segment.kind == Segment::Kind::kEnd) return on_lost();
  if (segment.kind == Segment::Kind::kTable) return on_result(segment.table);
  for (std::string_view rest = segment.bytes; !ended_;) {
    const std::optional<Bytes> body = frames_.read(rest, SIZE_MAX);
    if (!body) return;
    const std::optional<local::Reply> reply = local::decode_reply(*body);
    if (!reply) throw Violation(title() + " got an unknown reply");
    if (std::holds_alternative<local::Committed>(*reply)) committed_ = true;
    if (const auto* result = std::get_if<local::Result>(&*reply)) {
      on_result(std::make_shared<const Rope>(result->table));
    }
    if (const auto* failure = std::get_if<local::Failure>(&*reply)) {
      if (!call_) throw Violation(title() + " got an error between calls");
      fail(failure->error);
    }
  }
}

void Process::on_result(const SharedTable& table) {
  if (!call_) throw Violation(title() + " got a result between calls");
  if (world_.tracing()) world_.trace(title(), fmt::format("completes call {}", completed_));
  observer_.on_result(*this, table);
  call_.reset();
  committed_ = true;
  completed_++;
  later(world_.up_to(script_.longest_pause), &Process::call);
}

// Between calls the library notices nothing, but its next call comes to the same end.
void Process::on_lost() {
  network_.close(*std::exchange(end_, nullptr));
  if (pairwise() && !call_) return;
  if (!committed_) return back_off();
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
  exit(local::Leave{error.code == RDZV_CANCELLED});
}

void Process::exit(std::optional<local::Leave> last_words) {
  if (end_ != nullptr && last_words) {
    send(*last_words);
    network_.send(*end_, {.bytes = std::exchange(unsent_, {})}, world_.now());
  }
  if (end_ != nullptr) network_.close(*end_);
  call_.reset();
  ended_ = true;
  ended_at_ = world_.now();
  if (on_exit) on_exit();
}

void Process::later(Duration delay, void (Process::*step)()) {
  world_.after(delay, [this, step, at_call = completed_] {
    if (!ended_ && completed_ == at_call) (this->*step)();
  });
}

}  // namespace rdzv::sim
