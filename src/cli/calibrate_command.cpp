#include "calibration/measure.hpp"
#include "calibration/solver.hpp"
#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "core/console.hpp"
#include "core/file.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

int gpu_number(const Arguments& arguments) {
  const Setting* device = arguments.find("device");
  const DeviceChoice choice = DeviceChoice::parse(device != nullptr ? device->only() : "cuda");
  if (choice.kind == DeviceChoice::Kind::kSimulator || choice.kind == DeviceChoice::Kind::kAllGpus)
    throw InputError("--device: calibrate measures one real card, such as cuda:0");
  return choice.number;
}

prediction::CardModel measured_model(int number) {
  if (const GpuList list = list_gpus(); list.gpus.empty())
    throw EnvironmentError("no GPU: {}. Run calibrate on the card, and bring its file here", list.why_none);
  const std::unique_ptr<Gpu> gpu = open_gpu(number);
  simulator_spec(gpu->spec().arch);  // refuses a card that the simulator cannot play
  prediction::CardModel model = prediction::starting_model(gpu->spec().arch);
  model.name = gpu->spec().name;
  model.sm_count = gpu->spec().sm_count;
  note(fmt::format("measuring {}", model.name));
  model.measurements = calibration::measure(*gpu);
  return model;
}

std::string residual_table(const std::vector<calibration::Residual>& residuals, const prediction::CardModel& model) {
  constexpr std::string_view kRow = "{:<26} {:>12} {:>12} {:>7}  {}\n";
  std::string text = fmt::format(kRow, "microbenchmark", "measured us", "predicted us", "error", "settles");
  for (const calibration::Residual& one : residuals) {
    const std::string settled = one.parameter == nullptr ? ""
                                                         : fmt::format("{} = {:.4g}", one.parameter->name,
                                                                       model.parameters.*one.parameter->value);
    text += fmt::format(kRow, one.name, fmt::format("{:.2f}", one.measured_us), fmt::format("{:.2f}", one.predicted_us),
                        fmt::format("{:+.1f}%", 100 * (one.predicted_us / one.measured_us - 1)), settled);
  }
  return text;
}

Exit calibrate(const Arguments& arguments) {
  const Setting* output = arguments.find("output");
  if (output == nullptr) throw InputError("name the file to write: fmha-bench calibrate --output card.json");
  require_output_path(*output, arguments.operands);
  if (!arguments.operands.empty() && arguments.find("device") != nullptr)
    throw InputError("--device: the times come from {}, so no card is used", arguments.operands.front());
  prediction::CardModel model = arguments.operands.empty() ? measured_model(gpu_number(arguments))
                                                           : prediction::read_model(arguments.operands.front());
  if (model.measurements.empty())
    throw InputError("{} has no measurements: run calibrate on the card", printable(model.name));

  note("replaying the microbenchmarks on the simulator, which takes about a minute");
  const std::vector<calibration::Residual> residuals = calibration::solve(model);
  model.accuracy = "Its error on whole kernels is not known.";
  write_file_atomically(output->only(), prediction::json_of(model));
  print(residual_table(residuals, model));
  note(fmt::format("to predict with it, add --device sim:sm{} --calibration {}", model.arch,
                   shell_quote(output->only())));
  return Exit::kPassed;
}

}  // namespace

Command calibrate_command() {
  const std::string group = "Calibration";
  return {.name = "calibrate",
          .summary = "Time microbenchmarks on a card, and write the timing model's parameters for it",
          .operands = "[CALIBRATION.json]",
          .max_operands = 1,
          .flags = {{"output", "FILE", "The calibration to write; --calibration reads it", group},
                    {"device", "cuda:N", "The card to measure [cuda:0]", group}},
          .examples =
              "  fmha-bench calibrate --output card.json\n"
              "  fmha-bench calibrate card.json --output new.json   # from the times in an earlier file, with no card",
          .run = calibrate};
}

}  // namespace fmha
