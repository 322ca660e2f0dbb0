// The daemon's counters, in Prometheus's text format. Their names are a promise to dashboards:
// add to them, and rename none.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "client/cli/command.hpp"
#include "client/cli/job_options.hpp"
#include "client/cli/output.hpp"
#include "client/cli/query.hpp"
#include "client/cli/replace_file.hpp"
#include "common/json.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

struct MetricsArguments : DaemonOptions {
  std::string output;
};

struct Labelled {
  const char* name;
  const char* label;
  const char* help;
  std::vector<Count> Metrics::*counts;
};

constexpr std::array kLabelled{
    Labelled{"calls_total", "operation", "Calls by local ranks that succeeded.", &Metrics::calls},
    Labelled{"failures_total", "cause", "Calls by local ranks that failed.", &Metrics::failures},
    Labelled{"refusals_total", "cause", "Connections that were turned away.", &Metrics::refusals},
};

struct Scalar {
  std::string_view name;  // a counter's ends in _total
  const char* help;
  uint64_t Metrics::*value;
};

constexpr std::array kScalars{
    Scalar{"clients", "Open connections from local processes.", &Metrics::clients},
    Scalar{"jobs", "Jobs under way.", &Metrics::jobs},
    Scalar{"links", "Links to other daemons that are up.", &Metrics::links},
    Scalar{"links_made_total", "Links that came up.", &Metrics::links_made},
    Scalar{"mesh_sent_bytes_total", "Bytes sent to other daemons.", &Metrics::mesh_bytes_sent},
    Scalar{"mesh_received_bytes_total", "Bytes received from other daemons.",
           &Metrics::mesh_bytes_received},
    Scalar{"quota_memory_bytes", "Memory charged to users' quotas.", &Metrics::payload_memory},
    Scalar{"history_memory_bytes", "Memory that holds finished jobs.", &Metrics::history_memory},
    Scalar{"resident_memory_bytes", "The daemon's resident memory.", &Metrics::resident_memory},
    Scalar{"log_lines_dropped_total", "Log lines that standard error had no room for.",
           &Metrics::log_lines_dropped},
    Scalar{"stores", "Stores whose root is here.", &Metrics::stores},
    Scalar{"store_keys", "Keys in those stores.", &Metrics::store_keys},
    Scalar{"store_bytes", "Bytes of those keys and their values.", &Metrics::store_bytes},
    Scalar{"store_writes_total", "Writes that changed a store here.", &Metrics::store_writes},
    Scalar{"stores_lost_total", "Stores that were found to have lost their keys.",
           &Metrics::stores_lost},
    Scalar{"journal_bytes", "The size of the journal.", &Metrics::journal_bytes},
    Scalar{"journal_failures_total", "Times that a user's journal was full or could not be read.",
           &Metrics::journal_failures},
};

constexpr const char* kLatency = "call_duration_seconds";

struct LatencyBucket {
  std::string bound;
  uint64_t calls;  // that took no longer
};

std::vector<LatencyBucket> buckets(const Metrics& metrics) {
  std::vector<LatencyBucket> all;
  uint64_t calls = 0;
  for (size_t i = 0; i < metrics.latency.size(); ++i) {
    calls += metrics.latency[i];
    if (i >= kLatencyBounds.size()) continue;
    all.push_back({fmt::format("{:g}", kLatencyBounds[i].count() / 1e6), calls});
  }
  all.push_back({"+Inf", calls});
  return all;
}

std::string latency_sum(const Metrics& metrics) {
  return fmt::format("{:.6f}", static_cast<double>(metrics.latency_sum_us) / 1e6);
}

std::string seconds(uint64_t ms) { return fmt::format("{}.{:03}", ms / 1000, ms % 1000); }

// With control characters gone, JSON's escapes are the same as Prometheus's.
std::string label(std::string_view name, std::string_view value) {
  return fmt::format("{}={}", name, json::string(printable(value)));
}

struct Gauge {
  const char* name;
  const char* help;
  std::string value;
};

std::vector<Gauge> derived_gauges(const Metrics& metrics) {
  return {{"waiting_jobs", "Jobs in which a local rank is in a call.",
           std::to_string(metrics.waiting_jobs)},
          {"oldest_wait_seconds", "How long the oldest of those calls has lasted.",
           seconds(metrics.oldest_wait_ms)},
          {"draining", "Whether the daemon refuses new jobs.", metrics.draining ? "1" : "0"},
          {"restart_due", "Whether an upgrade or a changed setting waits for a restart.",
           metrics.restart_due ? "1" : "0"}};
}

class Exposition {
 public:
  explicit Exposition(bool up) {
    family("up", "Whether the daemon answered.", "gauge");
    sample(up ? "1" : "0");
  }

  void family(std::string_view name, std::string_view help, std::string_view type) {
    name_ = fmt::format("rdma_rendezvous_{}", name);
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
  }
  // Of the latest family.
  void sample(const std::string& value, const std::string& labels = "", const char* suffix = "") {
    text_ += fmt::format("{}{}{} {}\n", name_, suffix,
                         labels.empty() ? "" : fmt::format("{{{}}}", labels), value);
  }
  const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

void add_identity(const Metrics& metrics, Exposition& out) {
  out.family("build_info", "The daemon's release.", "gauge");
  out.sample("1", label("version", metrics.release));
  out.family("key_info", "The cluster keys that the daemon accepts. It dials with one.", "gauge");
  for (size_t i = 0; i < metrics.key_ids.size(); i++) {
    out.sample("1", fmt::format("{},{}", label("fingerprint", metrics.key_ids[i]),
                                label("dials", i == 0 ? "true" : "false")));
  }
}

std::string as_text(const Metrics& metrics) {
  Exposition out(true);
  add_identity(metrics, out);
  for (const Labelled& family : kLabelled) {
    out.family(family.name, family.help, "counter");
    for (const Count& count : metrics.*family.counts) {
      out.sample(std::to_string(count.value), label(family.label, count.label));
    }
  }

  const std::vector<LatencyBucket> all = buckets(metrics);
  out.family(kLatency, "Time from a call to its result, waiting for other ranks included.",
             "histogram");
  for (const LatencyBucket& bucket : all) {
    out.sample(std::to_string(bucket.calls), label("le", bucket.bound), "_bucket");
  }
  out.sample(latency_sum(metrics), "", "_sum");
  out.sample(std::to_string(all.back().calls), "", "_count");

  for (const Scalar& scalar : kScalars) {
    out.family(scalar.name, scalar.help, scalar.name.ends_with("_total") ? "counter" : "gauge");
    out.sample(std::to_string(metrics.*scalar.value));
  }
  for (const Gauge& gauge : derived_gauges(metrics)) {
    out.family(gauge.name, gauge.help, "gauge");
    out.sample(gauge.value);
  }
  return out.text();
}

std::string as_json(const Metrics& metrics) {
  using Members = std::vector<std::pair<std::string_view, std::string>>;
  Members members{{"up", "1"}};
  std::vector<std::string> keys;
  keys.reserve(metrics.key_ids.size());
  for (const std::string& id : metrics.key_ids) keys.push_back(json::string(id));
  members.emplace_back("build_info", json::object({{"version", json::string(metrics.release)}}));
  members.emplace_back("key_info", json::array(keys));
  for (const Labelled& family : kLabelled) {
    Members counts;
    for (const Count& count : metrics.*family.counts) {
      counts.emplace_back(count.label, std::to_string(count.value));
    }
    members.emplace_back(family.name, json::object(counts));
  }

  const std::vector<LatencyBucket> all = buckets(metrics);
  Members bounds;
  for (const LatencyBucket& bucket : all)
    bounds.emplace_back(bucket.bound, std::to_string(bucket.calls));
  members.emplace_back(kLatency, json::object({{"buckets", json::object(bounds)},
                                               {"sum", latency_sum(metrics)},
                                               {"count", std::to_string(all.back().calls)}}));

  for (const Scalar& scalar : kScalars) {
    members.emplace_back(scalar.name, std::to_string(metrics.*scalar.value));
  }
  for (const Gauge& gauge : derived_gauges(metrics)) members.emplace_back(gauge.name, gauge.value);
  return json::object(members) + '\n';
}

// Prometheus sees no increase in a series that first appears at 1.
void start_at_zero(std::vector<Count>& counts, const char* label) {
  const auto same = [&](const Count& count) { return count.label == label; };
  if (std::none_of(counts.begin(), counts.end(), same)) counts.push_back({label, 0});
}

Metrics fetch(const std::string& socket) {
  auto reply = Query(socket, local::GetMetrics{}).next<local::MetricsReply>();
  for (const char* operation : {"exchange", "each", "barrier"}) {
    start_at_zero(reply.metrics.calls, operation);
  }
  for (const rdzv_code code : {RDZV_TIMEOUT, RDZV_PEER_FAILED, RDZV_MISMATCH, RDZV_DUPLICATE_RANK,
                               RDZV_TOO_LARGE, RDZV_DENIED, RDZV_LIMIT}) {
    start_at_zero(reply.metrics.failures, code_name(code));
  }
  for (const char* cause : {"wrong_key", "plain_text", "version", "not_allowed", "quota"}) {
    start_at_zero(reply.metrics.refusals, cause);
  }
  return std::move(reply.metrics);
}

int metrics(const MetricsArguments& arguments) {
  if (arguments.json && !arguments.output.empty()) {
    throw Error(RDZV_INVALID_ARGUMENT, "--output writes Prometheus's format, so leave out --json");
  }
  const auto emit = [&](const std::string& text) {
    arguments.output.empty() ? print(text) : replace_file(arguments.output, text);
  };
  Metrics fetched;
  try {
    fetched = fetch(arguments.socket);
  } catch (const Error& error) {
    if (!arguments.json && error.code != RDZV_INVALID_ARGUMENT) emit(Exposition(false).text());
    throw;
  }
  emit(arguments.json ? as_json(fetched) : as_text(fetched));
  return 0;
}

void declare_metrics(Parser& parser, MetricsArguments& arguments) {
  parser.describe(
      "Print the daemon's counters for Prometheus",
      "  rdma-rendezvous metrics --output /var/lib/prometheus/node-exporter/rdma-rendezvous.prom");
  parser.text({"--output", "FILE", "Replace this file in one step, for node_exporter"},
              arguments.output);
  declare_daemon_options(parser, arguments);
}

const Registration kMetrics("metrics", declare_metrics, metrics);

}  // namespace
}  // namespace rdzv::cli
