// The C++ face of rendezvous.h, whose rules on threads, fork and failure hold here too. It needs
// C++17. Failures are thrown as rdma_rendezvous::Error.
//
//   auto job = rdma_rendezvous::Job::from_environment();
//   auto all = job.exchange(my_endpoint);  // all[r] is rank r's
#pragma once

#include <rdma_rendezvous/rendezvous.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <rdma_rendezvous/codec.hpp>
#include <rdma_rendezvous/error.hpp>
#include <string>
#include <system_error>
#include <vector>

namespace rdma_rendezvous {
// Named for the release, so that code built on different 1.x headers can share a process.
inline namespace v1_2 {

// As a time to wait: without a limit.
constexpr std::chrono::milliseconds kForever{RDZV_FOREVER};

namespace option_detail {

// C would end it at a NUL, and so take two secrets for one.
inline const char* c_secret(const std::optional<std::string>& secret) {
  if (!secret) return nullptr;
  if (secret->find('\0') == std::string::npos) return secret->c_str();
  throw Error(RDZV_INVALID_ARGUMENT, "a secret cannot hold a NUL");
}

}  // namespace option_detail

// See rdzv_options. What is left empty comes from the environment.
struct Options {
  std::string job{};
  std::optional<Rank> rank{};
  std::optional<uint32_t> size{};
  std::string root{};
  std::string hosts{};
  std::string hostfile{};
  std::string network{};
  bool network_as_mesh = false;
  std::string socket{};
  std::chrono::milliseconds timeout{};
  std::chrono::milliseconds retry_delay{};
  // Must not throw, and must ignore a notice that it does not know. What it refers to must outlive
  // the job.
  std::function<void(rdzv_notice, const char*)> on_notice{};
  std::string step{};
  // Whose words messages use, for a library that wraps this one.
  int64_t caller = RDZV_CALLER_CPP;
  // This process takes a lost rank of a running job: see Job::replace.
  bool replace = false;
  // Only ranks that give the same text meet. An empty one is an error.
  std::optional<std::string> secret{};
  // This process waits until a running job takes it in: see Job::grow. It needs no rank or size.
  bool grow = false;

  // The same for the C functions. It points into this object.
  rdzv_options to_c() const {
    const auto text = [](const std::string& s) { return s.empty() ? nullptr : s.c_str(); };
    rdzv_options c = RDZV_OPTIONS_INIT;
    if (rank) c.rank = *rank;
    if (size == 0U) throw Error(RDZV_INVALID_ARGUMENT, "a job's size is at least 1");
    c.size = size.value_or(0);
    c.job = text(job);
    c.root = text(root);
    c.hosts = text(hosts);
    c.hostfile = text(hostfile);
    c.network = text(network);
    c.socket = text(socket);
    c.timeout_ms = timeout.count();
    c.retry_delay_ms = retry_delay.count();
    c.flags = (network_as_mesh ? RDZV_NETWORK_AS_MESH : 0) | (replace ? RDZV_REPLACE : 0) |
              (grow ? RDZV_GROW : 0);
    c.step = step.empty() ? nullptr : label(step);
    c.caller = caller;
    c.secret = option_detail::c_secret(secret);
    c.context = const_cast<Options*>(this);
    if (on_notice) {
      c.on_notice = [](void* context, rdzv_notice notice, const char* message) noexcept {
        static_cast<const Options*>(context)->on_notice(notice, message);
      };
    }
    return c;
  }

 private:
  friend class Job;

  // C would end it at a NUL, and so take two labels for one.
  static const char* label(const std::string& text) {
    if (text.find('\0') == std::string::npos) return text.c_str();
    throw Error(RDZV_INVALID_ARGUMENT, "a step's label cannot hold a NUL");
  }
};

// The parts that a call brought, in ascending order of rank.
class Result {
 public:
  explicit Result(rdzv_result* owned) : result_(owned, rdzv_result_free) {}

  size_t count() const { return rdzv_result_count(result_.get()); }
  rdzv_part part(size_t index) const { return rdzv_result_part(result_.get(), index); }

  template <class T>
  std::vector<T> as_vector() const {
    std::vector<T> values;
    values.reserve(count());
    decode_all<T>([&](Rank /*rank*/, T&& value) { values.push_back(std::move(value)); });
    return values;
  }

  template <class T>
  std::map<Rank, T> as_map() const {
    std::map<Rank, T> values;
    decode_all<T>(
        [&](Rank rank, T&& value) { values.emplace_hint(values.end(), rank, std::move(value)); });
    return values;
  }

 private:
  template <class T>
  static T decode(const rdzv_part& part) {
    if (part.kind != Codec<T>::kind && !std::is_same_v<T, std::string>) {
      throw std::invalid_argument(part.kind == RDZV_JSON ? "it is JSON, not bytes"
                                                         : "it is bytes, not JSON");
    }
    return Codec<T>::decode({static_cast<const char*>(part.data), part.size});
  }

  // It goes on past a part that it cannot decode, since only all of them show who is at fault.
  template <class T, class Keep>
  void decode_all(Keep keep) const {
    std::vector<Rank> refused;
    std::string first_cause;
    for (size_t i = 0; i < count(); i++) {
      const Rank rank = part(i).rank;
      try {
        keep(rank, decode<T>(part(i)));
      } catch (const std::exception& cause) {
        // The payload may be a rank's word that it has failed.
        const auto* error = dynamic_cast<const Error*>(&cause);
        if (error != nullptr && error->code() == RDZV_PEER_FAILED) {
          throw Error(error->code(), "rank " + std::to_string(rank) + ": " + cause.what(), {rank});
        }
        if (refused.empty()) first_cause = cause.what();
        refused.push_back(rank);
      }
    }
    if (refused.empty()) return;
    detail::call(rdzv_result_mismatch, result_.get(), refused.data(), refused.size(),
                 first_cause.c_str());
  }

  std::unique_ptr<rdzv_result, void (*)(rdzv_result*)> result_;
};

class Store;

// This process's place in a job. Destroying it leaves the job.
class Job {
 public:
  explicit Job(const Options& options) : Job(options, rdzv_join) {}

  Job(const std::string& name, Rank rank, uint32_t size, const std::string& root = {})
      : Job(Options{name, rank, size, root}) {}

  Job(Job&&) noexcept = default;
  Job& operator=(Job&&) noexcept = default;
  // Inlined, it makes GCC 12 warn wrongly about a std::optional<Job> that was reset.
  [[gnu::noinline]] ~Job() = default;

  // Under a launcher, or with the RDMA_RENDEZVOUS_* variables set.
  static Job from_environment() { return Job(Options{}); }

  // With Options::grow, but without blocking. The job has a rank and a size once finish() is done.
  static Job start_join(const Options& options) { return {options, rdzv_start_join}; }

  // The pairwise job of an ibverbs-rs network file.
  static Job from_network(const std::string& file, Rank rank) {
    Options options;
    options.network = file;
    options.rank = rank;
    return Job(options);
  }

  Rank rank() const { return rdzv_job_rank(get()); }
  uint32_t size() const { return rdzv_job_size(get()); }
  // Among the ranks on this host. Until the first call has completed, only if the launcher tells.
  std::optional<Rank> local_rank() const { return known(rdzv_job_local_rank(get())); }
  std::optional<uint32_t> local_size() const { return known(rdzv_job_local_size(get())); }
  // Each rank's host, and the root. Empty until the first call has completed.
  std::vector<std::string> hosts() const {
    std::vector<std::string> names;
    while (const char* name = rdzv_job_host(get(), static_cast<Rank>(names.size()))) {
      names.emplace_back(name);
    }
    return names;
  }
  std::string root() const {
    const char* name = rdzv_job_root(get());
    return name != nullptr ? name : "";
  }

  uint32_t rounds() const { return rdzv_job_rounds(get()); }
  std::string name() const { return rdzv_job_name(get()); }
  rdzv_protocol protocol() const { return rdzv_job_protocol(get()); }
  std::chrono::milliseconds timeout() const {
    return std::chrono::milliseconds(rdzv_job_timeout_ms(get()));
  }
  void set_timeout(std::chrono::milliseconds timeout) {
    rdzv_job_set_timeout_ms(get(), timeout.count());
  }
  rdzv_job* get() const { return job_.get(); }

  // Labels the job's calls for as long as it lives. The job must stay where it is until then.
  class Step {
   public:
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step() {
      job_.step_ = outer_;
      rdzv_job_set_step(job_.get(), outer_ != nullptr ? outer_->label_.c_str() : nullptr, nullptr);
    }
    Job* operator->() const { return &job_; }

   private:
    friend class Job;
    Step(Job& job, std::string label) : job_(job), outer_(job.step_), label_(std::move(label)) {
      detail::call(rdzv_job_set_step, job.get(), Options::label(label_));
      job.step_ = this;
    }

    Job& job_;
    const Step* outer_;
    std::string label_;
  };

  // Calls with different labels never meet: job.step("qp")->exchange(mine).
  [[nodiscard]] Step step(std::string label) { return {*this, std::move(label)}; }

  // Every rank's value, indexed by rank.
  template <class T>
  std::vector<T> exchange(const T& mine) {
    const std::string payload = Codec<T>::encode(mine);
    rdzv_result* result = nullptr;
    detail::call(rdzv_exchange, get(), Codec<T>::kind, payload.data(), payload.size(), &result);
    return Result(result).as_vector<T>();
  }

  // Gives a value to each of some ranks. Returns the values given to this one, by their source.
  template <class T>
  std::map<Rank, T> exchange_each(const std::map<Rank, T>& by_destination) {
    return send(Parts(by_destination)).template as_map<T>();
  }

  // The same when every rank has a value for every rank, itself included.
  template <class T>
  std::vector<T> exchange_each(const std::vector<T>& by_destination) {
    if (by_destination.size() != size()) {
      throw Error(RDZV_INVALID_ARGUMENT, "exchange_each needs one value for each of the " +
                                             std::to_string(size()) + " ranks, but has " +
                                             std::to_string(by_destination.size()));
    }
    const Result result = send(Parts(by_destination));
    for (Rank r = 0; r < size(); r++) {
      if (r < result.count() && result.part(r).rank == r) continue;
      throw Error(RDZV_MISMATCH, "rank " + std::to_string(r) + " addressed nothing to this rank",
                  {r});
    }
    return result.as_vector<T>();
  }

  void barrier() { detail::call(rdzv_barrier, get()); }

  // The store that only this job's ranks share. The first time, every rank must call it. It is
  // defined in store.hpp.
  inline Store store();

  // The members that the job has lost, as soon as there is one; none once `wait` has passed.
  std::vector<rdzv_loss> wait_for_loss(std::chrono::milliseconds wait = kForever) {
    const rdzv_loss* losses = nullptr;
    size_t count = 0;
    detail::call(rdzv_wait_for_loss, get(), wait.count(), &losses, &count);
    return {losses, losses + count};
  }
  int loss_fd() {
    int descriptor = -1;
    detail::call(rdzv_job_loss_fd, get(), &descriptor);
    return descriptor;
  }

  // The survivors' new job: job = job.shrink().
  [[nodiscard]] Job shrink() { return *next_job(rdzv_shrink); }
  // The same, but once the timeout has passed it goes on without the ranks that have not called.
  [[nodiscard]] Job shrink_evicting() { return *next_job(rdzv_shrink_evicting); }
  // Like shrink, with a new process for each lost rank, which joins with Options::replace.
  [[nodiscard]] Job replace() { return *next_job(rdzv_replace); }
  // A collective call that takes in the processes that wait with Options::grow, as the next ranks.
  // It waits for `at_least` of them. If it takes in none it gives nothing, and this job goes on:
  //   if (auto larger = job.grow()) job = std::move(*larger);
  [[nodiscard]] std::optional<Job> grow(uint32_t at_least = 0, uint32_t at_most = RDZV_ANY_NUMBER) {
    return next_job(rdzv_grow, at_least, at_most);
  }
  // The job of the ranks that give this color, ordered by key; nothing for no color.
  [[nodiscard]] std::optional<Job> split(std::optional<uint32_t> color, int64_t key = 0) {
    return next_job(rdzv_split, color ? int64_t{*color} : RDZV_NO_COLOR, key);
  }
  // Each rank's number in the job that this one came from; nothing for a newcomer.
  std::vector<std::optional<Rank>> previous_ranks() const {
    std::vector<std::optional<Rank>> ranks(size());
    for (Rank r = 0; r < size(); r++) ranks[r] = known(rdzv_job_previous_rank(get(), r));
    return ranks;
  }
  // In a successor, the rounds of the old job that every survivor completed.
  std::optional<uint32_t> previous_rounds() const { return known(rdzv_job_previous_rounds(get())); }

  // Without blocking: start a call, then call finish() whenever fd() is readable.
  template <class T>
  void start_exchange(const T& mine) {
    const std::string payload = Codec<T>::encode(mine);
    detail::call(rdzv_start_exchange, get(), Codec<T>::kind, payload.data(), payload.size());
  }
  template <class T>
  void start_exchange_each(const std::map<Rank, T>& by_destination) {
    const Parts parts(by_destination);
    detail::call(rdzv_start_exchange_each, get(), parts.list.data(), parts.list.size());
  }
  void start_barrier() { detail::call(rdzv_start_barrier, get()); }
  // After these five, take_job() follows finish().
  void start_shrink() { detail::call(rdzv_start_shrink, get()); }
  void start_shrink_evicting() { detail::call(rdzv_start_shrink_evicting, get()); }
  void start_replace() { detail::call(rdzv_start_replace, get()); }
  void start_grow(uint32_t at_least = 0, uint32_t at_most = RDZV_ANY_NUMBER) {
    detail::call(rdzv_start_grow, get(), at_least, at_most);
  }
  void start_split(std::optional<uint32_t> color, int64_t key = 0) {
    detail::call(rdzv_start_split, get(), color ? int64_t{*color} : RDZV_NO_COLOR, key);
  }
  [[nodiscard]] std::optional<Job> take_job() { return next_job(rdzv_take_job); }

  int fd() {
    const int descriptor = rdzv_job_fd(get());
    if (descriptor >= 0) return descriptor;
    throw Error(RDZV_IO, "cannot make a descriptor: " + std::generic_category().message(errno));
  }

  // Nothing while the call is still under way.
  std::optional<Result> finish() {
    rdzv_result* result = nullptr;
    if (detail::call(rdzv_finish, get(), &result) == RDZV_PENDING) return std::nullopt;
    return Result(result);
  }

  // Safe from any thread and from a signal handler.
  void cancel() noexcept { rdzv_cancel(get()); }

 private:
  struct Parts {
    template <class T>
    explicit Parts(const std::map<Rank, T>& values) {
      payloads.reserve(values.size());
      for (const auto& entry : values) add(entry.first, entry.second);
    }
    template <class T>
    explicit Parts(const std::vector<T>& values) {
      payloads.reserve(values.size());
      for (Rank r = 0; r < values.size(); r++) add<T>(r, values[r]);
    }
    template <class T>
    void add(Rank destination, const T& value) {
      const std::string& payload = payloads.emplace_back(Codec<T>::encode(value));
      list.push_back({destination, Codec<T>::kind, payload.data(), payload.size()});
    }

    std::vector<std::string> payloads;  // reserved beforehand, since `list` points into them
    std::vector<rdzv_part> list;
  };

  Job(const Options& options, decltype(rdzv_join)* join)
      : options_(std::make_shared<Options>(options)) {
    const rdzv_options c = options_->to_c();
    rdzv_job* job = nullptr;
    detail::call(join, &c, &job);
    job_.reset(job);
  }

  Job(std::shared_ptr<Options> options, rdzv_job* owned)
      : options_(std::move(options)), job_(owned, rdzv_leave) {}

  static std::optional<uint32_t> known(int64_t number) {
    return number < 0 ? std::nullopt : std::optional(static_cast<uint32_t>(number));
  }

  template <class Function, class... Arguments>
  std::optional<Job> next_job(Function function, Arguments... arguments) {
    rdzv_job* next = nullptr;
    detail::call(function, get(), arguments..., &next);
    return next != nullptr ? std::optional(Job(options_, next)) : std::nullopt;
  }

  Result send(const Parts& parts) {
    rdzv_result* result = nullptr;
    detail::call(rdzv_exchange_each, get(), parts.list.data(), parts.list.size(), &result);
    return Result(result);
  }

  std::shared_ptr<Options> options_;  // so that on_notice survives a move, and serves later jobs
  std::unique_ptr<rdzv_job, void (*)(rdzv_job*)> job_{nullptr, rdzv_leave};
  const Step* step_ = nullptr;
};

// One exchange on the pairwise job of a network file. T's codec must produce JSON.
template <class T>
std::vector<T> exchange_network(const std::string& file, Rank rank, const T& mine,
                                std::chrono::milliseconds timeout = {}) {
  static_assert(Codec<T>::kind == RDZV_JSON, "the pairwise protocol carries only JSON");
  // To a Job this means unset, and it would go on to join some job of the environment's.
  if (file.empty()) throw Error(RDZV_INVALID_ARGUMENT, "exchange_network needs a network file");
  Options options;
  options.network = file;
  options.rank = rank;
  options.timeout = timeout;
  return Job(options).exchange(mine);
}

}  // namespace v1_2
}  // namespace rdma_rendezvous
