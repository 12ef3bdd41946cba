#include "sweep/tuning/table.hpp"

#include <cmath>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "candidates/builtin/family.hpp"
#include "config/json_node.hpp"
#include "core/embedded.hpp"
#include "results/json_layout.hpp"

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
  nlohmann::ordered_json table{
      {"schema", kTableSchema},
      {"device", {{"name", device.name}, {"arch", device.arch}, {"sm_count", device.sm_count}}},
      {"entries", nlohmann::ordered_json::object()}};
  for (const auto& [id, entry] : entries)
    table["entries"][id] = {{"kernel", entry.variant.kernel},
                            {"tuning", entry.variant.tuning},
                            {"speedup", std::round(1000 * entry.speedup) / 1000}};
  return editable_json(table);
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
