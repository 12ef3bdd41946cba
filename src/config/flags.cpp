#include "config/flags.hpp"

#include <fmt/core.h>

#include "config/keys.hpp"
#include "core/setting.hpp"
#include "problem/axes.hpp"

namespace fmha {

std::vector<std::string> flags_for(const Problem& problem) {
  static const std::vector<const Axis*> kOrder =
      axes_starting_with({"hd", "hdv", "batch", "heads", "kv_heads", "sk", "sq", "dtype", "kv_dtype", "mask",
                          "v_layout", "scale", "window", "softcap", "sinks", "page_size", "shared_kv", "topk"});
  std::vector<std::string> flags;
  for (const Axis* axis : kOrder) {
    const std::string& name = axis->name;
    if (problem.is_ragged() && (name == "batch" || name == "sq" || name == "sk")) continue;  // the lengths tell these
    if (axis->is_default(problem) && name != "hd" && name != "sk") continue;
    flags.push_back("--" + axis->flag());
    if (!axis->is_switch()) flags.push_back(axis->text(problem));
  }
  return flags;
}

std::vector<std::string> flags_for(const Tuning& tuning) {
  std::vector<std::string> flags;
  for (const auto& [name, value] : tuning) {
    if (has_own_flag(name))
      flags.insert(flags.end(), {"--" + plain_name(name), std::to_string(value)});
    else
      flags.insert(flags.end(), {"--tuning", fmt::format("{}={}", name, value)});
  }
  return flags;
}

}  // namespace fmha
