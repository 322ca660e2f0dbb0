#include "client/verbs/conference.hpp"

#include "client/verbs/failures.hpp"
#include "client/verbs/rounds.hpp"
#include "common/address.hpp"

namespace rdzv::verbs {
namespace {

constexpr std::string_view kVersion = "1";

}  // namespace

std::string Conference::message(fields::Members members) const {
  members.emplace(members.begin(), topic_.marker, kVersion);
  return json::object(members);
}

std::string Conference::failure_message(const std::string& reason) const {
  return message({{"host", json::string(local_hostname())}, {"failure", json::string(reason)}});
}

// The value points into `text`.
json::Value Conference::parse(const std::string& text, Rank source) const {
  try {
    json::Value value = json::parse(text, {.keep_depth = 4});
    const json::Value* marker = value.find(topic_.marker);
    if (marker != nullptr && marker->raw == kVersion) return value;
  } catch (const ParseError&) {  // NOLINT(bugprone-empty-catch)
    // Bytes from a plain exchange: the same mistake as JSON without the marker.
  }
  throw Error(RDZV_MISMATCH,
              fmt::format("rank {} made another exchange where this rank called {}. Every rank "
                          "must call it, in the same order and with a compatible release",
                          source, topic_.marker),
              {source});
}

// If an exchange fails too, this rank's own failure is still the more useful one.
template <class Exchange>
auto Conference::guarded(Exchange exchange) {
  try {
    return exchange();
  } catch (const rdma_rendezvous::Error& error) {
    if (!failure_) throw;
    throw Error(failure_->code,
                fmt::format("{}; and the other ranks could not be told: {}", failure_->message,
                            error.what()),
                {rdzv_job_rank(job_)});
  }
}

void Conference::attempt(const std::function<void()>& step) {
  if (failure_) return;
  try {
    step();
  } catch (const Error& error) {
    failure_ = error;
  } catch (const std::exception& error) {
    failure_ = Error(RDZV_INTERNAL, error.what());
  }
}

void Conference::confer(fields::Members members,
                        const std::function<void(Rank, const json::Value&)>& visit) {
  const std::string mine =
      failure_ ? failure_message(failure_->message) : message(std::move(members));
  const std::vector<std::string> texts = guarded([&] { return tell_all(job_, mine); });
  std::map<Rank, Failure> failures;
  std::vector<Rank> failed;
  for (Rank rank = 0; rank < texts.size(); rank++) {
    const json::Value value = parse(texts[rank], rank);
    if (const json::Value* reason = value.find("failure")) {
      failures[rank] = {fields::text(value, "host"), reason->string};
      failed.push_back(rank);
    } else if (visit) {
      visit(rank, value);
    }
  }
  if (failed.empty()) return;
  std::string text = fmt::format("cannot {}: {}", topic_.task, summarise(failures));
  // The summary has room for only a few reasons, and this rank's must be among them.
  if (failure_ && text.find(printable(failure_->message)) == std::string::npos) {
    text += "; " + summarise({*failures.find(rdzv_job_rank(job_))});
  }
  throw Error(failure_ ? failure_->code : RDZV_PEER_FAILED, text, failed);
}

void Conference::withdraw(const std::string& reason) { tell_all(job_, failure_message(reason)); }

std::map<Rank, std::string> Conference::tell_each(
    const std::map<Rank, std::string>& by_destination) {
  return guarded([&] { return verbs::tell_each(job_, by_destination); });
}

}  // namespace rdzv::verbs
