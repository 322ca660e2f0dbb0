#include "client/cli/run/pmix_server.hpp"

#ifdef RDZV_PMIX

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <pmix.h>
#include <pmix_server.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <numeric>

#include "client/cli/exec/pmi_session.hpp"
#include "client/cli/run/pmix_infos.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

// Every release from 4 on has this name, and the same layout for what is used here.
constexpr const char* kLibpmix = "libpmix.so.2";

template <class Function>
Function* find_in_libpmix(const char* name) {
  // Its plugins use its symbols.
  void* library = dlopen(kLibpmix, RTLD_NOW | RTLD_GLOBAL);
  if (void* found = library != nullptr ? dlsym(library, name) : nullptr) {
    return reinterpret_cast<Function*>(found);
  }
  throw Error(RDZV_UNSUPPORTED,
              fmt::format("--pmix needs libpmix 4 or later: {}. Install it (Debian's libpmix2, or "
                          "RHEL's pmix), or add its folder to LD_LIBRARY_PATH",
                          dlerror()));
}

#define RDZV_LIBPMIX(name) find_in_libpmix<decltype(name)>(#name)

void require_success(pmix_status_t status, const char* what) {
  if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return;
  throw Error(RDZV_IO,
              fmt::format("libpmix cannot {}: {}", what, RDZV_LIBPMIX(PMIx_Error_string)(status)));
}

void require_one_run_a_host(const Seating& seating) {
  std::map<std::string_view, size_t> runs;
  for (const Share& share : seating.shares()) {
    if (++runs[share.host] == 1) continue;
    throw Error(
        RDZV_INVALID_ARGUMENT,
        fmt::format("--pmix needs one run on each host, but several are on a host called "
                    "{}. Start one there with a larger -n, or give the hosts their own names",
                    printable(share.host)));
  }
}

PmixInfos describe_job(const Seating& seating, const std::string& name, const std::string& folder) {
  PmixInfos job;
  std::vector<std::string> hosts, host_of, lists;
  for (const Share& share : seating.shares()) {
    const auto node = static_cast<uint32_t>(hosts.size());
    std::vector<Rank> ranks(share.ranks);
    std::iota(ranks.begin(), ranks.end(), host_of.size());
    hosts.push_back(share.host);
    host_of.insert(host_of.end(), share.ranks, share.host);
    lists.push_back(fmt::format("{}", fmt::join(ranks, ",")));
    for (const Rank rank : ranks) {
      const auto local_rank = static_cast<uint16_t>(rank - ranks[0]);
      PmixInfos process;
      process.add_rank(PMIX_RANK, rank).add_rank(PMIX_GLOBAL_RANK, rank);
      process.add_rank(PMIX_APP_RANK, rank).add(PMIX_APPNUM, uint32_t{0});
      process.add(PMIX_LOCAL_RANK, local_rank).add(PMIX_NODE_RANK, local_rank);
      process.add(PMIX_NODEID, node).add(PMIX_HOSTNAME, share.host);
      job.add(PMIX_PROC_INFO_ARRAY, std::move(process));
    }
  }
  for (const char* key : {PMIX_JOB_SIZE, PMIX_UNIV_SIZE, PMIX_MAX_PROCS, PMIX_APP_SIZE}) {
    job.add(key, seating.size());
  }
  job.add(PMIX_JOBID, name).add(PMIX_JOB_NUM_APPS, uint32_t{1}).add(PMIX_APPNUM, uint32_t{0});
  job.add(PMIX_NUM_NODES, static_cast<uint32_t>(hosts.size()));
  job.add(PMIX_NODE_MAP, fmt::format("raw:{}", fmt::join(hosts, ",")));
  job.add(PMIX_PROC_MAP, fmt::format("raw:{}", fmt::join(lists, ";")));
  job.add(PMIX_ANL_MAP, process_mapping(host_of));
  job.add(PMIX_LOCAL_PEERS, lists[seating.own()]).add_rank(PMIX_LOCALLDR, seating.rank(0));
  job.add(PMIX_LOCAL_SIZE, seating.local_size()).add(PMIX_NODE_SIZE, seating.local_size());
  job.add(PMIX_TMPDIR, folder).add(PMIX_NSDIR, folder).add(PMIX_TDIR_RMCLEAN, true);
  return job;
}

// Those by which an outer launcher would lead MPI to its own server.
std::vector<std::string> variables_of_other_servers() {
  std::vector<std::string> names;
  for (char** setting = environ; *setting != nullptr; setting++) {
    const std::string_view name = split(*setting, '=')[0];
    for (const char* start :
         {"PMI_", "PMIX_SERVER_", "PMIX_DSTORE_", "OMPI_MCA_orte_hnp_uri",
          "OMPI_MCA_orte_local_daemon_uri", "OMPI_MCA_orte_launch", "OMPI_MCA_orte_ess_",
          "OMPI_MCA_ess_", "OMPI_APP_CTX_NUM_PROCS", "MPIR_CVAR_PMI_VERSION"}) {
      if (name.starts_with(start)) names.emplace_back(name);
    }
  }
  return names;
}

bool has_more_ranks_than_processors(uint32_t ranks) {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
         static_cast<int>(ranks) > CPU_COUNT(&allowed);
}

class LibpmixServer final : public PmixServer {
 public:
  LibpmixServer(const Seating& seating, const std::string& directory)
      : seating_(seating), name_(fmt::format("rdzv-{:016x}", seating.shares()[0].nonce)) {
    require_one_run_a_host(seating);
    if (!wakeup_) throw Error(RDZV_IO, "cannot make a descriptor: " + errno_text(errno));
    // The ranks' libpmix may be of another release, which cannot read this one's shared memory, and
    // may lack MUNGE.
    setenv("PMIX_MCA_gds", "hash", 0);
    setenv("PMIX_MCA_psec", "native", 0);
    for (const std::string& name : variables_of_other_servers()) unsetenv(name.c_str());
    instance() = this;
    module_.client_connected = on_stage<Stage::kInitialized>;
    module_.client_finalized = on_stage<Stage::kFinalized>;
    module_.abort = on_abort;
    module_.fence_nb = on_fence;
    // Only if this is there does libpmix remove the files that a killed rank leaves in /dev/shm.
    module_.job_control = [](auto...) -> pmix_status_t { return PMIX_ERR_NOT_SUPPORTED; };
    PmixInfos settings;
    settings.add(PMIX_SERVER_TMPDIR, directory).add(PMIX_SYSTEM_TMPDIR, directory);
    settings.add(PMIX_HOSTNAME, seating.shares()[seating.own()].host);
    require_success(RDZV_LIBPMIX(PMIx_server_init)(&module_, settings.data(), settings.size()),
                    "start its server");
    job_ = describe_job(seating, name_, directory);
  }
  LibpmixServer(const LibpmixServer&) = delete;
  LibpmixServer& operator=(const LibpmixServer&) = delete;
  ~LibpmixServer() override { finalize_(); }

  // A fence waits for as many ranks as have been registered, so all are before the first starts.
  void register_ranks() {
    const uint32_t count = seating_.local_size();
    require_success(
        RDZV_LIBPMIX(PMIx_server_register_nspace)(process(0).nspace, static_cast<int>(count),
                                                  job_.data(), job_.size(), nullptr, nullptr),
        "register the job");
    for (uint32_t index = 0; index < count; index++) {
      const pmix_proc_t client = process(index);
      require_success(RDZV_LIBPMIX(PMIx_server_register_client)(&client, geteuid(), getegid(),
                                                                nullptr, nullptr, nullptr),
                      "register a rank");
    }
  }

  void prepare(Child& child, uint32_t index) override {
    const pmix_proc_t client = process(index);
    char** settings = nullptr;
    require_success(RDZV_LIBPMIX(PMIx_server_setup_fork)(&client, &settings), "prepare a rank");
    for (char** each = settings; each != nullptr && *each != nullptr; each++) {
      const std::string_view setting = *each;
      const size_t equals = setting.find('=');
      child.set.emplace_back(setting.substr(0, equals), setting.substr(equals + 1));
      std::free(*each);
    }
    std::free(static_cast<void*>(settings));
    tell_open_mpi(child, index);
  }

  Stage stage(Rank rank) override {
    const std::lock_guard lock(mutex_);
    return stages_[rank];
  }

  int fd() const override { return wakeup_.get(); }

  std::optional<Abort> take_abort() override {
    const std::lock_guard lock(mutex_);
    return std::exchange(abort_, std::nullopt);
  }

  std::optional<std::string> take_fence() override {
    eventfd_t count = 0;
    eventfd_read(wakeup_.get(), &count);
    const std::lock_guard lock(mutex_);
    if (fencing_ || fences_.empty()) return std::nullopt;
    fencing_ = std::move(fences_.front());
    fences_.pop_front();
    return std::move(fencing_->data);
  }

  void complete_fence(std::string data) override {
    if (!fencing_) return;
    auto* kept = new std::string(std::move(data));
    fencing_->done(
        PMIX_SUCCESS, kept->data(), kept->size(), fencing_->context,
        [](void* released) { delete static_cast<std::string*>(released); }, kept);
    fencing_.reset();
    eventfd_write(wakeup_.get(), 1);  // for a fence that came meanwhile
  }

 private:
  struct Fence {
    std::string data;
    pmix_modex_cbfunc_t done;
    void* context;
  };

  // A fence's callback has no argument that could say which server it is for.
  static LibpmixServer*& instance() {
    static LibpmixServer* only = nullptr;
    return only;
  }

  pmix_proc_t process(uint32_t index) const {
    pmix_proc_t made{.rank = seating_.rank(index)};
    name_.copy(made.nspace, PMIX_MAX_NSLEN);
    return made;
  }

  void tell_open_mpi(Child& child, uint32_t index) const {
    const uint64_t nonce = seating_.shares()[0].nonce;
    child.set.insert(
        child.set.end(),
        {// Open MPI 4 takes a launcher that it does not know for none.
         {"OMPI_MCA_schizo", "ompi"},
         {"OMPI_MCA_ess", "pmi"},
         // Omni-Path's key for the job.
         {"OMPI_MCA_orte_precondition_transports", fmt::format("{0:016x}-{0:016x}", nonce)},
         // For scripts, which choose a GPU by them.
         {"OMPI_COMM_WORLD_RANK", std::to_string(seating_.rank(index))},
         {"OMPI_COMM_WORLD_SIZE", std::to_string(seating_.size())},
         {"OMPI_COMM_WORLD_LOCAL_RANK", std::to_string(index)},
         {"OMPI_COMM_WORLD_LOCAL_SIZE", std::to_string(seating_.local_size())}});
    if (has_more_ranks_than_processors(seating_.local_size())) {
      child.set.emplace_back("OMPI_MCA_mpi_oversubscribe", "1");  // so that waiting ranks yield
    }
  }

  template <Stage reached>
  static pmix_status_t on_stage(const pmix_proc_t* client, void* /*object*/,
                                pmix_op_cbfunc_t /*done*/, void* /*context*/) {
    LibpmixServer& self = *instance();
    const std::lock_guard lock(self.mutex_);
    self.stages_[client->rank] = reached;
    return PMIX_OPERATION_SUCCEEDED;
  }

  static pmix_status_t on_abort(const pmix_proc_t* client, void* /*object*/, int code,
                                const char* /*message*/, pmix_proc_t* /*targets*/, size_t /*count*/,
                                pmix_op_cbfunc_t done, void* context) {
    LibpmixServer& self = *instance();
    {
      const std::lock_guard lock(self.mutex_);
      if (!self.abort_) self.abort_ = {client->rank, code};
    }
    eventfd_write(self.wakeup_.get(), 1);
    if (done != nullptr) done(PMIX_SUCCESS, context);
    return PMIX_SUCCESS;
  }

  static pmix_status_t on_fence(const pmix_proc_t* members, size_t count,
                                const pmix_info_t* /*settings*/, size_t /*settings_count*/,
                                char* data, size_t size, pmix_modex_cbfunc_t done, void* context) {
    LibpmixServer& self = *instance();
    // Hosts with no rank in it would never join the exchange.
    const bool of_all = count == self.seating_.size() || members[0].rank == PMIX_RANK_WILDCARD;
    if (!of_all && self.seating_.shares().size() > 1) return PMIX_ERR_NOT_SUPPORTED;
    const std::lock_guard lock(self.mutex_);
    self.fences_.push_back({{data, size}, done, context});
    eventfd_write(self.wakeup_.get(), 1);
    return PMIX_SUCCESS;
  }

  const Seating& seating_;
  const std::string name_;
  decltype(PMIx_server_finalize)* const finalize_ = RDZV_LIBPMIX(PMIx_server_finalize);
  const Fd wakeup_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  pmix_server_module_t module_{};
  PmixInfos job_;
  std::optional<Fence> fencing_;
  std::mutex mutex_;  // for the rest
  std::map<Rank, Stage> stages_;
  std::optional<Abort> abort_;
  std::deque<Fence> fences_;
};

}  // namespace

// Older releases lack it.
void require_pmix() { RDZV_LIBPMIX(PMIx_server_define_process_set); }

std::unique_ptr<PmixServer> start_pmix_server(const Seating& seating,
                                              const std::string& directory) {
  auto server = std::make_unique<LibpmixServer>(seating, directory);
  server->register_ranks();
  return server;
}

}  // namespace rdzv::cli

#else

namespace rdzv::cli {

void require_pmix() {
  throw Error(RDZV_UNSUPPORTED,
              "this rdma-rendezvous was built without --pmix. Install the headers of libpmix 4 or "
              "later, and build it with -DRDZV_PMIX=ON");
}

std::unique_ptr<PmixServer> start_pmix_server(const Seating& /*seating*/,
                                              const std::string& /*directory*/) {
  require_pmix();
  return nullptr;
}

}  // namespace rdzv::cli

#endif
