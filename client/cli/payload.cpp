#include "client/cli/payload.hpp"

#include <fmt/core.h>

#include "client/cli/data_file.hpp"
#include "common/json.hpp"
#include "common/text.hpp"
#include "common/text_file.hpp"
#include "proto/input_file.hpp"

namespace rdzv::cli {
namespace {

// A file of JSON shrinks on its way to a payload: UTF-32 to a quarter, and white space to nothing.
constexpr unsigned kTextSlack = 4;

// `locate` makes the error from its offset, cause and code. `advice` follows bad syntax.
void check_json(std::string_view text, std::string_view advice, const auto& locate) {
  try {
    json::validate(text, kDeepestJson);
  } catch (const json::TooDeep& cause) {
    throw locate(cause.offset, "the JSON is nested deeper than max-json-depth allows",
                 RDZV_TOO_LARGE);
  } catch (const json::NumberTooLarge& cause) {
    throw locate(cause.offset, cause.what(), RDZV_BAD_JSON);
  } catch (const json::SyntaxError& cause) {
    throw locate(cause.offset, fmt::format("not valid JSON: {}{}", cause.what(), advice),
                 RDZV_BAD_JSON);
  }
}

std::string from_option(const std::string& text) {
  constexpr std::string_view kAdvice =
      R"(. A JSON string needs quotes, as in --data '"hello"'. For raw data, add --bytes)";
  check_json(text, kAdvice, [](size_t offset, std::string_view cause, rdzv_code code) {
    return Error(code, fmt::format("--data, at byte {}: {}", offset, cause));
  });
  return text;
}

std::string from_file(const InputFile& file) {
  check_json(file.text(), "", [&](size_t offset, std::string_view cause, rdzv_code code) {
    return file.error_on(line_at(file.text(), offset), cause, code);
  });
  return json::minify(file.text());
}

}  // namespace

void declare_payload_options(Parser& parser, PayloadOptions& options) {
  parser.text_or_empty({"--data", "JSON", "The payload, carried as it is"}, options.data);
  parser.text({"--data-file", "FILE", "A file of JSON, or - for standard input"}, options.file);
  parser.flag("--bytes", "Send the data as raw bytes, not as JSON", options.bytes);
}

std::string read_payload(const PayloadOptions& options, const std::string& socket) {
  if (options.data.has_value() != options.file.empty()) {
    throw Error(RDZV_INVALID_ARGUMENT, "give either --data JSON or --data-file FILE");
  }
  if (options.data) return options.bytes ? *options.data : from_option(*options.data);
  if (options.bytes) return read_data_file(options.file, socket, 1).bytes;
  const DataFile file = read_data_file(options.file, socket, kTextSlack);
  return from_file(InputFile(file.bytes, file.name));
}

std::string payload_json(bool is_json, std::string_view data) {
  return is_json ? std::string(data) : R"({"base64":")" + base64(data) + R"("})";
}

}  // namespace rdzv::cli
