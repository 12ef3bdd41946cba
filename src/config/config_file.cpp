#include "config/config_file.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "config/json_node.hpp"
#include "config/kernel_file.hpp"
#include "config/model.hpp"
#include "core/console.hpp"
#include "core/embedded.hpp"
#include "core/error.hpp"
#include "core/file.hpp"
#include "core/text.hpp"
#include "core/timing.hpp"

namespace fmha {

/// configs/*.json, as the build embeds them.
const EmbeddedFiles& embedded_configs();

namespace {

namespace fs = std::filesystem;

const Key& key_of(const JsonNode& member) {
  if (const Key* key = find_key(member.key)) return *key;
  std::vector<std::string> names{"cases"};
  for (const Key& key : keys()) names.push_back(replace_all(key.name, "-", "_"));
  member.fail("unknown key; " + suggest(member.key, names));
}

std::vector<std::string> kernels_from(const fs::path& folder, const Setting& kernels) {
  std::vector<std::string> words = kernels.words();
  for (std::string& word : words)
    if (std::optional<KernelFile> file = KernelFile::parse(word)) {
      file->path = folder / file->path;
      word = file->text();
    }
  return words;
}

/// Other paths are relative to the config. A model's is looked for there too, but in the working directory first.
std::vector<std::string> models_from(const fs::path& folder, const Setting& models) {
  std::vector<std::string> words = models.words();
  for (std::string& word : words) {
    const std::optional<std::string> here = model_file(word), beside = model_file(folder / word);
    if (is_preset(word) || !beside) continue;
    if (!here)
      word = *beside;
    else if (read_file(*here, kMaxConfigBytes) != read_file(*beside, kMaxConfigBytes))
      note(fmt::format("{}: this reads {} from the working directory, and not {} beside the config, which differs",
                       models.origin, *here, *beside));
  }
  return words;
}

void add_member(Settings& settings, const JsonNode& member, const fs::path& folder) {
  const Key& key = key_of(member);
  if (member.kind == JsonNode::Kind::kNull) return;
  if (key.name == "tuning" && member.kind == JsonNode::Kind::kObject) {
    for (const JsonNode& axis : member.members())
      if (axis.kind != JsonNode::Kind::kNull) settings.add_tuning(axis.key, axis.setting());
    return;
  }
  Setting setting = member.setting();
  if (key.name == "load")
    for (std::string& text : setting.texts)
      if (!enum_named<Duty>(to_lower(text))) text = folder / text;
  if (key.name == "kernel") setting.texts = kernels_from(folder, setting);
  if (key.name == "model") setting.texts = models_from(folder, setting);
  settings.add(key, setting);
}

std::vector<Settings> read_cases(const JsonNode& list, const fs::path& folder) {
  if (list.items().empty()) list.fail("the list of cases is empty");
  std::vector<Settings> cases;
  for (const JsonNode& item : list.items()) {
    Settings& settings = cases.emplace_back();
    for (const JsonNode& member : item.members()) {
      if (plain_name(member.key) == "cases") member.fail("a case cannot hold cases");
      if (!key_of(member).is_axis()) member.fail("this holds for the whole run: move it out of the case");
      add_member(settings, member, folder);
    }
  }
  return cases;
}

void check_schema(const JsonNode& member) {
  if (member.integer(1) != 1) member.fail("this config needs a newer fmha-bench: this one reads schema 1");
}

}  // namespace

std::vector<Settings> Config::products(const Settings& flags) const {
  const auto require_few = [](size_t count) {
    if (count > size_t{kMaxResults})
      throw InputError("the sweep has more cases than the limit of {}: name fewer models or cases", kMaxResults);
  };
  // Cases that inherit the same models have as many products each, so those are counted before any is kept.
  const auto is_own = [](const Settings& one) {
    return one.find("model") != nullptr || one.find("tp") != nullptr || one.find("phase") != nullptr;
  };
  if (const auto first = std::ranges::find_if_not(cases, is_own); first != cases.end())
    require_few(apply_models(shared.overridden_by(*first).overridden_by(flags)).size() *
                (cases.size() - std::ranges::count_if(cases, is_own)));
  std::vector<Settings> all;
  for (const Settings& one : cases.empty() ? std::vector<Settings>(1) : cases) {
    std::ranges::move(apply_models(shared.overridden_by(one).overridden_by(flags)), std::back_inserter(all));
    require_few(all.size());
  }
  return all;
}

std::vector<std::string> Config::model_files(const Settings& flags) const {
  std::vector<std::string> files;
  const auto add = [&](const Settings& settings) {
    if (const Setting* models = settings.find("model"))
      for (const std::string& word : models->words())
        if (const std::optional<std::string> path = model_file(word)) files.push_back(*path);
  };
  add(flags);
  add(shared);
  std::ranges::for_each(cases, add);
  return files;
}

Config parse_config(std::string_view bytes, const std::string& source) {
  const JsonNode root = parse_json(bytes, source);
  const fs::path folder = fs::path(source).parent_path();
  if (root.kind == JsonNode::Kind::kList) return {.cases = read_cases(root, folder)};
  if (root.find("results") != nullptr) root.fail("this is a report, not a config: see 'fmha-bench report --help'");
  if (root.find("entry") != nullptr)
    root.fail("this is a manifest, not a config: give it to --kernel, or to 'fmha-bench launch'");

  Config config;
  for (const JsonNode& member : root.members()) {
    const std::string name = plain_name(member.key);
    if (name == "cases" && !config.cases.empty()) member.fail("the cases are given twice: keep one list");
    if (name == "cases")
      config.cases = read_cases(member, folder);
    else if (name == "schema")
      check_schema(member);
    else
      add_member(config.shared, member, folder);
  }
  return config;
}

Config read_config(const std::string& path_or_name) {
  std::error_code ignored;
  if (!fs::exists(path_or_name, ignored) || fs::is_directory(path_or_name, ignored))
    for (const BuiltinConfig& builtin : builtin_configs())
      if (path_or_name == builtin.name || path_or_name == builtin.name + ".json") {
        Config config = parse_config(builtin.text, builtin.name);
        config.is_builtin = true;
        return config;
      }
  return parse_config(read_file(path_or_name, kMaxConfigBytes), path_or_name);
}

std::vector<BuiltinConfig> builtin_configs() {
  constexpr std::string_view kCommentMark = "// ";
  std::vector<BuiltinConfig> configs;
  for (const auto& [path, text] : embedded_configs()) {
    const std::string first_line = text.substr(0, text.find('\n'));
    configs.push_back({.name = fs::path(path).stem(),
                       .summary = first_line.starts_with(kCommentMark) ? first_line.substr(kCommentMark.size()) : "",
                       .text = text});
  }
  return configs;
}

}  // namespace fmha
