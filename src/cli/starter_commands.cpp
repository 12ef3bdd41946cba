// `new` and `export`: the commands that write a kernel for the user to edit.
#include <filesystem>

#include "candidates/builtin/family.hpp"
#include "candidates/manifest/export.hpp"
#include "candidates/starters/starters.hpp"
#include "cli/command.hpp"
#include "cli/options.hpp"
#include "config/expand.hpp"
#include "config/flags.hpp"
#include "config/kernel_file.hpp"
#include "config/model.hpp"
#include "core/console.hpp"
#include "core/file.hpp"
#include "core/text.hpp"
#include "sweep/cases.hpp"
#include "sweep/commands.hpp"

namespace fmha {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExportedKeys = "512";  // where --sk is not given: the last of its defaults

Flag force_flag() { return {"force", "", "Replace files that are already there", "Output"}; }

/// Writes all or, if that would lose a user's edits, none.
void write_folder(const Arguments& arguments, const EmbeddedFiles& files) {
  const fs::path folder = arguments.operands.front();
  for (const auto& [name, text] : files) {
    const fs::path path = folder / name;
    if (std::error_code ignored; fs::exists(path, ignored) && !arguments.is_on("force") && read_file(path) != text)
      throw InputError("{} exists: choose another folder, or add --force to replace it", path.string());
  }
  for (const auto& [name, text] : files) {
    const fs::path path = folder / name;
    std::error_code failure;
    fs::create_directories(path.parent_path(), failure);
    if (failure) throw InputError("cannot make the folder {}: {}", path.parent_path().string(), failure.message());
    write_file_atomically(path, text);
  }
  note(fmt::format("wrote {} files into {}; run the kernel with:", files.size(), folder.string()));
}

std::vector<std::string> starter_names() {
  std::vector<std::string> names;
  for (const Starter& starter : starters()) names.emplace_back(starter.name);
  return names;
}

Exit run_new(const Arguments& arguments) {
  const Setting* kind = arguments.find("template");
  const Starter& starter = starters()[kind != nullptr ? kind->parse_choice(kind->only(), starter_names()) : 0];
  write_folder(arguments, files_of(starter));
  print(fmt::format("cd {}\n{}\n", shell_quote(arguments.operands.front()), starter.commands));
  return Exit::kPassed;
}

Product one_case(const Settings& settings, const Registry& registry) {
  Settings defaults;
  if (settings.find("kv-lens") == nullptr && settings.find("q-lens") == nullptr)
    defaults.add(*find_key("sk"), {"--sk", {std::string(kExportedKeys)}});
  const std::vector<Product> products = expand(apply_models(defaults.overridden_by(settings)));
  const Product& first = products.front();
  registry.require_tuning_axes({settings}, products);
  if (products.size() * first.problems.size() * first.tunings.size() * registry.names_matching(first.kernels).size() >
      1)
    throw InputError("export writes one kernel for one case: give each flag one value");
  return first;
}

/// With no --device, a kernel that is named is planned for the card that it was written for.
DeviceSpec device_for(const std::string& kernel, const Settings& settings, const Arguments& arguments) {
  if (const Family* family = find_family(kernel); family != nullptr && settings.find("device") == nullptr)
    return simulator_spec(family->archs.front());
  return Session(session_options(settings, arguments), nullptr).device();
}

Exit run_export(const Arguments& arguments) {
  const Settings settings = settings_of(arguments);
  const Registry registry;
  const Product product = one_case(settings, registry);
  const std::string kernel = registry.names_matching(product.kernels).front();
  if (kernel == kPeerKernel) product.kernels.fail("only a built-in kernel has a source to export");
  const DeviceSpec device = device_for(kernel, settings, arguments);
  const Case planned = plan_cases({product}, registry, {device}, builtin_tables()).front().front();
  if (planned.refusal) throw InputError("{} cannot run this: {}", planned.kernel, planned.refusal->reason);
  const Problem& problem = product.problems.front();
  const OrUnsupported<Plan> plan =
      make_plan(*find_family(planned.kernel), problem, planned.request.for_planner(), device);
  write_folder(arguments, exported_files(planned.kernel, *plan, problem, device.arch));
  std::vector<std::string> words = flags_for(problem);
  const KernelFile manifest{.path = fs::path(arguments.operands.front()) / (planned.kernel + ".json")};
  words.insert(words.end(), {"--kernel", manifest.text(), "--device", device.id});
  print(command_line(std::move(words), {}) + "\n");
  return Exit::kPassed;
}

Flags case_flags() {
  Flags flags = key_flags();
  std::erase_if(flags, [](const Flag& flag) { return !find_key(flag.name)->is_axis() && flag.name != "device"; });
  return flags;
}

}  // namespace

Command new_command() {
  return {.name = "new",
          .summary = "Write a small kernel of your own to start from",
          .operands = "DIR",
          .min_operands = 1,
          .max_operands = 1,
          .flags = {{"template", "NAME", fmt::format("{} [{}]", join(starter_names(), ", "), starters().front().name),
                     "Output"},
                    force_flag()},
          .examples =
              "  fmha-bench new mine && fmha-bench --kernel mine/mine.json\n  fmha-bench new mine --template triton",
          .run = run_new};
}

Command export_command() {
  return {.name = "export",
          .summary = "Write a built-in kernel's source, PTX and manifest for one case",
          .operands = "DIR",
          .min_operands = 1,
          .max_operands = 1,
          .flags = case_flags() + Flags{force_flag()},
          .examples = "  fmha-bench export copy --kernel sm100-6warp --hd 128 --sk 512",
          .run = run_export};
}

}  // namespace fmha
