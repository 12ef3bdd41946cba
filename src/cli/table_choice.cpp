#include "cli/table_choice.hpp"

#include <filesystem>
#include <set>

#include "cli/console.hpp"
#include "core/error.hpp"
#include "core/file.hpp"

namespace fmha {

std::vector<TuningTable> read_tables(const std::string& choice) {
  if (choice == kNoTables) return {};
  std::vector<TuningTable> tables = builtin_tables();
  if (!choice.empty()) tables.insert(tables.begin(), TuningTable::parse(read_file(choice), choice));
  return tables;
}

void record_table(const std::string& choice, const std::vector<TuningTable>& tables, Report& report) {
  if (choice.empty()) return;
  report.method["tuning-table"] = choice == kNoTables ? choice : std::filesystem::absolute(choice).string();
  if (choice == kNoTables) return;
  const TuningTable& own = tables.front();
  const DeviceSpec& device = report.environment.devices.front();
  if (!own.holds_for(device))
    throw InputError("--tuning-table: {} is for {}, and this is {}: make one with 'fmha-bench tune'", choice,
                     own.device.name, report.device_name());
}

void note_unused_entries(const std::string& choice, const std::vector<TuningTable>& tables,
                         const std::vector<Batch>& batches, const DeviceSpec& device) {
  if (choice.empty() || choice == kNoTables || batches.empty()) return;
  const TuningTable& own = tables.front();
  std::set<std::string> seen;
  for (const Batch& batch : batches) {
    const Problem& problem = batch.front().problem.value();
    const auto entry = own.entries.find(id_of(problem));
    if (entry == own.entries.end() || !seen.insert(entry->first).second) continue;
    if (const auto refusal = check_variant(entry->second.variant, problem, device))
      note(fmt::format("--tuning-table: the entry for {} is passed over: {}", entry->first, refusal->reason));
  }
  if (seen.empty())
    note(fmt::format("--tuning-table: it has no entry for {} or any other problem of this run",
                     id_of(batches.front().front().problem.value())));
}

}  // namespace fmha
