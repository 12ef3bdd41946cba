#include "sweep/tuning/table_choice.hpp"

#include <filesystem>
#include <set>

#include "core/console.hpp"
#include "core/error.hpp"
#include "core/file.hpp"

namespace fmha {

TableChoice::TableChoice(std::string choice) : choice_(std::move(choice)) {
  if (choice_ == kNoTables) return;
  tables_ = builtin_tables();
  if (!choice_.empty()) tables_.insert(tables_.begin(), TuningTable::parse(read_file(choice_), choice_));
}

void TableChoice::record(Report& report) const {
  if (choice_.empty()) return;
  report.method["tuning-table"] = choice_ == kNoTables ? choice_ : std::filesystem::absolute(choice_).string();
  if (choice_ == kNoTables) return;
  const TuningTable& own = tables_.front();
  const DeviceSpec& device = report.environment.devices.front();
  if (!own.holds_for(device))
    throw InputError("--tuning-table: {} is for {}, and this is {}: make one with 'fmha-bench tune'", choice_,
                     own.device.name, report.device_name());
}

void TableChoice::note_unused_entries(const std::vector<CaseGroup>& groups, const DeviceSpec& device) const {
  if (choice_.empty() || choice_ == kNoTables || groups.empty()) return;
  const TuningTable& own = tables_.front();
  std::set<std::string> seen;
  for (const CaseGroup& group : groups) {
    const Problem& problem = group.front().problem.value();
    const auto entry = own.entries.find(id_of(problem));
    if (entry == own.entries.end() || !seen.insert(entry->first).second) continue;
    if (const auto refusal = check_variant(entry->second.variant, problem, device))
      note(fmt::format("--tuning-table: the entry for {} is passed over: {}", entry->first, refusal->reason));
  }
  if (seen.empty())
    note(fmt::format("--tuning-table: it has no entry for {} or any other problem of this run",
                     id_of(groups.front().front().problem.value())));
}

}  // namespace fmha
