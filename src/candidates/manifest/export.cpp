#include "candidates/manifest/export.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>

#include "candidates/manifest/argument_writer.hpp"
#include "candidates/plugin/traits.hpp"
#include "core/text.hpp"
#include "device/compile/includes.hpp"
#include "results/json_layout.hpp"
#include "results/report.hpp"

namespace fmha {
namespace {

using Json = nlohmann::ordered_json;

/// The source's folder becomes the root of its includes.
std::string file_of(const KernelSource& source) { return std::filesystem::path(source.path).filename(); }

/// The numbers in the arguments were computed for this very problem.
Json conditions_of(const Problem& problem, int arch) {
  Json conditions = Json::array({fmt::format("arch == {}", arch)});
  for (const auto& [name, value] : fields_of(problem)) {
    const bool is_text = std::holds_alternative<std::string>(value);
    conditions.push_back(fmt::format("{0} == {1}{2}{1}", name, is_text ? "'" : "", text_of(value)));
  }
  return conditions;
}

Json json_of(const Launch& launch, const Plan& plan) {
  Json defines = Json::object(), arguments = Json::array();
  for (const auto& [name, value] : launch.kernel.defines) {
    const bool is_number = value.find_first_not_of("0123456789") == std::string::npos;
    defines[name] = is_number ? Json::parse(value) : Json(fmt::format("'{}'", value));
  }
  for (const Argument& argument : launch.arguments) arguments.push_back(manifest_entry(argument, plan.workspaces));
  Json json{{"source", file_of(launch.kernel)},
            {"entry", launch.kernel.entry},
            {"defines", defines},
            {"grid", launch.shape.grid},
            {"block", launch.shape.block},
            {"cluster", launch.shape.cluster},
            {"shared_bytes", launch.shape.shared_bytes},
            {"args", arguments}};
  if (launch.shape.is_dependent) json["dependent"] = true;
  return json;
}

std::string manifest_of(const std::string& name, const Plan& plan, const Problem& problem, int arch) {
  Json manifest{{"description", fmt::format("{} for {}, with {}", name, id_of(problem), describe(plan.tuning))},
                {"supports", Features::of(problem).words()},
                {"requires", conditions_of(problem, arch)},
                {"hazards", "strict"}};
  for (const Workspace& workspace : plan.workspaces)
    if (workspace.start != Workspace::Start::kContents)
      manifest["workspaces"][workspace.name] = {
          {"bytes", workspace.bytes}, {"start", workspace.start == Workspace::Start::kZero ? "zero" : "anything"}};
  if (plan.launches.size() == 1)
    manifest.update(json_of(plan.launches.front(), plan));
  else
    for (const Launch& launch : plan.launches) manifest["launches"].push_back(json_of(launch, plan));
  return editable_json(manifest);
}

}  // namespace

SourceFiles exported_files(const std::string& name, const Plan& plan, const Problem& problem, int arch) {
  SourceFiles files{{name + ".json", manifest_of(name, plan, problem, arch)}};
  for (const Launch& launch : plan.launches) {
    const KernelSource& source = launch.kernel;
    const std::string& text = embedded_sources().at(source.path);
    files[file_of(source)] = text;
    files[source.entry + ".ptx"] = compile(source, arch).ptx;
    files.merge(includes_of(source.path, text, embedded_sources()).built_in);
  }
  return files;
}

}  // namespace fmha
