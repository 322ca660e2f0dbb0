#include "daemon/core/local/call.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace rdzv {
namespace {
// The call, its request, and its entries in the job's and the root's tables.
constexpr size_t kCallBytes = 1024;
bool is_color_and_key(std::string_view payload) {
  constexpr std::string_view kWord = "split ";
  return payload.size() < 64 && payload.starts_with(kWord) &&
         std::ranges::count(payload, ' ') == 2 &&
         payload.find_first_not_of("-0123456789 ", kWord.size()) == std::string_view::npos;
}

}  // namespace

Call::Call(Scheduler& scheduler, Io& io, Ledger& ledger, SharedRequest request, Member member,
           local::PackedCall message)
    : scheduler_(scheduler),
      io_(io),
      request_(std::move(request)),
      member_(member),
      message_(std::move(message)),
      began_(scheduler.now() - from_ms(message_.elapsed_ms)),
      deadline_(began_ + timeout()),
      charge_(ledger, uid(), kCallBytes + 2 * message_.step.size()),
      alarm_(scheduler, uid(), [this] {
        const std::function<void()> ring = ring_;  // which may destroy this
        ring();
      }) {}

void Call::accept(uint64_t payload_bytes) {
  payload_bytes_ = payload_bytes;
  if (operation() != Operation::kExchange || message_.is_value) return;
  Part part;
  wire::Reader(parts().elements)(part);
  if (is_color_and_key(part.data.view())) message_.operation = Operation::kSplit;
}

mesh::Arrival Call::arrival() const {
  mesh::Arrival arrival{member_.rank, operation(), payload_bytes_, step()};
  arrival.intake = message_.intake;
  if (message_.evict_after_ms != 0) {
    const Time due = began_ + from_ms(message_.evict_after_ms);
    arrival.evicts_in_ms = std::max<int64_t>(to_ms(due - scheduler_.now()), 1);
  }
  return arrival;
}

mesh::Arrival Call::arrival_with_payload(uint32_t size) const {
  mesh::Arrival with = arrival();
  if (!mesh::rides(with, size)) return with;
  wire::Reader(parts().elements)(with.part.emplace());
  return with;
}

std::string Call::timed_out() const { return "timed out after " + format_duration(timeout()); }

void Call::at_deadline(std::function<void()> ring) {
  ring_ = std::move(ring);
  alarm_.start_at(deadline_);
}

void Call::move_deadline(Duration from_now) {
  deadline_ = scheduler_.now() + from_now;
  alarm_.start_at(deadline_);
}

bool Call::grant_grace(Duration from_now) {
  if (std::exchange(had_grace_, true)) return false;
  move_deadline(from_now);
  return true;
}

void Call::decide() {
  alarm_.stop();
  message_.parts = {};
}

void Call::show_progress(const std::string& text) {
  const size_t hash = std::hash<std::string>()(text);
  if (!wants_progress() || std::exchange(progress_shown_, hash) == hash) return;
  request_->reply(local::Notice{true, text});
}

SharedRequest Call::succeed() {
  io_.count_success(operation(), scheduler_.now() - began_);
  return request_;
}

void Call::fail(const Error& error) {
  io_.count_failure(error.code);
  io_.log(
      LogLevel::kInfo, code_name(error.code),
      fmt::format("rank {} (uid {}, pid {}): {}", member_.rank, uid(), member_.pid, error.message));
  alarm_.spend(error.message.size() + error.ranks.ranges().size() * kEffortPerItem);
  request_->fail(error);
}

void Call::decline(const Error& error) {
  io_.count_failure(error.code);
  request_->decline(error);
}

}  // namespace rdzv
