#include "client/cli/secret_option.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "client/launch/digest.hpp"
#include "common/text_file.hpp"

namespace rdzv::cli {
namespace {

constexpr size_t kLargestSecretFile = 64 << 10;

std::string read_secret(const std::string& path) try {
  const std::string bytes = read_file(path, kLargestSecretFile);
  if (bytes.find('\0') != std::string::npos) {
    throw ParseError("it holds a NUL, but a secret is text, as from \"openssl rand -hex 32\"");
  }
  std::string text = decode_text(bytes);
  if (trim(text).empty()) throw ParseError("it is empty");
  return text;
} catch (const ParseError& cause) {
  throw ParseError(fmt::format("{}: {}", printable(path), cause.what()));
}

}  // namespace

void declare_secret_option(Parser& parser, std::optional<std::string>& secret) {
  parser.custom({"--secret-file", "FILE", "A file that holds the secret (RDMA_RENDEZVOUS_SECRET)"},
                [&secret](const std::string& path) { secret = read_secret(path); });
}

std::string digest_for(const std::optional<std::string>& secret) {
  return secret_digest(secret ? secret->c_str() : nullptr, ::getenv);
}

}  // namespace rdzv::cli
