#include "client/cli/exec/pmi_server.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "client/cli/exec/pmi_session.hpp"
#include "client/cli/output.hpp"
#include "client/launch/launcher.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

class PmiServer {
 public:
  PmiServer(Task& task, const rdma_rendezvous::Options& options)
      : task_(task),
        job_(options),
        timeout_(job_.timeout()),
        session_(job_.name(), job_.size(), local_hostname()) {}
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
                                           {"PMI_RANK", std::to_string(job_.rank())},
                                           {"PMI_SIZE", std::to_string(job_.size())}});
    if (!variable(::getenv, "PMI_RANK")) {
      command.set.emplace_back(kPmiVariable, fmt::format("{}/{}", job_.rank(), job_.size()));
    }
    // An outer launcher's, which would lead the command to that launcher's server.
    command.unset.insert(command.unset.end(), {"PMI_PORT", "PMI_ID", "PMI_SPAWNED"});
    task_.start(std::move(command));
  }

  int serve() {
    while (task_.is_running() && !aborted_) {
      std::vector<pollfd> watched{{connection_.get(), POLLIN},
                                  {exchanging_ ? job_.fd() : -1, POLLIN},
                                  {loss_watch_, POLLIN}};
      task_.wait(watched);
      if (watched[0].revents != 0) receive();
      if (exchanging_ && task_.is_running()) finish_exchange();
      answer_requests();
      if (watched[2].revents != 0) losses_ = job_.wait_for_loss(0ms);
      // An exchange fails by itself. If it is `finalize`, a rank that has gone is no loss.
      if (!exchanging_ && session_.is_active() && !aborted_ && task_.is_running()) check_losses();
    }
    if (aborted_) return *aborted_;
    if (task_.status() != 0 || !session_.is_active()) return task_.status();
    throw Error(RDZV_PEER_FAILED,
                fmt::format("rank {} on {} ended without calling MPI_Finalize or PMI_Finalize",
                            job_.rank(), local_hostname()),
                std::vector<Rank>{job_.rank()});
  }

 private:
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
        return say(fmt::format("rank {} on {} aborted the job", job_.rank(), local_hostname()));
      }
    }
  }

  void start_exchange(const PmiSession::Exchange& exchange) {
    const auto unlimited = std::chrono::ceil<std::chrono::milliseconds>(kLongestDuration);
    job_.set_timeout(session_.is_active() ? unlimited : timeout_);
    job_.step(exchange.step)->start_exchange(exchange.payload);
    job_.set_timeout(timeout_);  // for how long the watch bears the daemon's absence
    exchanging_ = true;
  }

  void finish_exchange() {
    const std::optional<rdma_rendezvous::Result> result = job_.finish();
    if (!result) return;
    exchanging_ = false;
    send_reply(session_.complete(result->as_vector<std::string>()));
    if (loss_watch_ < 0) watch_for_losses();
  }

  // With a daemon of release 1.0 there is no watch, and only the next exchange finds a loss.
  void watch_for_losses() {
    try {
      loss_watch_ = job_.loss_fd();
    } catch (const rdma_rendezvous::Error& error) {
      if (error.code() != RDZV_UNSUPPORTED) throw;
    }
  }

  void check_losses() const {
    if (losses_.empty()) return;
    std::vector<Rank> ranks;
    ranks.reserve(losses_.size());
    for (const rdzv_loss& loss : losses_) ranks.push_back(loss.rank);
    const char* fate = losses_[0].cause == RDZV_HOST_LOST ? "was lost with its host" : "ended";
    throw Error(RDZV_PEER_FAILED,
                fmt::format("rank {} ({}) {} before MPI_Finalize, so rank {} on {} was stopped",
                            ranks[0], printable(rdzv_job_host(job_.get(), ranks[0])), fate,
                            job_.rank(), local_hostname()),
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
  rdma_rendezvous::Job job_;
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
