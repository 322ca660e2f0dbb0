#include "common/json.hpp"

#include <fmt/core.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <algorithm>
#include <utility>

#include "common/text.hpp"

namespace rdzv::json {
namespace {

using Writer = rapidjson::Writer<rapidjson::StringBuffer>;

constexpr unsigned kStrict = rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseInsituFlag |
                             rapidjson::kParseValidateEncodingFlag;
constexpr unsigned kTolerant =
    kStrict | rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag;

// The text that RapidJSON reads. It knows where the latest token began. In an "in situ" parse it
// is also given each unescaped string, so the parser makes no copy that we do not want.
struct Input : rapidjson::MemoryStream {
  Input(std::string_view whole, const Options& given)
      : MemoryStream(whole.data(), whole.size()), text(whole), options(given) {}

  // Within a handler, the text of the value or key that it is called for.
  std::string_view token() const { return text.substr(token_start, Tell() - token_start); }

  char* PutBegin() {
    string.clear();
    return string.data();
  }
  void Put(char byte) {
    lone_surrogate |= last_put == 0xed && static_cast<uint8_t>(byte) >= 0xa0;
    last_put = byte;
    if (string.size() <= options.max_string) string += byte;
  }
  size_t PutEnd(char* /*begin*/) {
    string.pop_back();  // the closing NUL, or the first byte too many
    return string.size() + 1;
  }

  std::string_view text;
  const Options& options;
  std::string string;  // the latest
  uint8_t last_put = 0;
  bool lone_surrogate = false;  // RapidJSON lets "\udc00" through, which other parsers refuse
  size_t token_start = 0;
  bool after_comma = false;  // kept only for a tolerant parse
};

// Skips what RapidJSON's flags do not cover: comments that begin with #, and no-break spaces.
void skip_tolerated(Input& input) {
  if (input.Tell() > 0 && input.text[input.Tell() - 1] == ',') input.after_comma = true;
  for (;;) {
    rapidjson::SkipWhitespace(input);
    const std::string_view rest = input.text.substr(input.Tell());
    if (rest.starts_with('#') || rest.starts_with('/')) input.options.tolerate("comments");
    if (rest.starts_with('#')) {
      input.src_ += std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("\xc2\xa0")) {
      input.options.tolerate("no-break spaces");
      input.src_ += 2;
    } else {
      return;
    }
  }
}

// RapidJSON calls this before every token, and lets a stream bring its own.
void SkipWhitespace(Input& input) {
  if (input.options.tolerate) skip_tolerated(input);
  rapidjson::SkipWhitespace(input);
  input.token_start = input.Tell();
}

// Builds the tree from RapidJSON's events.
class Builder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Builder> {
 public:
  explicit Builder(Input& input) : input_(input), options_(input.options) {}

  bool Null() { return add(Type::kNull); }
  bool Bool(bool /*value*/) { return add(Type::kBool); }
  bool RawNumber(const char* /*data*/, rapidjson::SizeType /*size*/, bool /*copy*/) {
    return add(Type::kNumber);
  }
  bool String(const char* /*data*/, rapidjson::SizeType /*size*/, bool /*copy*/) {
    return check_string() && add(Type::kString, input_.string);
  }
  bool Key(const char* /*data*/, rapidjson::SizeType /*size*/, bool /*copy*/) {
    if (keeping()) key_ = input_.string;
    return check_string();
  }
  bool StartObject() { return open(Type::kObject); }
  bool StartArray() { return open(Type::kArray); }
  bool EndObject(rapidjson::SizeType /*count*/) { return close(); }
  bool EndArray(rapidjson::SizeType /*count*/) { return close(); }

  Value top;
  std::string refusal;
  bool too_deep = false;

 private:
  bool keeping() const { return depth_ <= options_.keep_depth; }

  bool refuse(std::string cause) {
    refusal = std::move(cause);
    return false;
  }

  bool check_string() { return !input_.lone_surrogate || refuse("a string is not valid Unicode"); }

  bool add(Type type, std::string_view string = {}) {
    if (keeping()) {
      if (++kept_ > options_.max_values) {
        return refuse(fmt::format("it has more than {} values", options_.max_values));
      }
      latest_ = open_.empty() ? &top : &open_.back()->children.emplace_back();
      *latest_ = {type, input_.token(), std::move(key_), std::string(string)};
      key_.clear();
    }
    input_.after_comma = false;
    return true;
  }

  bool open(Type type) {
    if (depth_ == options_.max_depth) {
      too_deep = true;
      return refuse(fmt::format("it is nested deeper than the limit of {}", options_.max_depth));
    }
    if (!add(type)) return false;
    if (keeping()) open_.push_back(latest_);
    depth_++;
    return true;
  }

  bool close() {
    depth_--;
    if (std::exchange(input_.after_comma, false)) options_.tolerate("trailing commas");
    if (keeping()) {
      const size_t start = open_.back()->raw.data() - input_.text.data();
      open_.back()->raw = input_.text.substr(start, input_.token_start + 1 - start);
      open_.pop_back();
    }
    return true;
  }

  Input& input_;
  const Options& options_;
  std::vector<Value*> open_;
  Value* latest_ = nullptr;
  std::string key_;
  size_t depth_ = 0;
  size_t kept_ = 0;
};

// Passes RapidJSON's events to a Writer, with each token as it was written.
struct Minifier : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Minifier> {
  Minifier(const Input& from, Writer& to) : input(from), writer(to) {}

  // The type matters to the Writer only in that a key must be a string.
  bool Default() {
    return writer.RawValue(input.token().data(), input.token().size(), rapidjson::kStringType);
  }
  bool StartObject() { return writer.StartObject(); }
  bool StartArray() { return writer.StartArray(); }
  bool EndObject(rapidjson::SizeType /*count*/) { return writer.EndObject(); }
  bool EndArray(rapidjson::SizeType /*count*/) { return writer.EndArray(); }

  const Input& input;
  Writer& writer;
};

// What other languages allow and JSON does not, by the token at which RapidJSON stopped.
const char* foreign_syntax(std::string_view before, std::string_view rest) {
  if (rest.starts_with("//") || rest.starts_with("/*") || rest.starts_with('#')) {
    return "JSON has no comments";
  }
  if (rest.starts_with('\'')) return "JSON has no single quotes";
  if ((rest.starts_with(']') || rest.starts_with('}')) && trim(before).ends_with(',')) {
    return "JSON has no trailing commas";
  }
  std::string word(rest.substr(0, std::min<size_t>(rest.find_first_of(" \t\r\n,]}"), 16)));
  if (word == "True" || word == "False" || word == "None") {
    return "JSON writes true, false and null in small letters";
  }
  word = lower(word).substr(word.starts_with('-') || word.starts_with('+') ? 1 : 0);
  if (word == "nan" || word == "inf" || word == "infinity") return "JSON has no NaN or Infinity";
  return nullptr;
}

[[noreturn]] void explain(const rapidjson::ParseResult& result, const Input& input) {
  const std::string_view rest = input.text.substr(input.token_start);
  if (result.Code() == rapidjson::kParseErrorNumberTooBig) {
    const std::string_view number = rest.substr(0, rest.find_first_not_of("+-.0123456789Ee"));
    throw NumberTooLarge(fmt::format("the number {:.32}{} is too large for a 64-bit float, so "
                                     "other parsers would refuse it; write it as a string",
                                     number, number.size() > 32 ? "..." : ""),
                         input.token_start);
  }
  if (input.options.tolerate && rest.starts_with("/*")) {
    throw SyntaxError("this comment is never closed", input.token_start);
  }
  if (const char* cause = foreign_syntax(input.text.substr(0, input.token_start), rest)) {
    throw SyntaxError(cause, input.token_start);
  }
  std::string cause = rapidjson::GetParseError_En(result.Code());
  if (cause.ends_with('.')) cause.pop_back();
  throw SyntaxError(lower(cause.substr(0, 1)) + cause.substr(1), result.Offset());
}

std::string written(const auto& write) {
  rapidjson::StringBuffer buffer;
  Writer writer(buffer);
  write(writer);
  return {buffer.GetString(), buffer.GetSize()};
}

void write_raw(Writer& writer, std::string_view value) {
  writer.RawValue(value.data(), value.size(), rapidjson::kObjectType);
}

void write_string(Writer& writer, std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    valid += length == 0 ? "\xef\xbf\xbd" : text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  writer.String(valid.data(), valid.size());
}

}  // namespace

const Value* Value::find(std::string_view name) const {
  const auto found = std::find_if(children.begin(), children.end(),
                                  [&](const Value& child) { return child.key == name; });
  return type == Type::kObject && found != children.end() ? &*found : nullptr;
}

Value parse(std::string_view text, const Options& options) {
  Input input(text, options);
  Builder handler(input);
  rapidjson::Reader reader;
  const rapidjson::ParseResult result = options.tolerate ? reader.Parse<kTolerant>(input, handler)
                                                         : reader.Parse<kStrict>(input, handler);
  if (handler.too_deep) throw TooDeep(handler.refusal, result.Offset());
  if (!handler.refusal.empty()) throw SyntaxError(handler.refusal, result.Offset());
  if (result.IsError()) explain(result, input);
  if (input.Tell() != text.size()) throw SyntaxError("it contains a NUL byte", input.Tell());
  return std::move(handler.top);
}

void validate(std::string_view text, size_t max_depth) {
  parse(text, {.max_depth = max_depth, .keep_depth = 0, .max_string = 0});
}

std::string minify(std::string_view valid) {
  return written([&](Writer& writer) {
    const Options strict{.max_string = 0};
    Input input(valid, strict);
    Minifier handler(input, writer);
    const rapidjson::ParseResult result = rapidjson::Reader().Parse<kStrict>(input, handler);
    if (result.IsError()) explain(result, input);
  });
}

std::string string(std::string_view text) {
  return written([&](Writer& writer) { write_string(writer, text); });
}

std::string array(const std::vector<std::string>& values) {
  return written([&](Writer& writer) {
    writer.StartArray();
    for (const std::string& value : values) write_raw(writer, value);
    writer.EndArray();
  });
}

std::string object(const std::vector<std::pair<std::string_view, std::string>>& members) {
  return written([&](Writer& writer) {
    writer.StartObject();
    for (const auto& [key, value] : members) {
      write_string(writer, key);
      write_raw(writer, value);
    }
    writer.EndObject();
  });
}

std::string numbers(const std::vector<uint32_t>& values) {
  return written([&](Writer& writer) {
    writer.StartArray();
    for (const uint32_t value : values) writer.Uint(value);
    writer.EndArray();
  });
}

}  // namespace rdzv::json
