#include "client/cli/run/runs.hpp"

#include <fmt/core.h>

#include <tuple>

#include "client/cli/exec/encoded.hpp"
#include "client/cli/output.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

enum Descriptor : uint8_t { kKeeper, kLosses, kFence, kVerdicts };

}  // namespace

Runs::Runs(const Across& across, Waiter& waiter)
    : across_(across), waiter_(waiter), options_(across.options), daemon_(waiter) {}

Seating Runs::meet(Share own, bool for_torch, bool keep_going) {
  daemon_.open(across_.launch, options_);
  erase_progress();
  if (!across_.launch.has_other_tasks()) return {std::move(own), for_torch};
  // Ranks may take hours to reach a fence or their end, which is no news.
  options_.on_notice = nullptr;
  options_.job += "+fence";
  Seating seating(std::move(own), for_torch, together_.emplace(options_), waiter_);
  try {
    require_same_options(seating);
  } catch (const Error&) {
    part();  // so that all have learnt it before the root goes
    throw;
  }
  for (const Share& share : seating.shares()) {
    const Rank first = seating.first(titles_.size());
    const Rank last = first + share.ranks - 1;
    titles_.push_back(fmt::format(
        "the run on {}, with {},", printable(share.host),
        first == last ? fmt::format("rank {}", first) : fmt::format("ranks {}-{}", first, last)));
  }
  keep_going_ = keep_going;
  if (!keep_going) losses_ = together_->loss_fd();
  return seating;
}

void Runs::require_same_options(const Seating& seating) const {
  const auto show = [](const Share& share) {
    return share.options.empty() ? "none" : printable(share.options);
  };
  const Share& first = seating.shares()[0];
  for (const Share& other : seating.shares()) {
    if (other.options == first.options) continue;
    throw Error(
        RDZV_MISMATCH,
        fmt::format("every run needs the same of --torch, --pmi, --pmix and --keep-going, "
                    "but the one on {} has {}, and the one on {} has {}",
                    printable(first.host), show(first), printable(other.host), show(other)));
  }
}

std::vector<pollfd> Runs::descriptors() {
  if (over_) return {};
  return {{daemon_.keeper_socket(), POLLRDHUP},
          {losses_, POLLIN},
          {fencing_ && together_ ? together_->fd() : -1, POLLIN},
          {concluded_ ? daemon_.tasks()->fd() : -1, POLLIN}};
}

void Runs::advance(const std::vector<pollfd>& polled) {
  if (over_) return;
  if (polled[kKeeper].revents != 0) {
    stop_for({static_cast<uint8_t>(exit_status(RDZV_NO_DAEMON)),
              fmt::format("the private daemon on {} has ended", local_hostname())});
    over_ = true;
  } else if (concluded_) {
    if (polled[kVerdicts].revents != 0) collect_verdicts();
  } else if (polled[kLosses].revents != 0 || polled[kFence].revents != 0) {
    follow_the_others(polled[kLosses].revents != 0);
  }
}

void Runs::follow_the_others(bool may_have_lost) {
  if (!together_) return;
  try {
    const auto lost = may_have_lost ? together_->wait_for_loss(0ms) : std::vector<rdzv_loss>();
    if (!lost.empty()) stop_for(loss_of(lost[0].rank));
    const auto result = fencing_ && !must_stop_ ? together_->finish() : std::nullopt;
    if (result) {
      fencing_ = false;
      fenced_.emplace();
      for (const std::string& part : result->as_vector<std::string>()) *fenced_ += part;
    }
  } catch (const rdma_rendezvous::Error& error) {
    stop_for(failure_from(error));
  }
}

void Runs::stop_for(const Failure& failure) {
  consider(failure);
  must_stop_ = true;
  losses_ = -1;
  fencing_ = false;
}

void Runs::start_fence(const std::string& data) {
  if (must_stop_ || concluded_) return;
  if (!together_) {
    fenced_ = data;
    return;
  }
  try {
    together_->set_timeout(kUnlimited);
    together_->start_exchange(data);
    fencing_ = true;
  } catch (const rdma_rendezvous::Error& error) {
    stop_for(failure_from(error));
  }
}

void Runs::conclude(const std::optional<Failure>& own) {
  if (own) consider(*own);
  rdma_rendezvous::Job* tasks = daemon_.tasks();
  over_ = over_ || tasks == nullptr || !together_;
  if (over_) return;
  const bool stops_all = verdict_ && !keep_going_;
  try {
    // A fence that the others begin after this is a mismatch, and does not wait for ever.
    if (!verdict_ && !fencing_) {
      together_->set_timeout(kUnlimited);
      together_->start_barrier();
    }
    tasks->set_timeout(stops_all ? tasks->timeout() : kUnlimited);
    tasks->start_exchange(encoded(verdict_));
    concluded_ = true;
  } catch (const rdma_rendezvous::Error& error) {
    consider(failure_from(error));
    over_ = true;
  }
  if (stops_all) together_.reset();
  losses_ = -1;
  fencing_ = false;
}

void Runs::collect_verdicts() {
  try {
    const std::optional<rdma_rendezvous::Result> result = daemon_.tasks()->finish();
    if (!result) return;
    verdict_.reset();
    for (const auto& failure : decoded_parts<std::optional<Failure>>(*result)) {
      if (failure) consider(*failure);
    }
  } catch (const rdma_rendezvous::Error& error) {
    // A rank that failed here may only have noticed the same loss.
    if (error.code() == RDZV_PEER_FAILED) verdict_.reset();
    consider(failure_from(error));
  }
  over_ = true;
}

void Runs::consider(const Failure& failure) {
  const auto order = [](const Failure& each) { return std::tie(each.is_an_echo, each.time); };
  if (!verdict_ || order(failure) < order(*verdict_)) verdict_ = failure;
}

// It gives way to whatever that run still has to say.
Failure Runs::loss_of(size_t run) const {
  return {static_cast<uint8_t>(exit_status(RDZV_PEER_FAILED)),
          titles_.at(run) + " was killed, or its host is out of reach", true, UINT64_MAX};
}

Failure Runs::failure_from(const rdma_rendezvous::Error& error) const {
  if (error.code() == RDZV_PEER_FAILED && !error.ranks().empty()) return loss_of(error.ranks()[0]);
  const std::string early =
      fmt::format("the ranks on {} wait for others that have ended", local_hostname());
  return {static_cast<uint8_t>(error.exit_status()),
          error.code() == RDZV_MISMATCH ? early : error.what(), true, UINT64_MAX - 1};
}

}  // namespace rdzv::cli
