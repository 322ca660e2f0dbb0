#include "tests/simulation/node.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "proto/local.hpp"
#include "tests/simulation/trace.hpp"

namespace rdzv::sim {
namespace {

constexpr Duration kLongestDrain = 2s;

}  // namespace

Node::Node(World& world, Network& network, HostId host, Settings settings, Meter* meter)
    : world_(world), network_(network), host_(host), settings_(std::move(settings)), meter_(meter) {
  settings_.name = Network::name_of(host);
}

void Node::start() {
  if (running() || !network_.powered(host_)) return;
  trace("starts");
  Machine machine{.security = Security::kKeyed,
                  .listening = {Address().with_port(kDefaultPort)},
                  .interfaces = other_interfaces,
                  .descriptor_limit = 524288};
  machine.interfaces.push_back(Network::address_of(host_));
  machine.pid_space = 1;
  machine.has_ended = [this](uint32_t pid) { return !processes_.contains(pid); };
  machine.start_of = [this](uint32_t pid) {
    return processes_.contains(pid) ? processes_.at(pid).started : 0;
  };
  machine.start_of_next = [this] { return processes_started_; };
  machine.boot = boots_;
  journal.steps_left = INT64_MAX;
  const Self self{.settings = settings_, .machine = std::move(machine), .fan_out = fan_out};
  heap_.count(
      [&] { core_ = std::make_unique<Core>(self, world_.random(), world_.now(), &journal); });
  if (!journal.files.empty()) wake_at(world_.now());
  network_.listen(host_, kDefaultPort, [this](End& end, HostId from) {
    adopt(last_handle_ += 2, end);
    post(event::LinkAccepted{last_handle_, Network::address_of(from).with_port(40000)});
  });
}

void Node::stop() {
  if (!running()) return;
  told_to_stop_ = true;
  wake_at(world_.now());
}

void Node::kill() {
  if (!network_.powered(host_)) {
    journal.files.clear();
    boots_++;
  }
  if (!running()) return;
  trace("exits");
  for (const auto& [handle, end] : std::exchange(ends_, {})) network_.close(*end);
  for (const auto& [handle, port] : std::exchange(ports_, {})) network_.stop_listening(host_, port);
  network_.stop_listening(host_, kDefaultPort);
  core_.reset();
  files_.clear();
  incoming_.clear();
  watched_pids_.clear();
  life_++;
  arrivals_.clear();
  next_turn_ = last_moment_ = Time::max();
  paused_until_ = std::min(paused_until_, world_.now());
  told_to_stop_ = doomed_ = false;
}

void Node::pause(Duration span) {
  if (!running()) return;
  trace("pauses for " + format_duration(span));
  paused_until_ = std::max(paused_until_, world_.now() + span);
}

End* Node::connect(Uid uid, uint32_t pid) {
  if (!running() || last_moment_ != Time::max()) return nullptr;
  End& end = network_.connect_locally(host_);
  end.user = uid;
  adopt(last_handle_ += 2, *end.peer);
  post(event::ClientAccepted{last_handle_, uid,
                             pid != 0 ? pid : static_cast<uint32_t>(last_handle_)});
  return &end;
}

void Node::start_process(uint32_t pid) {
  Running& process = processes_[pid];
  if (process.count++ == 0) process.started = ++processes_started_;
}

void Node::end_process(uint32_t pid) {
  if (--processes_.at(pid).count > 0) return;
  processes_.erase(pid);
  for (const auto& [handle, watched] : watched_pids_) {
    if (watched == pid) post(event::Closed{handle});
  }
}

void Node::adopt(Handle handle, End& end) {
  ends_[handle] = &end;
  end.receive = [this, handle](Segment segment) { on_segment(handle, std::move(segment)); };
}

void Node::on_segment(Handle handle, Segment segment) {
  if (segment.kind == Segment::Kind::kAccepted) return post(event::Connected{handle});
  if (segment.kind == Segment::Kind::kBytes)
    return post(event::Received{handle}, std::move(segment.bytes));
  Fault fault{Fault::Cause::kClosed, "closed the connection"};
  if (segment.kind == Segment::Kind::kRefused)
    fault = {Fault::Cause::kRefused, "refuses connections"};
  if (segment.kind == Segment::Kind::kUnreachable)
    fault = {Fault::Cause::kUnreachable, "is unreachable"};
  network_.close(*ends_.extract(handle).mapped());
  post(event::Closed{handle, fault});
}

void Node::post(Event event, std::string bytes) {
  arrivals_.push_back({std::move(event), std::move(bytes)});
  wake_at(world_.now() + world_.up_to(network_.weather.local_jitter));
}

void Node::wake_at(Time when) {
  when = std::max({when, world_.now(), paused_until_, busy_until_});
  if (when >= next_turn_) return;
  next_turn_ = when;
  world_.at(when, [this] {
    if (world_.now() != next_turn_) return;
    next_turn_ = Time::max();
    world_.now() < std::max(paused_until_, busy_until_) ? wake_at(world_.now()) : take_turn();
  });
}

void Node::take_turn() {
  const Time now = world_.now();
  if (meter_) meter_->start_clock();
  for (Arrival& arrival : std::exchange(arrivals_, {})) feed(arrival);
  if (told_to_stop_ && last_moment_ == Time::max()) {
    trace("is told to stop");
    last_moment_ = now + kLongestDrain;
    heap_.count([&] { core_->stop(now); });
  }
  heap_.count([&] { core_->advance(now); });
  if (doomed_ && !journal.files.empty()) journal.steps_left = static_cast<int64_t>(world_.below(6));
  std::vector<Action> actions = core_->take_actions();
  if (journal.steps_left < 0) return kill();
  if (meter_) work_.core_time = meter_->stop_clock();
  for (const Action& action : actions) {
    if (world_.tracing()) trace(describe(action, ends_));
    std::visit([this](const auto& each) { perform(each); }, action);
  }
  std::vector<Action>().swap(actions);
  flush();
  check_charges();
  if (doomed_ || now >= last_moment_ || (told_to_stop_ && core_->drained())) return kill();
  if (core_->deadline() <= now) throw Violation(settings_.name + " has a deadline in the past");
  wake_at(core_->busy() ? now + 1us : std::min(core_->deadline(), last_moment_));
}

void Node::feed(Arrival& arrival) {
  if (auto* received = std::get_if<event::Received>(&arrival.event)) {
    received->bytes = arrival.bytes;
    work_.reads++;
    const auto end = ends_.find(received->handle);
    if (end != ends_.end() && !end->second->local) {
      work_.bytes_received += arrival.bytes.size();
      FrameReader& frames = incoming_[received->handle];
      for (std::string_view rest = arrival.bytes; frames.read(rest, SIZE_MAX);) continue;
    }
  }
  work_.clients += std::holds_alternative<event::ClientAccepted>(arrival.event);
  const bool dialled = std::holds_alternative<event::Connected>(arrival.event);
  work_.dialled += dialled;
  work_.links += dialled || std::holds_alternative<event::LinkAccepted>(arrival.event);
  if (world_.tracing()) trace(describe(arrival.event));
  heap_.count([&] { core_->handle(arrival.event, world_.now()); });
}

void Node::perform(const action::Dial& dial) {
  adopt(dial.handle, network_.dial(host_, dial.address, pay()));
}

void Node::perform(const action::Listen& listen) {
  const uint16_t port = (listen.addresses.empty() ? listen.if_possible : listen.addresses)[0].port;
  const auto accept = [this, listener = listen.handle](End& end, HostId from) {
    adopt(last_handle_ += 2, end);
    post(event::Accepted{listener, last_handle_, Network::address_of(from).with_port(40000)});
  };
  if (network_.listen(host_, port, accept)) {
    ports_[listen.handle] = port;
  } else {
    post(event::Closed{listen.handle, {Fault::Cause::kInUse, "Address already in use"}});
  }
}

void Node::perform(const action::Send& send) {
  const auto end = ends_.find(send.handle);
  if (end == ends_.end()) return;
  if (!end->second->local) {
    work_.frames++;
    if (meter_) meter_->note_frame(host_, send.bytes);
  }
  const auto [entry, added] = open_writes_.try_emplace(send.handle, writes_.size());
  if (added) writes_.push_back({end->second});
  std::string& bytes = writes_[entry->second].segment.bytes;
  send.bytes.for_each([&](std::string_view piece) { bytes.append(piece); });
}

void Node::perform(const action::OpenFile& open) {
  files_[open.handle] = {std::make_shared<Rope>(), open.charge};
}

void Node::perform(const action::Append& append) {
  files_.at(append.handle).table->append(Bytes(append.bytes.flatten()));
  work_.result_bytes += append.bytes.size();
}

void Node::perform(const action::SendFile& send) {
  const auto end = ends_.find(send.handle);
  if (end == ends_.end()) return;
  open_writes_.erase(send.handle);
  Rope frame = local::encode(local::Result{});
  if (send.request != 0) frame = local::answer_frame(send.request, std::move(frame));
  writes_.push_back({end->second, {.bytes = frame.flatten(), .table = files_.at(send.file).table}});
}

void Node::perform(const action::Compute& computation) {
  computation.work();
  world_.after(world_.up_to(5ms), [this, life = life_, handle = computation.handle] {
    if (life == life_) post(event::Computed{handle});
  });
}

void Node::perform(const action::Close& close) {
  files_.erase(close.handle);
  watched_pids_.erase(close.handle);
  incoming_.erase(close.handle);
  if (const auto port = ports_.extract(close.handle)) network_.stop_listening(host_, port.mapped());
  if (const auto end = ends_.extract(close.handle)) {
    writes_.push_back({end.mapped(), {Segment::Kind::kEnd}});
  }
}

void Node::perform(const action::Resolve& resolve) {
  event::Resolved answer{resolve.handle};
  const std::optional<HostId> host = network_.host_named(resolve.host);
  if (host && world_.now() >= names_fail_until) {
    answer.addresses = {Network::address_of(*host)};
  } else {
    answer.problem = "Temporary failure in name resolution";
  }
  const Duration delay = 2 * network_.weather.latency + world_.up_to(network_.weather.jitter);
  world_.after(delay, [this, life = life_, answer] {
    if (life == life_) post(answer);
  });
}

void Node::perform(const action::WatchProcess& watch) {
  const auto found = processes_.find(watch.process.pid);
  if (found == processes_.end() || found->second.started > watch.process.started) {
    return post(event::Closed{watch.handle});
  }
  watched_pids_[watch.handle] = watch.process.pid;
}

void Node::perform(const action::Log& line) {
  if (expects_nonsense) return;
  if (line.topic == "nonsense" || line.text.find("nonsense") != std::string::npos) {
    throw Violation(
        fmt::format("{} cannot understand another core: {}", settings_.name, line.text));
  }
}

void Node::flush() {
  std::stable_partition(writes_.begin(), writes_.end(), [](auto& w) { return w.end->local; });
  size_t allowed = doomed_ ? world_.below(writes_.size() + 1) : writes_.size();
  for (Write& write : std::exchange(writes_, {})) {
    if (write.segment.kind == Segment::Kind::kEnd) {
      network_.close(*write.end);
    } else if (allowed > 0) {
      allowed--;
      work_.writes++;
      if (!write.end->local) work_.bytes_sent += write.segment.bytes.size();
      network_.send(*write.end, std::move(write.segment), pay());
    }
  }
  pay();
  open_writes_.clear();
}

// The allowance is for what belongs to no user: the core itself, its links with the frames that are
// on their way in, and what it remembers of names and of ended jobs.
void Node::check_charges() {
  constexpr uint64_t kFixed = 24 << 10;
  constexpr uint64_t kPerHost = 4 << 10;
  uint64_t allowance = kFixed + kPerHost * network_.hosts();
  for (const auto& [handle, frames] : incoming_) allowance += frames.footprint();
  const uint64_t accounted = core_->accounted_memory();
  if (heap_.bytes() <= accounted + allowance) return;
  throw Violation(fmt::format("{} holds {} bytes, but only {} are charged, and {} allowed for",
                              settings_.name, heap_.bytes(), accounted, allowance));
}

Time Node::pay() {
  if (!meter_) return world_.now();
  const auto [through, departure] = meter_->charge(host_, std::exchange(work_, {}));
  busy_until_ = through;
  return departure;
}

}  // namespace rdzv::sim
