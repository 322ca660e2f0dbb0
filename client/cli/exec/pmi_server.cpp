#include "client/cli/exec/pmi_server.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <rdma_rendezvous/store.hpp>

#include "client/cli/exec/pmi_session.hpp"
#include "client/cli/output.hpp"
#include "client/launch/launcher.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

constexpr int64_t kAbortPatienceMs = 3000;

class PmiServer {
 public:
  PmiServer(Task& task, const rdma_rendezvous::Options& options)
      : task_(task),
        job_(std::make_unique<rdma_rendezvous::Job>(options)),
        rank_(job_->rank()),
        timeout_(job_->timeout()),
        session_(job_->name(), job_->size(), local_hostname()) {}
  PmiServer(const PmiServer&) = delete;
  PmiServer& operator=(const PmiServer&) = delete;
  ~PmiServer() { task_.stop(); }

  void start(Child command) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw Error(RDZV_IO, "cannot make a socket: " + errno_text(errno));
    }
    connection_.reset(ends[0]);
    const Fd theirs(ends[1]);
    command.inherited = theirs.get();
    command.set.insert(command.set.end(), {{"PMI_FD", std::to_string(theirs.get())},
                                           {"PMI_RANK", std::to_string(rank_)},
                                           {"PMI_SIZE", std::to_string(job_->size())},
                                           // Or MPICH refuses them beside an outer PMIx server's.
                                           {"MPIR_CVAR_PMI_VERSION", "1"}});
    if (!variable(::getenv, "PMI_RANK")) {
      command.set.emplace_back(kPmiVariable, fmt::format("{}/{}", rank_, job_->size()));
    }
    // An outer launcher's, which would lead the command to that launcher's server.
    command.unset.insert(command.unset.end(),
                         {"PMI_PORT", "PMI_ID", "PMI_SPAWNED", "I_MPI_PMI_LIBRARY"});
    task_.start(std::move(command));
  }

  int serve() {
    try {
      answer_until_the_end();
    } catch (const Error& error) {
      if (error.code == RDZV_PEER_FAILED && ends_well(false)) return 0;
      throw;
    } catch (const rdma_rendezvous::Error& error) {
      if (error.code() == RDZV_PEER_FAILED && ends_well(false)) return 0;
      throw;
    }
    if (aborted_ == 0) ends_well(true);
    if (aborted_) return *aborted_;
    if (task_.status() != 0) return task_.status();
    if (!session_.was_used()) {
      throw Error(
          RDZV_UNSUPPORTED,
          fmt::format("rank {} on {} ended without ever using PMI-1, so as an MPI program it "
                      "was a job of one. Open MPI and some builds of MPICH need \"rdma-rendezvous "
                      "run --pmix\", and a program without MPI needs no --pmi",
                      rank_, local_hostname()));
    }
    if (!session_.is_active()) return 0;
    throw Error(RDZV_PEER_FAILED,
                fmt::format("rank {} on {} ended without calling MPI_Finalize or PMI_Finalize",
                            rank_, local_hostname()),
                std::vector<Rank>{rank_});
  }

 private:
  void answer_until_the_end() {
    while (task_.is_running() && !aborted_) {
      std::vector<pollfd> watched{{connection_.get(), POLLIN},
                                  {exchanging_ ? job_->fd() : -1, POLLIN},
                                  {loss_watch_, POLLIN}};
      task_.wait(watched);
      if (watched[0].revents != 0) receive();
      if (exchanging_ && task_.is_running()) finish_exchange();
      answer_requests();
      if (watched[2].revents != 0) losses_ = job_->wait_for_loss(0ms);
      // An exchange fails by itself. If it is `finalize`, a rank that has gone is no loss.
      if (!exchanging_ && session_.is_active() && !aborted_ && task_.is_running()) check_losses();
    }
  }

  // An abort with status 0 is a success for all, but the others only see a rank leave. So it is
  // noted in the job's store, which lasts because each stays until all have looked.
  bool ends_well(bool aborts) try {
    using rdma_rendezvous::detail::call;
    task_.stop();
    const int64_t size = job_->size();
    job_->set_timeout(std::chrono::milliseconds(kAbortPatienceMs));
    rdzv_store* opened = nullptr;
    call(rdzv_job_open_store, job_->get(), &opened);
    const std::unique_ptr<rdzv_store, void (*)(rdzv_store*)> store(opened, rdzv_store_free);
    const auto add = [&](const char* key, int64_t amount) {
      int64_t sum = 0;
      call(rdzv_store_add, opened, key, amount, &sum);
      return sum;
    };
    if (add("aborts", aborts ? 1 : 0) == 0) return false;
    job_.reset();
    if (add("stopped", 1) == size) add("all", 1);
    rdzv_entries* all = nullptr;
    rdzv_store_get(opened, "all", &all, nullptr);
    rdzv_entries_free(all);
    return true;
  } catch (const rdma_rendezvous::Error&) {
    return false;
  }

  void receive() {
    std::array<char, PmiSession::kLongestLine> buffer{};
    const ssize_t count = recv(connection_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count <= 0) return connection_.reset();
    input_.append(buffer.data(), count);
    if (input_.size() > PmiSession::kLongestLine) {
      throw Error(RDZV_TOO_LARGE, fmt::format("the command sent over {} bytes on PMI_FD at once, "
                                              "which is no request of PMI-1",
                                              PmiSession::kLongestLine));
    }
  }

  void answer_requests() {
    for (size_t end = 0; !exchanging_ && (end = input_.find('\n')) != std::string::npos;) {
      const PmiSession::Action action = session_.handle(std::string_view(input_).substr(0, end));
      input_.erase(0, end + 1);
      if (const auto* reply = std::get_if<PmiSession::Reply>(&action)) {
        send_reply(*reply);
      } else if (const auto* exchange = std::get_if<PmiSession::Exchange>(&action)) {
        start_exchange(*exchange);
      } else {
        aborted_ = std::get<PmiSession::Abort>(action).status;
        return say(fmt::format("rank {} on {} aborted the job", rank_, local_hostname()));
      }
    }
  }

  void start_exchange(const PmiSession::Exchange& exchange) {
    job_->set_timeout(session_.is_active() ? kUnlimited : timeout_);
    job_->step(exchange.step)->start_exchange(exchange.payload);
    job_->set_timeout(timeout_);  // for how long the watch bears the daemon's absence
    exchanging_ = true;
  }

  void finish_exchange() {
    const std::optional<rdma_rendezvous::Result> result = job_->finish();
    if (!result) return;
    exchanging_ = false;
    send_reply(session_.complete(result->as_vector<std::string>()));
    if (loss_watch_ < 0) loss_watch_ = job_->loss_fd();
  }

  void check_losses() const {
    if (losses_.empty()) return;
    std::vector<Rank> ranks;
    ranks.reserve(losses_.size());
    for (const rdzv_loss& loss : losses_) ranks.push_back(loss.rank);
    const char* fate = losses_[0].cause == RDZV_HOST_LOST ? "was lost with its host" : "ended";
    throw Error(
        RDZV_PEER_FAILED,
        fmt::format("rank {} ({}) {} before MPI_Finalize, so rank {} on {} was stopped", ranks[0],
                    printable(rdzv_job_host(job_->get(), ranks[0])), fate, rank_, local_hostname()),
        ranks);
  }

  // A client reads each reply before its next request, so there is always room for one.
  void send_reply(const PmiSession::Reply& reply) {
    const std::string line = reply.line + '\n';
    const ssize_t sent =
        send(connection_.get(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent != std::ssize(line)) connection_.reset();
  }

  Task& task_;
  std::unique_ptr<rdma_rendezvous::Job> job_;
  const Rank rank_;
  const std::chrono::milliseconds timeout_;
  PmiSession session_;
  Fd connection_;
  std::string input_;
  bool exchanging_ = false;
  int loss_watch_ = -1;
  std::vector<rdzv_loss> losses_;
  std::optional<int> aborted_;
};

}  // namespace

int run_with_pmi(Task& task, Child command, const rdma_rendezvous::Options& options) {
  PmiServer server(task, options);
  server.start(std::move(command));
  return server.serve();
}

}  // namespace rdzv::cli
