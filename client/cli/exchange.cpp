#include <fmt/core.h>

#include "client/cli/job_options.hpp"
#include "client/cli/output.hpp"
#include "client/cli/payload.hpp"
#include "client/cli/script_command.hpp"
#include "common/json.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"

namespace rdzv::cli {
namespace {

using rdma_rendezvous::Job;
using rdma_rendezvous::Result;

struct ExchangeArguments : JobOptions {
  PayloadOptions payload;
  bool each = false;
};

Rank destination(const std::string& key) {
  try {
    return static_cast<Rank>(parse_number(key, UINT32_MAX));
  } catch (const ParseError&) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("with --each, an object's keys are ranks, and {} is not", quote(key)));
  }
}

json::Value parse_each(const std::string& payload) {
  json::Value all = json::parse(
      payload, {.max_depth = kDeepestJson, .keep_depth = 1, .max_values = payload.size()});
  if (all.type != json::Type::kArray && all.type != json::Type::kObject) {
    throw Error(RDZV_INVALID_ARGUMENT,
                "with --each, the data is an array with one element for each rank, or an object "
                "keyed by rank");
  }
  return all;
}

Result exchange_each(const Job& job, const json::Value& all) {
  const bool is_array = all.type == json::Type::kArray;
  if (is_array && all.children.size() != job.size()) {
    throw Error(RDZV_INVALID_ARGUMENT,
                fmt::format("with --each, the array needs one element for each of the {} ranks, "
                            "but has {}. Give null for a rank that gets nothing",
                            job.size(), all.children.size()));
  }
  std::vector<rdzv_part> parts;
  for (Rank index = 0; index < all.children.size(); index++) {
    const json::Value& value = all.children[index];
    const Rank rank = is_array ? index : destination(value.key);
    if (value.type == json::Type::kNull) continue;
    parts.push_back({rank, RDZV_JSON, value.raw.data(), value.raw.size()});
  }
  rdzv_result* result = nullptr;
  rdma_rendezvous::detail::call(rdzv_exchange_each, job.get(), parts.data(), parts.size(), &result);
  return Result(result);
}

Result exchange_all(const Job& job, rdzv_kind kind, const std::string& payload) {
  rdzv_result* result = nullptr;
  rdma_rendezvous::detail::call(rdzv_exchange, job.get(), kind, payload.data(), payload.size(),
                                &result);
  return Result(result);
}

void print_by_rank(const Result& result, uint32_t size) {
  size_t index = 0;
  for (Rank rank = 0; rank < size; rank++) {
    print(rank == 0 ? "[" : ",");
    const rdzv_part part = result.part(index);
    if (part.data == nullptr || part.rank != rank) {
      print("null");
      continue;
    }
    print(payload_json(part.kind == RDZV_JSON, {static_cast<const char*>(part.data), part.size}));
    index++;
  }
  print("]\n");
}

int exchange(const ExchangeArguments& arguments) {
  const bool each = arguments.each;
  const rdzv_kind kind = arguments.payload.bytes ? RDZV_BYTES : RDZV_JSON;
  if (each && kind == RDZV_BYTES) {
    throw Error(RDZV_INVALID_ARGUMENT, "--each takes JSON, so it cannot go with --bytes");
  }
  ScriptCommand command(arguments, fmt::format("exchange {} {} ", each, arguments.payload.bytes));
  const std::string payload = read_payload(arguments.payload, arguments.socket);
  const json::Value by_destination = each ? parse_each(payload) : json::Value();
  const Job job = command.join(payload);
  print_by_rank(each ? exchange_each(job, by_destination) : exchange_all(job, kind, payload),
                job.size());
  command.succeed();
  return 0;
}

void declare_exchange(Parser& parser, ExchangeArguments& arguments) {
  parser.describe(
      "Give this rank's payload, and print every rank's as a JSON array",
      R"(  rdma-rendezvous exchange --job train --rank 0 --size 2 --root node1 --data '{"qpn":17}'
  rdma-rendezvous exchange --network network.json --rank 1 --data-file endpoint.json
  rdma-rendezvous run -n 2 -- rdma-rendezvous exchange --each --data '["to 0","to 1"]')");
  declare_payload_options(parser, arguments.payload);
  parser.flag("--each", "The data is an array or object with a payload for each destination",
              arguments.each);
  declare_job_options(parser, arguments);
}

const Registration kExchange("exchange", declare_exchange, exchange);

}  // namespace
}  // namespace rdzv::cli
