#include <csignal>
#include <new>

#include "cli/command.hpp"
#include "cli/parser.hpp"
#include "core/console.hpp"
#include "core/error.hpp"

namespace fmha {
namespace {

Exit dispatch(std::vector<std::string> words) {
  const Command* chosen = &commands().front();
  for (const Command& command : commands())
    if (!command.name.empty() && !words.empty() && words.front() == command.name) chosen = &command;
  if (!chosen->name.empty()) words.erase(words.begin());
  const std::optional<Arguments> arguments = parse_arguments(*chosen, std::move(words));
  return arguments ? chosen->run(*arguments) : Exit::kPassed;
}

Exit fail(std::string_view why, Exit exit) {
  constexpr size_t kMaxBytes = 4000;  // a message may quote any amount of input
  note(fmt::format("error: {}", abbreviated(why, kMaxBytes)));
  return exit;
}

Exit dispatch_or_explain(std::vector<std::string> words) {
  try {
    return dispatch(std::move(words));
  } catch (const InputError& error) {
    return fail(error.what(), Exit::kBadInput);
  } catch (const EnvironmentError& error) {
    return fail(error.what(), Exit::kUnavailable);
  } catch (const std::bad_alloc&) {
    return fail("the host ran out of memory", Exit::kUnavailable);
  } catch (const std::exception& error) {
    return fail(error.what(), Exit::kFailed);
  }
}

}  // namespace
}  // namespace fmha

int main(int argc, char** argv) {
  // A closed pipe or a file-size limit then fails one write, and does not end a sweep with its results unwritten.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(fmha::dispatch_or_explain({argv + 1, argv + argc}));
}
