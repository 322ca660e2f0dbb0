#include "client/cli/parser.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string_view>

#include "client/cli/command.hpp"
#include "common/duration.hpp"
#include "common/parse_error.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"
#include "proto/version.hpp"

namespace rdzv::cli {
namespace {

constexpr const char* kFooter = R"(Examples:
  rdma-rendezvous run -n 4 -- ./my-program
  rdma-rendezvous exchange --job train --rank 0 --size 2 --root node1 --data '{"qpn":17}'
  rdma-rendezvous status

`rdma-rendezvous help COMMAND` shows a command's options.

Exit status: 0 success, 1 other failure, 2 bad usage or input, 3 timed out, 4 no local daemon,
5 a peer failed or ranks disagree, 6 denied or over a limit.)";

// From release 2.5, CLI11 reflows a footer, and so breaks its examples in the middle of a command.
class VerbatimFooter final : public CLI::Formatter {
 public:
  std::string make_footer(const CLI::App* /*app*/) const override { return ""; }

  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    std::string help = Formatter::make_help(app, std::move(name), mode);
    help.erase(help.find_last_not_of(" \n") + 1);
    return fmt::format("{}\n\n{}\n", help, app->get_footer());
  }
};

// CLI11 rewrites some values in square brackets as lists, which would corrupt JSON and shell tests.
// A NUL, which no argument can hold, hides the closing bracket from it.
std::string shield(std::string word) {
  if (word.ends_with(']')) word.push_back('\0');
  return word;
}

std::string unshield(const std::string& word) { return word.substr(0, word.find('\0')); }

Error not_a_command(const std::string& word) {
  return {RDZV_INVALID_ARGUMENT, quote(word) + " is not a command. See `rdma-rendezvous --help`"};
}

// An unknown option's value shifts the arguments after it, so CLI11 may blame one of those.
std::string describe_fault(const CLI::App& parser, const CLI::ParseError& cause) {
  for (const std::string& word : parser.remaining()) {
    if (word.starts_with('-') && word != "-" && word != "--") {
      return quote(unshield(word)) + " is not an option of " + parser.get_name();
    }
  }
  return printable(cause.what());
}

Error usage_error(const CLI::App& program, const CLI::ParseError& cause,
                  const std::vector<std::string>& words) {
  if (!program.get_subcommands().empty()) {
    if (words[0].starts_with('-')) {
      return {RDZV_INVALID_ARGUMENT,
              fmt::format("{} comes before the command. Options go after it", quote(words[0]))};
    }
    const CLI::App& parser = *program.get_subcommands()[0];
    return {RDZV_INVALID_ARGUMENT, describe_fault(parser, cause) + ". See `rdma-rendezvous " +
                                       parser.get_name() + " --help`"};
  }
  if (!words.empty()) return not_a_command(words[0]);
  return {RDZV_INVALID_ARGUMENT, "no command was given. See `rdma-rendezvous --help`"};
}

const Command& find_command(const std::string& name) {
  const std::vector<Command>& commands = registered_commands();
  const auto found = std::ranges::find(commands, name, &Command::name);
  if (found == commands.end()) throw not_a_command(name);
  return *found;
}

// "help [COMMAND]" stands for "[COMMAND] --help".
std::vector<std::string> expand_help(const std::vector<std::string>& words) {
  if (words.empty() || words[0] != "help") return words;
  if (words.size() == 1 || words[1] == "help" || words[1].starts_with('-')) return {"--help"};
  return {find_command(words[1]).name, "--help"};
}

}  // namespace

void Parser::describe(const std::string& summary, const std::string& examples) {
  command_.description(summary)->footer("Examples:\n" + examples);
}

void Parser::options_come_first() { command_.positionals_at_end(); }

void Parser::flag(const std::string& name, const std::string& help, bool& target) {
  command_.add_flag(name, target, help)->disable_flag_override();
}

void Parser::text(const Option& option, std::string& target) {
  custom(option, [&target](const std::string& given) {
    if (given.empty()) throw ParseError("the value is empty");
    target = given;
  });
}

void Parser::text_or_empty(const Option& option, std::optional<std::string>& target) {
  custom(option, [&target](const std::string& given) { target = given; });
}

void Parser::words(const Option& option, std::vector<std::string>& target) {
  custom(option, [&target](const std::string& given) { target.push_back(given); })
      ->expected(1, -1)
      ->allow_extra_args();
}

void Parser::duration(const Option& option, std::chrono::milliseconds& target) {
  custom(option, [&target](const std::string& given) {
    target = std::chrono::milliseconds(to_ms(parse_duration(given)));
  });
}

// A refusal waits for the end of the parse, since --help and an unknown option come before it.
CLI::Option* Parser::custom(const Option& option, std::function<void(const std::string&)> store) {
  return command_.add_option(option.name)
      ->description(option.help)
      ->type_name(option.value)
      ->required(option.required)
      ->each([&fault = fault_, name = option.name, store = std::move(store)](const auto& given) {
        try {
          store(unshield(given));
        } catch (const ParseError& cause) {
          if (fault.empty()) fault = fmt::format("{}: {}", name, cause.what());
        }
      });
}

// CLI11 would read "010" as eight, and "-1" as the largest number.
uint32_t Parser::read_number(const std::string& given, uint32_t least, uint32_t most) {
  uint64_t number = 0;
  try {
    number = parse_number(given, most);
  } catch (const ParseError&) {
    throw ParseError(
        fmt::format("{} is not a whole number from {} to {}", quote(given), least, most));
  }
  if (number < least) throw ParseError(fmt::format("it must be at least {}", least));
  return number;
}

std::vector<Command>& registered_commands() {
  static std::vector<Command> commands;
  return commands;
}

const Command* parse_command_line(const std::vector<std::string>& given) {
  const std::vector<std::string> words = expand_help(given);
  CLI::App program("Exchanges RDMA endpoints between the ranks of a job.", "rdma-rendezvous");
  program.formatter(std::make_shared<VerbatimFooter>());
  program.set_version_flag("--version", std::string("rdma-rendezvous ") + release());
  program.require_subcommand(1);
  std::string fault;
  std::ranges::sort(registered_commands(), std::less<std::string_view>(), &Command::name);
  // Declaring every command's options would take longer than most commands do.
  const bool names_one =
      !words.empty() && std::ranges::count(registered_commands(), words[0], &Command::name) > 0;
  for (const Command& command : registered_commands()) {
    if (names_one && words[0] != command.name) continue;
    Parser parser(*program.add_subcommand(command.name)->group("Commands"), fault);
    command.declare(parser);
  }
  program.footer(kFooter);

  std::vector<std::string> last_first;
  std::transform(words.rbegin(), words.rend(), std::back_inserter(last_first), shield);
  try {
    program.parse(last_first);
  } catch (const CLI::ParseError& cause) {
    if (cause.get_exit_code() != 0) throw usage_error(program, cause, words);
    program.exit(cause);
    return nullptr;
  }
  if (!fault.empty()) throw Error(RDZV_INVALID_ARGUMENT, fault);
  return &find_command(program.get_subcommands().at(0)->get_name());
}

}  // namespace rdzv::cli
