#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/finding.hpp"

namespace fmha {

/// Where `--inspect` looks. Visits and launches count from 1.
struct InspectRequest {
  std::string file;  ///< the end of a path, in whole names
  int line = 0;
  std::optional<std::array<uint32_t, 3>> block;  ///< the first that makes the visit, if absent
  std::optional<int> warp;                       ///< likewise
  int64_t visit = 1;
  int64_t launch = 1;  ///< among those of kernels that have the line
};

/// An operand of an MMA, a tile of shared memory, or a run of tensor memory's columns.
struct InspectedMatrix {
  std::string name;  ///< as in the tensor file: "a", "shared.0x400", "tmem.128"
  std::string description;
  int64_t rows = 0;
  int64_t columns = 0;
  double min = 0;  ///< of the finite values
  double max = 0;
  int64_t non_finite = 0;
  std::vector<std::vector<double>> corner;  ///< the first few values of the first few rows
  double scale = 0;                         ///< of the shades: only one value in a hundred is larger
  /// For each row, a character for each value: `a` to `z` up to the scale, `A` to `Z` for negative ones, `0` for zero,
  /// `+` and `-` for the infinities, and `!` for NaN.
  std::vector<std::string> shades;
  std::vector<float> values;  ///< row by row; a report leaves them out

  bool operator==(const InspectedMatrix&) const;
};

InspectedMatrix inspected_matrix(std::string name, std::string description, int64_t columns, std::vector<float> values);

/// Some lanes and columns of tensor memory that one source line wrote last.
struct TmemRegion {
  int64_t first_lane = 0;
  int64_t lanes = 0;
  int64_t first_column = 0;
  int64_t columns = 0;
  std::optional<Site> writer;  ///< absent for cells that are allocated but were never written
  std::string type;            ///< empty if it is not known

  bool operator==(const TmemRegion&) const = default;
};

/// A descriptor or a barrier, in words.
struct InspectedState {
  std::string name;
  std::string state;

  bool operator==(const InspectedState&) const = default;
};

/// What one CTA held just after a warp had executed an instruction.
struct Inspection {
  /// By how near a launch came.
  enum class Status : uint8_t { kNoLine, kOtherLaunch, kNotReached, kRecorded };

  Status status = Status::kNoLine;
  std::string reason;  ///< why nothing was recorded
  Site site;
  int64_t visit = 0;
  int64_t visits = 0;  ///< that the warp made in all
  std::vector<InspectedState> descriptors;
  std::vector<InspectedState> barriers;
  std::vector<TmemRegion> tmem;
  std::vector<InspectedMatrix> matrices;
  std::string dump_path;  ///< where the values were saved

  bool is_recorded() const { return status == Status::kRecorded; }
  bool operator==(const Inspection&) const = default;
};

constexpr std::string_view name_of(Inspection::Status status) {
  switch (status) {
    case Inspection::Status::kNoLine: return "no-line";
    case Inspection::Status::kOtherLaunch: return "other-launch";
    case Inspection::Status::kNotReached: return "not-reached";
    case Inspection::Status::kRecorded: return "recorded";
  }
  return "";
}

/// Counts a launch whose kernel has the line, and empties its inspection unless it is the wanted one.
void count_launch(Inspection& inspection, int64_t wanted, int64_t& launches);
/// Keeps the first record, or else the best reason for having none.
void keep_nearest(std::optional<Inspection>& kept, std::optional<Inspection> fresh);
/// Writes a record's matrices as safetensors, unless `path` is empty or they have been saved.
void save_values(Inspection& inspection, const std::string& path);

}  // namespace fmha
