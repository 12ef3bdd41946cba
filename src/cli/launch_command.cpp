#include <filesystem>

#include "candidates/manifest/manifest.hpp"
#include "cli/command.hpp"
#include "cli/inspect_options.hpp"
#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "config/json_node.hpp"
#include "core/safetensors.hpp"
#include "device/compile/compiler.hpp"
#include "run/launch.hpp"
#include "sweep/commands.hpp"
#include "sweep/running.hpp"

namespace fmha {
namespace {

std::vector<std::string> tensor_names(const std::string& load_path) {
  std::vector<std::string> names;
  if (load_path.empty()) return names;
  const SafetensorsFile file(load_path);
  for (const TensorInfo& tensor : file.tensors()) names.push_back(tensor.name);
  return names;
}

Method method_of_launch(const RunOptions& options, const Capabilities& device) {
  Method method = method_of(options, device);
  std::erase_if(method, [](const auto& flag) {
    return flag.first != "load" && flag.first != "allow" && !flag.first.starts_with("schedule");
  });
  if (device.has_seeded_schedules) method.merge(method_of_predictions(options));
  return method;
}

Case case_for(const std::string& manifest, const Plan& plan, const Session& session, const Method& method) {
  const std::string& kernel = plan.launches.front().kernel.entry;
  return {.id = std::filesystem::path(manifest).stem(),
          .kernel = kernel,
          .request = {.kernel = kernel},
          .repro = command_line({"launch", manifest, "--device", session.device().id}, method)};
}

Exit launch(const Arguments& arguments) {
  const std::string& manifest = arguments.operands.front();
  const Settings settings = settings_of(arguments);
  const RunOptions options = run_options(settings, arguments);
  const SessionOptions where = session_options(settings, arguments, false);
  if (!options.dump_path.empty() && options.load_path.empty())
    throw InputError("--dump writes the tensors of --load: give both");
  const Manifest launches =
      parse_manifest(read_file(manifest, kMaxConfigBytes), manifest, tensor_names(options.load_path));
  const Destinations destinations(arguments,
                                  {manifest, options.load_path, arguments.text("calibration"), options.dump_path,
                                   options.inspect_dump_path, where.simulator.trace_path});

  Session session(where,
                  [&](std::shared_ptr<Device> device) { return launch_runner(std::move(device), launches, options); });
  session.announce();
  const Capabilities device = session.device().capabilities();
  Report report = session.new_report(method_of_launch(options, device));
  report.coverage = {.total = 1, .planned = 1};
  for (const Launch& one : launches.plan.launches) {
    if (one.kernel.path.ends_with(".cubin") && !device.runs_cubins)
      throw InputError("{}: the simulator runs PTX, not a cubin: give the .ptx or .cu file", one.kernel.path);
    if (one.kernel.path.ends_with(".cu")) report.environment.nvrtc_version = nvrtc_version(session.device().arch);
  }

  const bool finished =
      run_groups(session, {{case_for(manifest, launches.plan, session, report.method)}}, options, report);
  if (!finished) return destinations.publish_interrupted(report);
  destinations.publish(report);
  return exit_for(report);
}

}  // namespace

Command launch_command() {
  const Flags files{{"load", "FILE", "A safetensors file; each of its tensors is a buffer", "Buffers"},
                    {"dump", "FILE", "Write those tensors as the launches left them", "Buffers"}};
  return {.name = "launch",
          .summary = "Run any kernel from a manifest, on a GPU or on the simulator",
          .operands = "MANIFEST.json",
          .min_operands = 1,
          .max_operands = 1,
          .flags = files +
                   key_flags({"schedules", "schedule-seed", "device", "timeout", "no-timing", "predict-only", "cache",
                              "duty"}) +
                   session_flags() + inspect_flags() + Destinations::flags(),
          .examples =
              "  fmha-bench launch gemm.json --load in.safetensors --dump out.safetensors\n"
              "  fmha-bench launch gemm.json --load in.safetensors --device sim:sm90 --schedules 8 --trace trace.json",
          .run = launch};
}

}  // namespace fmha
