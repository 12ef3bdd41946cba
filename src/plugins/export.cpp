#include "plugins/export.hpp"

#include <algorithm>
#include <filesystem>

#include "core/text.hpp"
#include "device/compile/includes.hpp"
#include "plugins/argument_writer.hpp"
#include "plugins/traits.hpp"
#include "results/report.hpp"

namespace fmha {
namespace {

using Lines = std::vector<std::string>;

std::string in_quotes(std::string_view text) { return fmt::format("\"{}\"", text); }
std::string member(std::string_view key, std::string_view value) { return fmt::format("\"{}\": {}", key, value); }
std::string dims_text(const Dim3& dims) { return fmt::format("[{}, {}, {}]", dims[0], dims[1], dims[2]); }

/// The source's folder becomes the root of its includes.
std::string file_of(const KernelSource& source) { return std::filesystem::path(source.path).filename(); }

/// The numbers in the arguments were computed for this very problem.
std::string conditions_of(const Problem& problem, int arch) {
  constexpr size_t kLineBytes = 90;
  Lines lines{in_quotes(fmt::format("arch == {}", arch))};
  for (const auto& [name, value] : fields_of(problem)) {
    const bool is_text = std::holds_alternative<std::string>(value);
    const std::string condition = in_quotes(fmt::format("{0} == {1}{2}{1}", name, is_text ? "'" : "", text_of(value)));
    if (lines.back().size() + condition.size() > kLineBytes)
      lines.push_back(condition);
    else
      lines.back() += ", " + condition;
  }
  return json_block(lines, "[]");
}

Lines members_of(const Launch& launch, const Plan& plan) {
  Lines defines, arguments;
  for (const auto& [name, value] : launch.kernel.defines) {
    const bool is_number = value.find_first_not_of("0123456789") == std::string::npos;
    defines.push_back(member(name, is_number ? value : fmt::format("\"'{}'\"", value)));
  }
  for (const Argument& argument : launch.arguments) arguments.push_back(manifest_entry(argument, plan.workspaces));
  return {member("source", in_quotes(file_of(launch.kernel))),
          member("entry", in_quotes(launch.kernel.entry)),
          member("defines", json_block(defines, "{}")),
          member("grid", dims_text(launch.shape.grid)),
          member("block", dims_text(launch.shape.block)),
          member("cluster", dims_text(launch.shape.cluster)),
          member("shared_bytes", std::to_string(launch.shape.shared_bytes)),
          member("args", json_block(arguments, "[]"))};
}

std::string manifest_of(const std::string& name, const Plan& plan, const Problem& problem, int arch) {
  Lines features = feature_words_of(problem), workspaces, launches;
  for (std::string& feature : features) feature = in_quotes(feature);
  Lines members{
      member("description", in_quotes(fmt::format("{} for {}, with {}", name, id_of(problem), describe(plan.tuning)))),
      member("supports", "[" + join(features, ", ") + "]"), member("requires", conditions_of(problem, arch)),
      member("hazards", in_quotes("strict"))};
  for (const Workspace& workspace : plan.workspaces)
    if (workspace.start != Workspace::Start::kContents)
      workspaces.push_back(fmt::format(R"("{}": {{"bytes": {}, "start": "{}"}})", workspace.name, workspace.bytes,
                                       workspace.start == Workspace::Start::kZero ? "zero" : "anything"));
  if (!workspaces.empty()) members.push_back(member("workspaces", json_block(workspaces, "{}")));
  if (plan.launches.size() == 1) {
    std::ranges::move(members_of(plan.launches.front(), plan), std::back_inserter(members));
  } else {
    for (const Launch& launch : plan.launches) launches.push_back(json_block(members_of(launch, plan), "{}"));
    members.push_back(member("launches", json_block(launches, "[]")));
  }
  return json_block(members, "{}") + "\n";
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
