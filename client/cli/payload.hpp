// Payloads, from the command line and back to it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "client/cli/parser.hpp"

namespace rdzv::cli {

struct PayloadOptions {
  std::optional<std::string> data;
  std::string file;
  bool bytes = false;
};

void declare_payload_options(Parser& parser, PayloadOptions& options);

// What --data or --data-file gives: valid JSON, or any bytes with --bytes. Throws Error.
std::string read_payload(const PayloadOptions& options, const std::string& socket);

// JSON as it is, and bytes as {"base64":"..."}.
std::string payload_json(bool is_json, std::string_view data);

// No daemon can be configured to take more, and each checks its own max-json-depth.
constexpr size_t kDeepestJson = 1024;

}  // namespace rdzv::cli
