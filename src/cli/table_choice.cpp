#include "cli/table_choice.hpp"

#include <filesystem>
#include <set>

#include "cli/console.hpp"
#include "core/error.hpp"
#include "core/file.hpp"

namespace fmha {
namespace {

void note_unused_entries(const TuningTable& table, const std::vector<Product>& products, const DeviceSpec& device) {
  std::set<std::string> seen;
  for (const Product& product : products)
    for (const Problem& problem : product.problems) {
      const auto entry = table.entries.find(id_of(problem));
      if (entry == table.entries.end() || !seen.insert(entry->first).second) continue;
      if (const auto refusal = check_variant(entry->second.variant, problem, device))
        note(fmt::format("--tuning-table: the entry for {} is passed over: {}", entry->first, refusal->reason));
    }
  if (seen.empty() && !products.empty() && !products.front().problems.empty())
    note(fmt::format("--tuning-table: it has no entry for {} or any other problem of this run",
                     id_of(products.front().problems.front())));
}

}  // namespace

std::vector<TuningTable> read_tables(const std::string& choice) {
  if (choice == kNoTables) return {};
  std::vector<TuningTable> tables = builtin_tables();
  if (!choice.empty()) tables.insert(tables.begin(), TuningTable::parse(read_file(choice), choice));
  return tables;
}

void record_table(const std::string& choice, const std::vector<TuningTable>& tables,
                  const std::vector<Product>& products, Report& report) {
  if (choice.empty()) return;
  report.method["tuning-table"] = choice == kNoTables ? choice : std::filesystem::absolute(choice).string();
  if (choice == kNoTables) return;
  const TuningTable& own = tables.front();
  const DeviceSpec& device = report.environment.devices.front();
  if (!own.holds_for(device))
    throw InputError("--tuning-table: {} is for {}, and this is {}: make one with 'fmha-bench tune'", choice,
                     own.device.name, report.device_name());
  note_unused_entries(own, products, device);
}

}  // namespace fmha
