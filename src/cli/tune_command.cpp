#include "candidates/registry/registry.hpp"
#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "sweep/tuning/tuner.hpp"

namespace fmha {
namespace {

Exit run_tune(const Arguments& arguments) {
  const Config config = config_of(arguments);
  const Settings flags = settings_of(arguments);
  const Settings shared = config.shared.overridden_by(flags);
  const std::vector<Settings> sources = config.products(flags);
  TuneRequest request{.products = expand(sources),
                      .run = run_options(shared, arguments),
                      .session = session_options(shared, arguments),
                      .table_path = arguments.text("output"),
                      .by_prediction = is_by_prediction(arguments),
                      .is_dry_run = arguments.is_on("dry-run")};
  Registry().require_tuning_axes(sources, request.products);
  if (!request.run.timing || !request.run.load_path.empty())
    throw InputError("tune takes neither --no-timing nor --load");
  if (request.run.predicts_only && !request.by_prediction)
    throw InputError("--predict-only needs --by prediction here");
  request.session.needs_predictions |= request.by_prediction;
  if (const Setting* output = arguments.find("output")) require_output_path(*output, arguments.operands);
  if (const Setting* rounds = arguments.find("rounds")) request.rounds = rounds->integer(1);
  if (const Setting* axes = arguments.find("axes")) request.axes = *axes;

  const TuneOutcome outcome = tune(request);
  if (outcome == TuneOutcome::kInterrupted) return Exit::kInterrupted;
  return outcome == TuneOutcome::kDone ? Exit::kPassed : Exit::kFailed;
}

}  // namespace

Command tune_command() {
  const std::string group = "Search";
  const Flags own{
      {"output", "FILE", "The table to write, or to add to; --tuning-table reads it", group},
      {"axes", "LIST", "Tuning axes to search along [all but run_blocks and sms; none if tunings are listed]", group},
      {"rounds", "N", fmt::format("The most rounds against neighbouring tunings [{}]", TuneRequest().rounds), group},
      by_flag(group),
      {"calibration", "FILE", "A file from 'calibrate', for --by prediction", group},
      {"dry-run", "", "List the first round", group},
  };
  return {.name = "tune",
          .summary = "Search for faster tunings of the built-in kernels, and write a table that 'auto' uses",
          .operands = "[CONFIG]",
          .max_operands = 1,
          .flags = own + key_flags(),
          .examples =
              "  fmha-bench tune --model llama3-8b --sk 4k --output mine.json\n"
              "  fmha-bench tune peers-decode --axes splits,stages --output mine.json",
          .run = run_tune};
}

}  // namespace fmha
