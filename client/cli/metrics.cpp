// The daemon's counters, in Prometheus's text format. Their names are a promise to dashboards:
// add to them, and rename none.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "client/cli/command.hpp"
#include "client/cli/job_options.hpp"
#include "client/cli/output.hpp"
#include "client/cli/query.hpp"
#include "common/json.hpp"
#include "common/text.hpp"

namespace rdzv::cli {
namespace {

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
};

constexpr const char* kLatency = "call_duration_seconds";

struct Bucket {
  std::string bound;
  uint64_t calls;  // that took no longer
};

std::vector<Bucket> buckets(const Metrics& metrics) {
  std::vector<Bucket> all;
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

void print_heading(std::string_view name, std::string_view help, std::string_view type) {
  print(fmt::format("# HELP rdma_rendezvous_{0} {1}\n# TYPE rdma_rendezvous_{0} {2}\n", name, help,
                    type));
}

void print_text(const Metrics& metrics) {
  for (const Labelled& family : kLabelled) {
    print_heading(family.name, family.help, "counter");
    for (const Count& count : metrics.*family.counts) {
      // With control characters gone, JSON's escapes are the same as Prometheus's.
      print(fmt::format("rdma_rendezvous_{}{{{}={}}} {}\n", family.name, family.label,
                        json::string(printable(count.label)), count.value));
    }
  }

  const std::vector<Bucket> all = buckets(metrics);
  print_heading(kLatency, "Time from a call to its result, waiting for other ranks included.",
                "histogram");
  for (const Bucket& bucket : all) {
    print(fmt::format("rdma_rendezvous_{}_bucket{{le=\"{}\"}} {}\n", kLatency, bucket.bound,
                      bucket.calls));
  }
  print(fmt::format("rdma_rendezvous_{0}_sum {1}\nrdma_rendezvous_{0}_count {2}\n", kLatency,
                    latency_sum(metrics), all.back().calls));

  for (const Scalar& scalar : kScalars) {
    print_heading(scalar.name, scalar.help, scalar.name.ends_with("_total") ? "counter" : "gauge");
    print(fmt::format("rdma_rendezvous_{} {}\n", scalar.name, metrics.*scalar.value));
  }
}

void print_json(const Metrics& metrics) {
  using Members = std::vector<std::pair<std::string_view, std::string>>;
  Members members;
  for (const Labelled& family : kLabelled) {
    Members counts;
    for (const Count& count : metrics.*family.counts) {
      counts.emplace_back(count.label, std::to_string(count.value));
    }
    members.emplace_back(family.name, json::object(counts));
  }

  const std::vector<Bucket> all = buckets(metrics);
  Members bounds;
  for (const Bucket& bucket : all) bounds.emplace_back(bucket.bound, std::to_string(bucket.calls));
  members.emplace_back(kLatency, json::object({{"buckets", json::object(bounds)},
                                               {"sum", latency_sum(metrics)},
                                               {"count", std::to_string(all.back().calls)}}));

  for (const Scalar& scalar : kScalars) {
    members.emplace_back(scalar.name, std::to_string(metrics.*scalar.value));
  }
  print(json::object(members) + '\n');
}

// Prometheus sees no increase in a series that first appears at 1.
void start_at_zero(std::vector<Count>& counts, const char* label) {
  const auto same = [&](const Count& count) { return count.label == label; };
  if (std::none_of(counts.begin(), counts.end(), same)) counts.push_back({label, 0});
}

int metrics(const DaemonOptions& arguments) {
  auto reply = Query(arguments.socket, local::GetMetrics{}).next<local::MetricsReply>();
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
  arguments.json ? print_json(reply.metrics) : print_text(reply.metrics);
  return 0;
}

void declare(Parser& parser, DaemonOptions& arguments) {
  parser.describe("Print the daemon's counters for Prometheus",
                  "  rdma-rendezvous metrics > rdzv.tmp && mv rdzv.tmp rdzv.prom");
  declare_daemon_options(parser, arguments);
}

const Registration kRegistration("metrics", declare, metrics);

}  // namespace
}  // namespace rdzv::cli
