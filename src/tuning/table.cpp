#include "tuning/table.hpp"

#include <fmt/core.h>

#include "candidates/builtin/family.hpp"
#include "config/json_node.hpp"
#include "core/embedded.hpp"
#include "core/text.hpp"
#include "results/json.hpp"

namespace fmha {

/// configs/tuning/*.json, as the build embeds them.
const EmbeddedFiles& embedded_tables();

namespace {

constexpr int64_t kTableSchema = 1;

DeviceSpec read_device(const JsonNode& node) {
  node.allow_only({"name", "arch", "sm_count"});
  return {.name = node.at("name").scalar(),
          .arch = static_cast<int>(node.at("arch").integer(1)),
          .sm_count = static_cast<int>(node.at("sm_count").integer(1))};
}

TuningTable::Entry read_entry(const JsonNode& node) {
  node.allow_only({"kernel", "tuning", "speedup"});
  TuningTable::Entry entry{{node.at("kernel").scalar()}};
  for (const JsonNode& axis : node.at("tuning").members()) entry.variant.tuning[axis.key] = axis.integer(0);
  if (const JsonNode* speedup = node.find("speedup"))
    entry.speedup = speedup->setting().parse_number(speedup->scalar());
  return entry;
}

std::string json_of(const TuningTable::Entry& entry) {
  std::vector<std::string> axes;
  for (const auto& [name, value] : entry.variant.tuning)
    axes.push_back(fmt::format("{}: {}", json_string(name), value));
  return fmt::format(R"({{"kernel": {}, "tuning": {{{}}}, "speedup": {:.3f}}})", json_string(entry.variant.kernel),
                     join(axes, ", "), entry.speedup);
}

}  // namespace

TuningTable TuningTable::parse(std::string_view bytes, const std::string& path) {
  const JsonNode root = parse_json(bytes, path);
  if (root.find("entries") == nullptr) root.fail("this is not a tuning table, as 'fmha-bench tune' writes them");
  if (root.at("schema").integer(1) > kTableSchema)
    root.at("schema").fail(fmt::format("this table needs a newer fmha-bench: this one reads schema {}", kTableSchema));
  root.allow_only({"schema", "device", "entries"});
  TuningTable table{.device = read_device(root.at("device"))};
  for (const JsonNode& entry : root.at("entries").members()) table.entries[entry.key] = read_entry(entry);
  return table;
}

std::string TuningTable::json() const {
  std::vector<std::string> lines;
  for (const auto& [id, entry] : entries) lines.push_back(fmt::format("\n    {}: {}", json_string(id), json_of(entry)));
  return fmt::format(R"({{
  "schema": {},
  "device": {{"name": {}, "arch": {}, "sm_count": {}}},
  "entries": {{{}
  }}
}}
)",
                     kTableSchema, json_string(device.name), device.arch, device.sm_count, join(lines, ","));
}

bool TuningTable::holds_for(const DeviceSpec& other) const {
  return other.simulated ? device.arch == other.arch && device.sm_count == other.sm_count : device.name == other.name;
}

std::vector<TuningTable> builtin_tables() {
  std::vector<TuningTable> tables;
  for (const auto& [path, text] : embedded_tables()) tables.push_back(TuningTable::parse(text, path));
  return tables;
}

std::optional<Unsupported> check_variant(const Variant& variant, const Problem& problem, const DeviceSpec& device) {
  const Family* family = find_family(variant.kernel);
  if (family == nullptr) return unsupported("there is no built-in kernel '{}'", variant.kernel);
  const OrUnsupported<Plan> plan = make_plan(*family, problem, variant.tuning, device);
  return plan ? std::nullopt : std::optional(plan.why());
}

std::optional<Variant> look_up(const std::vector<TuningTable>& tables, const Problem& problem,
                               const DeviceSpec& device) {
  for (const TuningTable& table : tables) {
    const auto entry = table.entries.find(id_of(problem));
    if (entry == table.entries.end() || !table.holds_for(device)) continue;
    if (!check_variant(entry->second.variant, problem, device)) return entry->second.variant;
  }
  return std::nullopt;
}

}  // namespace fmha
