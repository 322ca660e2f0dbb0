// Binds a command's options to typed values. CLI11 is slow to compile, so only parser.cpp sees it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace rdzv::cli {

struct Option {
  std::string name;   // "--job", or a bare word for a positional argument
  std::string value;  // its value's name in the help, such as "NAME"
  std::string help;
  bool required = false;
};

// An option that is not given leaves its target as it was.
class Parser {
 public:
  // `fault` gets the first value that is refused.
  Parser(CLI::App& command, std::string& fault) : command_(command), fault_(fault) {}

  void describe(const std::string& summary, const std::string& examples);
  // Options end at the first positional argument, as when that starts another command line.
  void options_come_first();

  void flag(const std::string& name, const std::string& help, bool& target);
  // Refuses an empty value, as an unset shell variable gives, which must not mean the default.
  void text(const Option& option, std::string& target);
  void text_or_empty(const Option& option, std::optional<std::string>& target);
  // All the positional arguments that are left.
  void words(const Option& option, std::vector<std::string>& target);
  void duration(const Option& option, std::chrono::milliseconds& target);
  template <class Number>
  void number(const Option& option, Number& target, uint32_t least, uint32_t most = UINT32_MAX) {
    custom(option, [&target, least, most](const std::string& given) {
      target = read_number(given, least, most);
    });
  }
  // `store` throws ParseError to refuse the value.
  CLI::Option* custom(const Option& option, std::function<void(const std::string&)> store);

  // Throws ParseError.
  static uint32_t read_number(const std::string& given, uint32_t least, uint32_t most);

 private:
  CLI::App& command_;
  std::string& fault_;
};

}  // namespace rdzv::cli
