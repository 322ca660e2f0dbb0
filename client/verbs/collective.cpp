#include "client/verbs/collective.hpp"

#include "client/verbs/endpoint.hpp"
#include "client/verbs/failures.hpp"
#include "client/verbs/rounds.hpp"
#include "common/address.hpp"

namespace rdzv::verbs {
namespace {

constexpr const char* kVersion = "2";

// The same for every topic, so that decline can take the place of any call.
std::string failure_message(const std::string& reason) {
  return json::object({{kMarker, kVersion},
                       {"host", json::string(local_hostname())},
                       {"failure", json::string(reason)}});
}

const json::Value* failure_in(const json::Value& message) {
  return message.find(kMarker) == nullptr ? nullptr : message.find("failure");
}

}  // namespace

Collective::Collective(rdzv_job* job, Topic topic)
    : job_(job), rank_(rdzv_job_rank(job)), size_(rdzv_job_size(job)), topic_(topic) {}

std::string Collective::marked(fields::Members members) const {
  members.emplace(members.begin(), topic_.marker, kVersion);
  return json::object(members);
}

// The value points into `text`.
json::Value Collective::parse(const std::string& text, Rank source) const {
  try {
    json::Value value = json::parse(text, {.keep_depth = 4});
    const json::Value* marker = value.find(topic_.marker);
    if (met_ || failure_in(value) != nullptr) return value;
    if (marker != nullptr && marker->raw == kVersion) return value;
    if (marker != nullptr) {
      throw Error(RDZV_MISMATCH,
                  fmt::format("rank {} calls {} in another release of the verbs library. Give "
                              "every rank of a job the same release",
                              source, topic_.marker),
                  {source});
    }
  } catch (const ParseError&) {  // NOLINT(bugprone-empty-catch)
    // Bytes from a plain exchange: the same mistake as JSON without the marker.
  }
  throw Error(RDZV_MISMATCH,
              fmt::format("rank {} made another exchange where this rank called {}. Every rank "
                          "must call it, in the same order",
                          source, topic_.marker),
              {source});
}

// If an exchange fails too, this rank's own failure is still the more useful one.
template <class Exchange>
auto Collective::guarded(Exchange exchange) {
  try {
    return exchange();
  } catch (const rdma_rendezvous::Error& error) {
    if (!failure_) throw;
    throw Error(failure_->code,
                fmt::format("{}; and the other ranks could not be told: {}", failure_->message,
                            error.what()),
                {rank_});
  }
}

void Collective::attempt(const std::function<void()>& step) {
  if (failure_) return;
  try {
    step();
  } catch (const Error& error) {
    failure_ = error;
  } catch (const std::exception& error) {
    failure_ = Error(RDZV_INTERNAL, error.what());
  }
}

void Collective::tell_all(const std::string& text, const Visit& visit) {
  const std::vector<std::string> texts = guarded(
      [&] { return verbs::tell_all(job_, failure_ ? failure_message(failure_->message) : text); });
  std::map<Rank, Failure> failures;
  std::vector<Rank> failed;
  for (Rank rank = 0; rank < texts.size(); rank++) {
    const json::Value value = parse(texts[rank], rank);
    if (const json::Value* reason = failure_in(value)) {
      failures[rank] = {fields::text(value, "host"), reason->string};
      failed.push_back(rank);
    } else if (visit) {
      visit(rank, value);
    }
  }
  met_ = true;
  if (failed.empty()) return;
  std::string summary = summarise(failures);
  // The summary has room for only a few reasons, and this rank's must be among them.
  if (failure_ && summary.find(printable(failure_->message)) == std::string::npos) {
    summary += "; " + summarise({*failures.find(rank_)});
  }
  refuse({failure_ ? failure_->code : RDZV_PEER_FAILED, summary, failed});
}

void Collective::withdraw(const std::string& reason) {
  verbs::tell_all(job_, failure_message(reason));
}

std::map<Rank, std::string> Collective::tell_each(
    const std::map<Rank, std::string>& by_destination) {
  return guarded([&] { return verbs::tell_each(job_, by_destination); });
}

void Collective::refuse(Error error) const {
  error.message.insert(0, fmt::format("cannot {}: ", topic_.task));
  throw std::move(error);
}

}  // namespace rdzv::verbs
