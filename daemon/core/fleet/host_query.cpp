#include "daemon/core/fleet/host_query.hpp"

#include <fmt/core.h>

#include <utility>

namespace rdzv {
namespace {
constexpr size_t kHostsAtOnce = 64;
// With its handshake, which the shell holds.
constexpr size_t kBytesPerHostAsked = 16 << 10;
constexpr Effort kEffortPerHostAsked = 300'000;
}  // namespace

HostQuery::HostQuery(const Surroundings& net, Ledger& ledger, Peers& peers,
                     local::AskHosts question, SharedRequest request, uint32_t pid,
                     std::function<void()> done)
    : net_(net),
      ledger_(ledger),
      peers_(peers),
      question_(std::move(question)),
      request_(std::move(request)),
      pid_(pid),
      done_(std::move(done)),
      charge_(ledger, request_->uid(), 2 * sizeof(*this) + question_.request.size()),
      next_(net.scheduler, request_->uid(), [this] { advance(); }) {
  for (const HostPort& host : question_.hosts) charge_.add(2 * sizeof host + host.host.size());
  next_.start(0s);
}

HostQuery::Attempt::Attempt(HostQuery& query, uint32_t host, uint64_t serial)
    : index(host),
      socket(query.ledger_, query.request_->uid(), Ledger::Resource::kSocket),
      charge(query.ledger_, query.request_->uid(), kBytesPerHostAsked),
      patience(query.net_.scheduler, query.request_->uid(),
               [&query, serial] { query.give_up(serial); }) {
  locator = std::make_unique<Locator>(
      query.net_, query.request_->uid(), query.question_.hosts[host],
      Locator::Callbacks{
          [&query, serial](std::unique_ptr<Link> link) { query.on_found(serial, std::move(link)); },
          [&query, serial] { query.on_found(serial, nullptr); },
          [&query, serial] { query.give_up(serial); }});
  patience.start(from_ms(query.question_.timeout_ms));
}

void HostQuery::advance() {
  const size_t count = question_.hosts.size();
  while (begun_ < count && attempts_.size() < kHostsAtOnce &&
         ledger_.has_socket_for(request_->uid())) {
    if (next_.tired()) return next_.start(0s);
    next_.spend(kEffortPerHostAsked);
    const uint64_t serial = net_.scheduler.next_serial();
    attempts_[serial] = std::make_unique<Attempt>(*this, begun_++, serial);
  }
  if (!attempts_.empty()) return;
  if (begun_ == count) return std::exchange(done_, nullptr)();
  next_.start(50ms);  // until the user's other sockets make room
}

// With no link, the host is this daemon.
void HostQuery::on_found(uint64_t serial, std::unique_ptr<Link> link) {
  Attempt& attempt = *attempts_.at(serial);
  net_.scheduler.retire(std::move(attempt.locator));
  attempt.asked = link ? link->peer().daemon.id : net_.self.id;
  if (link) peers_.adopt(std::move(link));
  const Uid uid = request_->uid();
  peers_.send(attempt.asked, uid, mesh::Query{serial, uid, pid_, question_.request});
}

bool HostQuery::take(mesh::DaemonId from, const mesh::QueryReply& message) {
  const auto found = attempts_.find(message.serial);
  if (found == attempts_.end() || found->second->asked != from) return false;
  finish(message.serial, message.reply);
  return true;
}

void HostQuery::give_up(uint64_t serial) {
  const Attempt& attempt = *attempts_.at(serial);
  if (attempt.locator) {
    const Error error{RDZV_NO_DAEMON, attempt.locator->problem()};
    return fail(serial, attempt.locator->hopeless().value_or(error));
  }
  fail(serial, {RDZV_TIMEOUT, fmt::format("the daemon on {} was reached, but did not answer in {}",
                                          question_.hosts[attempt.index].text(),
                                          format_duration(from_ms(question_.timeout_ms)))});
}

void HostQuery::fail(uint64_t serial, const Error& error) {
  finish(serial, encode_message(local::Failure{error, true}).to_bytes());
}

void HostQuery::finish(uint64_t serial, Bytes reply) {
  std::unique_ptr<Attempt> attempt = std::move(attempts_.extract(serial).mapped());
  request_->reply(local::HostReply{attempt->index, std::move(reply)});
  net_.scheduler.retire(std::move(attempt));
  next_.start_within(0s);
}

}  // namespace rdzv
