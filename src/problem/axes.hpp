#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "problem/axis_type.hpp"

namespace fmha {

/// A word with which a kernel declares that it takes some values of an axis. It gets no problem with an undeclared one.
struct FeatureWord {
  std::string_view word;
  std::string_view phrase;  ///< completes "it does not take ..."
  /// The one value that it stands for, so that a value which is added later needs a word of its own. An axis of
  /// numbers leaves this empty, and the word then stands for all but the default.
  std::string_view value;
};

/// One axis of Problem. Flags, configs, ids, commands, reports, tensor files, shrinking and plug-ins all follow this.
struct Axis {
  /// What a tensor file knows of an axis.
  enum class InFile : uint8_t { kMetadata, kTensors, kNothing };

  std::string name;  ///< as reports and plug-ins have it: "kv_heads"
  AxisType type;
  std::string help;
  std::vector<std::string> aliases;
  std::string fallback;  ///< the words that stand in for a missing flag
  std::string leader;    ///< the axis that this one can follow: its name is then a value
  /// The axis's part of an id, with "{}" for the value. An axis at its default has no part, unless `is_always_named`.
  std::string id_part;
  bool is_always_named = false;
  InFile in_file = InFile::kMetadata;
  std::vector<FeatureWord> features;

  /// Without its dashes: "kv-heads".
  std::string flag() const;
  bool is_switch() const;
  bool is_numeric() const;
  /// Its values are expressions, which commas do not separate.
  bool is_text() const { return std::holds_alternative<std::string>(type.get({})); }
  bool follows_by_default() const { return !leader.empty() && fallback == leader; }

  std::string text(const Problem& problem) const { return text_of(type.get(problem)); }
  /// The leader's value if it follows one by default, and else that of Problem{}.
  AxisValue default_in(const Problem& problem) const;
  bool is_default(const Problem& problem) const { return type.get(problem) == default_in(problem); }

  /// One for each value of the setting. Throws InputError.
  std::vector<ProblemChange> changes(const Setting& setting) const;
};

/// In the order of an id's parts.
std::span<const Axis> axes();

const Axis& axis_named(std::string_view name);

/// The axes that are named, then all the others. Where users can see an order, this keeps it as it was released, and
/// puts later axes at the end.
std::vector<const Axis*> axes_starting_with(std::initializer_list<std::string_view> names);

/// Why the values of a problem's axes cannot go together.
struct Conflict {
  const Axis* axis;  ///< the one to blame, or null
  std::string reason;
};

std::optional<Conflict> conflict_in(const Problem& problem);

}  // namespace fmha
