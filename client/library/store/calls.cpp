#include "client/library/store/calls.hpp"

#include <fmt/ranges.h>

#include "client/library/store/same_json.hpp"
#include "common/text.hpp"

namespace rdzv::store {
namespace {

// After a deadline, for the daemons to say what was lacking.
constexpr Duration kGrace = 450ms;
constexpr size_t kMostNamed = 16;

Error perhaps_applied(Error error) {
  error.message += error.message.ends_with('?') ? " " : ". ";
  error.message += "The write may have been applied";
  return error;
}

// Whether a comparison failed only because the key's writer spells its JSON in another way.
bool is_respelled(const Write& write, const Entry& held) {
  const Value& expected = write.expected;
  return held.revision != 0 && held.value.kind == Kind::kJson && expected.kind == Kind::kJson &&
         held.value.data != expected.data &&
         is_same_json(held.value.data.view(), expected.data.view());
}

}  // namespace

Call::Call(std::shared_ptr<Client> client, Duration timeout)
    : Activity(std::move(client)), timeout_(timeout) {
  set_deadline(monotonic_now() + timeout);
}

std::optional<Entries> Call::wait(Client::Lock& lock, Time until) {
  if (!client()->wait(lock, until, [&] { return ended(); })) return std::nullopt;
  acknowledge();
  client()->on_told(loss_);
  if (error()) throw Error(*error());
  if (!result_) throw Error(RDZV_INVALID_ARGUMENT, "the call's result has been taken already");
  return std::exchange(result_, std::nullopt);
}

Entries Call::run(Client::Lock& lock) {
  start();
  while (true) {
    if (auto result = wait(lock, monotonic_now() + kLongestDuration)) return std::move(*result);
  }
}

void Call::finish(std::vector<Entry> result, bool wrote) {
  result_ = {std::move(result), wrote};
  end(std::nullopt);
}

bool Call::fail_on_loss(bool was_sent) {
  loss_ = client()->loss();
  if (loss_) end(was_sent ? perhaps_applied(*loss_) : *loss_);
  return ended();
}

bool Call::fail_on_error(RequestId id, const Reply& reply) {
  if (const auto* failed = std::get_if<Failed>(&reply)) {
    forget(id);
    end(failed->error);
  }
  return ended();
}

void Reading::resume() {
  if (!requests().empty() || fail_on_loss()) return;
  const std::vector<std::string>& keys = read_.keys;
  if (keys.empty()) return finish({});
  has_changed_ = found_.empty();
  found_.resize(keys.size());
  for (size_t first = 0; first < keys.size(); first += kMostKeys) {
    const size_t last = std::min(first + kMostKeys, keys.size());
    parts_[send(Read{{keys.data() + first, keys.data() + last}, read_.wait, read_.with_values})] =
        first;
  }
}

void Reading::on_reply(RequestId id, Reply& reply) {
  if (fail_on_error(id, reply)) return;
  forget(id);
  const auto part = parts_.extract(id);
  if (const auto* departed = std::get_if<Departed>(&reply)) {
    departed_ = departed->ranks;
  } else if (const auto* cancelled = std::get_if<Cancelled>(&reply)) {
    missing_.insert(missing_.end(), cancelled->missing.begin(), cancelled->missing.end());
    problem_ = cancelled->problem;
  } else {
    auto* found = std::get_if<Entries>(&reply);
    if (found == nullptr || !part ||
        found->entries.size() != std::min(kMostKeys, found_.size() - part.mapped())) {
      throw ParseError("the answer does not fit the read");
    }
    Entry* const known = found_.data() + part.mapped();
    for (size_t i = 0; i < found->entries.size(); i++) {
      has_changed_ |= known[i].revision != found->entries[i].revision;
      known[i] = std::move(found->entries[i]);
    }
  }
  if (!parts_.empty()) return;
  if (missing_.empty()) return conclude();
  if (requests().empty() || !problem_.empty()) end(timed_out());
}

void Reading::conclude() {
  const bool only_waits = read_.wait && !read_.with_values;
  if (found_.size() <= kMostKeys || only_waits || !has_changed_) return finish(std::move(found_));
  has_restarted_ = true;
  if (!overdue_) return resume();
  end(timed_out());
}

void Reading::on_interrupted(const Error& /*why*/) {
  parts_.clear();
  found_.clear();
  has_restarted_ = false;
  if (overdue_) end(timed_out());
}

void Reading::on_deadline() {
  if (parts_.empty() || std::exchange(overdue_, true)) return end(timed_out());
  set_deadline(monotonic_now() + kGrace);
  for (const auto& part : parts_) tell(Cancel{part.first});
  if (client()->of_job()) send(GetDeparted{});
}

Error Reading::timed_out() const {
  if (has_restarted_ && missing_.empty() && problem_.empty()) {
    return {
        RDZV_TIMEOUT,
        fmt::format("{} timed out after {}: the {} keys kept changing while they were read. Read "
                    "at most {} at once, or list them by their prefix",
                    client()->title(), format_duration(timeout_), found_.size(), kMostKeys)};
  }
  if (missing_.empty() || !read_.wait) return client()->unanswered(timeout_, problem_);
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(missing_.size(), kMostNamed); i++) {
    names.push_back(quote(missing_[i]));
  }
  std::string text = fmt::format("{} timed out after {} waiting for {} {}", client()->title(),
                                 format_duration(timeout_), names.size() == 1 ? "key" : "keys",
                                 fmt::join(names, ", "));
  if (missing_.size() > kMostNamed)
    text += fmt::format(" and {} more", missing_.size() - kMostNamed);
  text += client()->root_note();
  if (!problem_.empty()) {
    text += (text.ends_with('?') ? " " : ". ") + ("Its root is out of reach: " + problem_);
  }
  if (!departed_.empty()) {
    text +=
        fmt::format(". Lost: {}, which died, left the job, or lost contact and has yet to return",
                    departed_.text());
  }
  return {RDZV_TIMEOUT, text, departed_};
}

// A connection that is known to be lost must not swallow the write.
Writing::Writing(std::shared_ptr<Client> client, Duration timeout, Request request)
    : Call(std::move(client), timeout), request_(std::move(request)) {
  if (auto error = check_request(request_, kLargestValues, "")) throw Error(*error);
  this->client()->catch_up();
}

void Writing::resume() {
  if (!requests().empty()) return;
  if (auto* write = std::get_if<Write>(&request_)) {
    if ((write->backlog == 0 || sent_) && fail_on_loss(sent_)) return;
    if (write->edit == Edit::kDelete) client()->owned().forget(write->items[0].key);
    write->serial = id();
    write->settled = client()->unsettle(id());
  }
  if (sent_ && needs_root() && (sent_as_ == 0 || sent_as_ != client()->owner())) {
    return end(
        perhaps_applied({RDZV_STORE_LOST, client()->title() + " lost contact with its root"}));
  }
  sent_ = true;
  sent_as_ = client()->owner();
  send(request_);
}

void Writing::on_reply(RequestId id, Reply& reply) {
  if (fail_on_error(id, reply)) return;
  forget(id);
  if (const auto* cancelled = std::get_if<Cancelled>(&reply)) {
    return end(perhaps_applied(client()->unanswered(timeout_, cancelled->problem)));
  }
  auto* written = std::get_if<Entries>(&reply);
  auto* write = std::get_if<Write>(&request_);
  if (written == nullptr ||
      written->entries.size() != (write != nullptr ? write->items.size() : 0)) {
    throw ParseError("the answer does not fit the write");
  }
  if (write != nullptr && compares(write->edit) && !written->wrote &&
      is_respelled(*write, written->entries[0])) {
    write->expected = written->entries[0].value;
    sent_ = false;
    return overdue_ ? end(client()->unanswered(timeout_)) : resume();
  }
  for (Entry& entry : written->entries) {
    client()->owned().note(entry, write->backlog);
    if (write->edit == Edit::kCompareSet && entry.revision == 0) entry.value = write->expected;
  }
  finish(std::move(written->entries), written->wrote);
}

void Writing::on_interrupted(const Error& why) {
  if (overdue_) end(perhaps_applied(why));
}

void Writing::on_deadline() {
  if (!sent_) return end(client()->unanswered(timeout_));
  if (requests().empty() || std::exchange(overdue_, true))
    return end(perhaps_applied(client()->unanswered(timeout_)));
  set_deadline(monotonic_now() + kGrace);
  tell(Cancel{*requests().begin()});
}

void Listing::resume() {
  if (!requests().empty() || fail_on_loss()) return;
  found_.clear();
  send(watch_);
}

void Listing::on_reply(RequestId id, Reply& reply) {
  auto* batch = std::get_if<Entries>(&reply);
  if (fail_on_error(id, reply) || batch == nullptr) return;
  for (Entry& entry : batch->entries) {
    switch (entry.change) {
      case Change::kPut: found_[entry.key] = entry; break;
      case Change::kDeleted: found_.erase(entry.key); break;
      case Change::kReset: found_.clear(); break;
      case Change::kSynced:
        std::vector<Entry> all;
        all.reserve(found_.size());
        for (auto& each : found_) all.push_back(std::move(each.second));
        forget(id);
        return finish(std::move(all));
    }
  }
  tell(More{id});
}

}  // namespace rdzv::store
