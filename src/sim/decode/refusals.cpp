#include "sim/decode/refusals.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/text.hpp"

namespace fmha::sim {
namespace {

/// An unrolled loop repeats one instruction on hundreds of lines of PTX.
constexpr size_t kMaxPlacesOfRefusal = 8;

using SourcePlace = std::pair<std::string, int>;

SourcePlace place_of_refusal(const RefusedStatement& statement, const Program& program) {
  const ptx::SourceLine in_ptx{program.ptx_path.empty() ? program.entry + ".ptx" : program.ptx_path,
                               statement.ptx_line};
  const ptx::SourceLine source = program.sources.kernel_line(statement.location).value_or(in_ptx);
  return {source.file.substr(source.file.find_last_of('/') + 1), source.line};
}

std::string list_places(const std::set<SourcePlace>& places) {
  std::vector<std::string> names;
  for (const auto& [file, line] : places)
    if (names.size() < kMaxPlacesOfRefusal) names.push_back(fmt::format("{}:{}", file, line));
  if (places.size() > names.size()) names.push_back(fmt::format("and {} more", places.size() - names.size()));
  return join(names, ", ");
}

}  // namespace

std::string describe_refusals(const RefusedStatement& reached, const std::vector<RefusedStatement>& all,
                              const Program& program) {
  std::map<std::pair<std::string, std::string>, std::set<SourcePlace>> others;
  for (const RefusedStatement& each : all) others[{each.mnemonic, each.reason}].insert(place_of_refusal(each, program));
  others[{reached.mnemonic, reached.reason}].erase(place_of_refusal(reached, program));

  std::vector<std::string> items;
  for (const auto& [what, places] : others)
    if (!places.empty()) items.push_back(fmt::format("{} at {} ({})", what.first, list_places(places), what.second));
  return fmt::format("the simulator cannot execute {}: {}{}{}", reached.mnemonic, reached.reason,
                     items.empty() ? "" : ". Nor can it execute these in the same module: ", join(items, "; "));
}

}  // namespace fmha::sim
