#include "daemon/shell/shell.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <stdexcept>
#include <utility>

#include "common/overloaded.hpp"
#include "common/text.hpp"
#include "daemon/shell/listen_addresses.hpp"
#include "daemon/shell/memory.hpp"
#include "daemon/shell/processes.hpp"
#include "daemon/shell/user_namespace.hpp"
#include "proto/version.hpp"

namespace rdzv {
namespace {

constexpr Duration kLongestDrain = 2s;
constexpr Duration kSurveyLife = 2s;
constexpr uint64_t kTrafficWorthTrimming = 8 << 20;
constexpr Duration kTrimDelay = 1s;
// Failures can lead to actions that fail in turn. The sockets get a look in between.
constexpr int kPassesPerTurn = 4;

uint64_t random_seed() {
  uint64_t seed = 0;
  if (getentropy(&seed, sizeof seed) == 0) return seed;
  throw std::runtime_error("cannot get random numbers: " + errno_text(errno));
}

bool program_was_replaced() {
  struct stat program {};
  return stat("/proc/self/exe", &program) == 0 && program.st_nlink == 0;
}

// OpenSSL sets much up on first use, and the first job should not wait for that.
void rehearse(const TlsContext& keys) {
  const std::unique_ptr<TlsSession> dialler = keys.dial();
  const std::unique_ptr<TlsSession> acceptor = keys.accept();
  std::string plain;
  std::string wire;
  for (int trip = 0; trip < 2; trip++) {
    for (TlsSession* side : {dialler.get(), acceptor.get()}) {
      const std::string heard = std::exchange(wire, {});
      side->receive(heard, plain, wire);
      if (side->established()) side->send("?", wire);
    }
  }
}

}  // namespace

Shell::Shell(Options options, const Configuration& configuration, Fd activated)
    : options_(std::move(options)),
      settings_(configuration.settings),
      log_(loop_, settings_.log_level),
      notifier_(loop_),
      terminate_(loop_, SIGTERM, [this] { stop(); }),
      interrupt_(loop_, SIGINT, [this] { stop(); }),
      hang_up_(loop_, SIGHUP, [this] { reload(); }),
      sockets_(loop_, log_, descriptors_, settings_, [this](const Event& e) { deliver(e); }),
      resolver_(loop_, descriptors_.lookups(), [this](const event::Resolved& e) { deliver(e); }),
      workers_(loop_, [this](const event::Computed& e) { deliver(e); }),
      processes_(loop_, descriptors_, [this](Handle handle) { deliver(event::Closed{handle}); }),
      deadline_(loop_, [this] { must_advance_ = true; }),
      trim_(loop_, release_free_memory),
      last_moment_(loop_, [this] { loop_.stop(); }) {
  sockets_.accept_clients(activated ? std::move(activated)
                                    : socket_file_.emplace(settings_.socket).take_socket());
  apply_security(configuration);
  machine_.descriptor_limit = descriptors_.limit();
  machine_.memory_limit = memory_limit();
  machine_.ambiguous_uid = ambiguous_uid();
  machine_.is_private = options_.is_private;
  if (options_.is_private) {
    lifeline_.emplace(loop_, STDIN_FILENO, [this](Readiness /*ready*/) {
      lifeline_->want({});
      stop();
    });
    lifeline_->want({.read = true});
  }
  machine_.own_uid = geteuid();
  machine_.pid_space = pid_space();
  machine_.resident_memory = resident_memory;
  machine_.restart_due = [this] { return restart_due(); };
  machine_.has_ended = process_has_ended;
  machine_.start_of = process_start;
  machine_.start_of_next = next_process_start;
  machine_.boot = boot_id();
  survey_machine(monotonic_now());
  if (!options_.is_private) open_journal();
  core_.emplace(Self{settings_, machine_}, random_seed(), monotonic_now(), journal_.get());
}

void Shell::open_journal() {
  try {
    journal_ = options_.journal.empty()
                   ? JournalFolder::by_default(loop_, settings_)
                   : std::make_unique<JournalFolder>(loop_, options_.journal, settings_.socket);
    log_.write(LogLevel::kDebug, "journal", "the journal is in " + printable(journal_->path()));
  } catch (const std::runtime_error& error) {
    if (!options_.journal.empty()) throw;
    log_.write(LogLevel::kError, "journal",
               fmt::format("{}. A restart will lose the stores. Name a folder with --journal",
                           error.what()));
  }
}

void Shell::run() {
  log_.write(LogLevel::kInfo, "start",
             fmt::format("rdma-rendezvousd {} on {} is ready at {}; {}", release(), settings_.name,
                         socket_file_ ? settings_.socket : "the socket that systemd passed",
                         describe_mesh_port()));
  if (machine_.security == Security::kInsecure) {
    log_.write(LogLevel::kWarning, "start",
               "running with --insecure: whoever reaches the mesh port can read and join any job");
  } else if (machine_.security == Security::kClosed && !settings_.listen.empty()) {
    log_.write(LogLevel::kWarning, "start",
               "not listening for other hosts: that needs --key-file, or --insecure");
  }
  notifier_.ready();
  loop_.run([this] { end_turn(); });
  log_.write(LogLevel::kInfo, "stop", "stopped");
}

void Shell::deliver(const Event& event) {
  const Time now = monotonic_now();
  if (now - surveyed_ >= kSurveyLife || machine_.log_lines_dropped != log_.lines_dropped()) {
    machine_.log_lines_dropped = log_.lines_dropped();
    if (now - surveyed_ >= kSurveyLife) survey_machine(now);
    core_->update(machine_);
  }
  if (const auto* received = std::get_if<event::Received>(&event)) {
    received_since_trim_ += received->bytes.size();
  }
  core_->handle(event, now);
  must_advance_ = true;
}

void Shell::end_turn() {
  disposal_.next_turn();
  sockets_.end_turn();
  const auto busy = [this] { return must_advance_ || sockets_.needs_flush(); };
  const auto backlog = [this] { return sockets_.has_waiting_clients() || disposal_.busy(); };
  if (!busy() && !backlog()) return;
  for (int pass = 0; pass < kPassesPerTurn && busy(); pass++) {
    if (std::exchange(must_advance_, false)) core_->advance(monotonic_now());
    for (Action& action : core_->take_actions()) perform(action);
    sockets_.flush();
  }
  const Time now = monotonic_now();
  const bool unfinished = busy() || core_->busy() || backlog();
  if (const Time due = unfinished ? now : core_->deadline(); due == Time::max()) {
    deadline_.cancel();
  } else {
    deadline_.set(due - now);
  }
  if (received_since_trim_ >= kTrafficWorthTrimming) {
    received_since_trim_ = 0;
    trim_.set(kTrimDelay);
  }
  if (stopping_ && !unfinished && core_->drained() && sockets_.flushed()) loop_.stop();
}

void Shell::perform(Action& action) {
  std::visit(Overloaded{
                 [&](action::Log& line) { log_.write(line.level, line.topic, line.text); },
                 [&](action::Resolve& name) { resolver_.resolve(name); },
                 [&](action::Close& close) {
                   resolver_.cancel(close.handle);
                   workers_.cancel(close.handle);
                   processes_.cancel(close.handle);
                   sockets_.perform(close);
                 },
                 [&](action::Compute& computation) { workers_.run(std::move(computation)); },
                 [&](action::WatchProcess& watch) { processes_.watch(watch); },
                 [&](auto& other) { sockets_.perform(std::move(other)); },
             },
             action);
}

void Shell::survey_machine(Time now) {
  surveyed_ = now;
  const auto calendar = std::chrono::system_clock::now().time_since_epoch();
  machine_.to_calendar = std::max(machine_.to_calendar, std::chrono::floor<Duration>(calendar) -
                                                            monotonic_now().time_since_epoch());
  if (!address_changes_.any()) return;
  std::vector<Address> interfaces = interface_addresses();
  if (interfaces.empty()) return address_changes_.repeat();
  machine_.interfaces = std::move(interfaces);
  has_new_address_ = machine_.security != Security::kClosed &&
                     has_new_address(settings_.listen, machine_.listening);
}

std::string Shell::restart_due() const {
  if (program_was_replaced()) return "a new rdma-rendezvousd has been installed";
  if (!unapplied_.empty() || !has_new_address_) return unapplied_;
  return "an interface or a network of \"listen\" has a new address";
}

// If it throws, nothing has changed.
void Shell::apply_security(const Configuration& configuration) {
  if (configuration.security() == Security::kClosed) return;
  std::unique_ptr<TlsContext> keys;
  if (!configuration.keys.empty()) {
    keys = std::make_unique<TlsContext>(configuration.keys);
    rehearse(*keys);
  }
  if (machine_.security == Security::kClosed) {
    machine_.listening = sockets_.open_mesh_port(configuration.settings.listen);
  }
  machine_.security = configuration.security();
  if (!keys) return;
  machine_.key_ids = keys->key_ids();
  sockets_.set_keys(std::move(keys));
}

std::string Shell::describe_mesh_port() const {
  if (machine_.security == Security::kClosed) {
    return "there is no cluster key, so the mesh port is closed and mesh jobs stay on this host";
  }
  std::vector<std::string> places;
  places.reserve(machine_.listening.size());
  for (const Address& address : machine_.listening) places.push_back(address.text());
  const std::vector<std::string>& ids = machine_.key_ids;
  const char* keys = ids.empty() ? "no key" : ids.size() == 1 ? "key " : "keys ";
  return fmt::format("listening on {} with {}{}", fmt::join(places, " and "), keys,
                     fmt::join(ids, ", "));
}

void Shell::reload() {
  if (stopping_) return;
  notifier_.reloading();
  try {
    Configuration next = load_configuration(options_);
    keep_what_needs_restart(next);
    apply_security(next);
    settings_ = std::move(next.settings);
    log_.set_level(settings_.log_level);
    log_.write(LogLevel::kInfo, "reload", "reloaded the configuration; " + describe_mesh_port());
  } catch (const std::exception& error) {
    log_.write(LogLevel::kError, "reload",
               fmt::format("cannot reload, so the old configuration stays: {}", error.what()));
  }
  machine_.memory_limit = memory_limit();
  survey_machine(monotonic_now());
  core_->update(settings_);
  core_->update(machine_);
  must_advance_ = true;
  notifier_.ready();
}

void Shell::keep_what_needs_restart(Configuration& next) {
  unapplied_.clear();
  const auto warn = [&](std::string_view what) {
    unapplied_ = fmt::format("{} needs a restart", what);
    log_.write(LogLevel::kWarning, "reload", unapplied_);
  };
  const auto keep = [&](auto member, std::string_view key) {
    if (next.settings.*member != settings_.*member) warn(fmt::format("the change of \"{}\"", key));
    next.settings.*member = settings_.*member;
  };
  keep(&Settings::socket, "socket");
  keep(&Settings::name, "name");
  if (machine_.security == Security::kClosed) return;
  keep(&Settings::listen, "listen");
  if (next.security() == machine_.security) return;
  warn(next.security() == Security::kClosed ? "closing the mesh port"
                                            : "the change between a key and \"insecure\"");
  next.settings.insecure = settings_.insecure;
  next.settings.key_file = settings_.key_file;
  next.keys.clear();  // so those in force stay
}

void Shell::stop() {
  if (std::exchange(stopping_, true)) return;
  notifier_.stopping();
  socket_file_.reset();
  sockets_.stop_accepting_clients();
  core_->stop(monotonic_now());
  must_advance_ = true;
  last_moment_.set(kLongestDrain);
}

}  // namespace rdzv
