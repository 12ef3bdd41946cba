#include "cli/parser.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cctype>
#include <span>

#include "core/console.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "results/report.hpp"

namespace fmha {
namespace {

constexpr size_t kHelpColumn = 28;

std::string program_of(const Command& command) { return std::string(trim("fmha-bench " + command.name)); }

/// Each flag under its own name only; aliases follow its description.
class HelpFormatter : public CLI::Formatter {
 public:
  explicit HelpFormatter(const Command& command) : command_(command) { column_width(kHelpColumn); }

  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    std::string usage = fmt::format("\nUsage: {} {} [flags]\n", program_of(command_), command_.operands);
    if (!command_.name.empty()) return usage;
    usage += "       fmha-bench COMMAND --help\n\nCommands:\n";
    for (const Command& other : commands())
      if (!other.name.empty()) usage += fmt::format("  {:<{}}{}\n", other.name, kHelpColumn - 2, other.summary);
    return usage;
  }
  std::string make_positionals(const CLI::App* /*app*/) const override { return ""; }
  std::string make_option_name(const CLI::Option* option, bool /*is_positional*/) const override {
    return option->get_name();
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_option_text().empty() ? "" : " " + option->get_option_text();
  }

 private:
  const Command& command_;
};

void add_flag(CLI::App& app, const Flag& flag) {
  std::string names = "--" + flag.name;
  for (const std::string& alias : flag.aliases) names += ",--" + alias;
  const std::string help =
      flag.aliases.empty() ? flag.help : fmt::format("{} (also --{})", flag.help, join(flag.aliases, ", --"));
  CLI::Option* option = flag.value_name.empty() ? app.add_flag(names, help) : app.add_option(names, help);
  option->option_text(flag.value_name)->group(flag.group)->take_all();
}

bool looks_like_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && std::isdigit(static_cast<unsigned char>(word[1])) == 0 && word[1] != '.';
}

[[noreturn]] void reject_flag(const Command& command, const std::string& word) {
  std::vector<std::string> names{"--help"};
  for (const Flag& flag : command.flags) {
    names.push_back("--" + flag.name);
    for (const std::string& alias : flag.aliases) names.push_back("--" + alias);
  }
  const std::string name = word.substr(0, word.find('='));
  if (const std::optional<std::string> nearest = nearest_name(name, names))
    throw InputError("unknown flag {}; did you mean {}?", name, *nearest);
  throw InputError("unknown flag {}; see '{} --help'", name, program_of(command));
}

void require_operands(const Command& command, const std::vector<std::string>& operands) {
  if (operands.size() < command.min_operands)
    throw InputError("usage: {} {} [flags]", program_of(command), command.operands);
  if (command.name.empty() && operands.size() > 1)
    if (const std::optional<std::string> nearest = nearest_name(operands.front(), command_names()))
      throw InputError("unexpected argument '{}'; did you mean the command '{}'? It comes before any flag",
                       operands.front(), *nearest);
  if (operands.size() > command.max_operands)
    throw InputError("unexpected argument '{}'; usage: {} {} [flags]. A list has commas and no spaces, such as 64,128",
                     operands[command.max_operands], program_of(command), command.operands);
}

Arguments collect(const Command& command, const CLI::App& app) {
  Arguments arguments;
  for (const Flag& flag : command.flags) {
    const Setting setting{"--" + flag.name, app.get_option("--" + flag.name)->results()};
    // CLI11 takes whatever follows a flag for its value.
    for (const std::string& text : setting.texts)
      if (text.starts_with("--")) setting.fail(fmt::format("needs a value before {}", text));
    if (!setting.texts.empty()) arguments.flags.emplace(flag.name, setting);
  }
  bool flags_ended = false;
  for (const std::string& word : app.remaining()) {
    if (!flags_ended && word == "--")
      flags_ended = true;
    else if (!flags_ended && looks_like_flag(word))
      reject_flag(command, word);
    else
      arguments.operands.push_back(word);
  }
  require_operands(command, arguments.operands);
  return arguments;
}

}  // namespace

std::optional<Arguments> parse_arguments(const Command& command, std::vector<std::string> words) {
  CLI::App app(command.summary, program_of(command));
  app.formatter(std::make_shared<HelpFormatter>(command));
  app.footer("Examples:\n" + command.examples);
  app.allow_extras();
  app.set_help_flag("-h,--help", "Show this help");
  app.set_version_flag("--version", "", "Show the version");
  for (const Flag& flag : command.flags) add_flag(app, flag);

  for (std::string& word : std::span(words.begin(), std::ranges::find(words, "--")))
    if (word.starts_with("--")) std::replace(word.begin(), std::ranges::find(word, '='), '_', '-');
  std::ranges::reverse(words);  // CLI11 takes them from the back
  try {
    app.parse(words);
    return collect(command, app);
  } catch (const CLI::CallForHelp&) {
    print(app.help());
  } catch (const CLI::CallForVersion&) {
    print(fmt::format("fmha-bench {}\n", tool_version()));
  } catch (const CLI::ArgumentMismatch& error) {
    const std::string_view message = error.what();
    throw InputError("{}: needs a value", message.substr(0, message.find(':')));
  } catch (const CLI::ParseError& error) {
    throw InputError("{}", error.what());
  }
  return std::nullopt;
}

}  // namespace fmha
