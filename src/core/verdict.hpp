#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace fmha {

/// One element of an output beside the reference. `got` may be NaN or infinite, and an LSE's `expected` infinite.
struct Element {
  std::string tensor;  ///< "o" or "lse", or a gradient such as "dq"
  int64_t batch = 0;
  int64_t head = 0;
  int64_t row = 0;
  int64_t column = 0;
  double got = 0;
  double expected = 0;
  double bound = 0;

  bool operator==(const Element&) const = default;
};

/// An output beside the reference, on one set of inputs. A ratio is the largest error over its bound; NaN makes it
/// infinite.
struct Comparison {
  std::string inputs;  ///< a pattern's name, "file" or "timed"
  std::string method;  ///< "full", "repeated-rows" or "sampled-rows"
  bool passed = false;
  std::string reason;  ///< empty for a pass
  double cosine = 0;
  double worst_ratio = 0;
  double lse_worst_ratio = 0;
  std::optional<double> gain_ratio;
  int64_t compared_elements = 0;
  int64_t total_elements = 0;
  int64_t nan_count = 0;
  std::optional<Element> worst;                   ///< the element furthest over its bound, or nearest to it
  std::map<std::string, double> gradient_ratios;  ///< of a backward pass: the worst ratio of each output

  bool operator==(const Comparison&) const = default;
};

/// The errors of one head's O or gradient, in cells of `cell_rows` by `cell_columns` elements.
struct ErrorMap {
  int64_t batch = 0;
  int64_t head = 0;
  int64_t cell_rows = 1;
  int64_t cell_columns = 1;
  /// Each cell's largest error over its bound, row by row: infinite for NaN, negative if nothing was compared.
  std::vector<std::vector<double>> ratios;
  std::string tensor = "O";

  bool operator==(const ErrorMap&) const = default;
};

/// What a wrong output looks like.
struct Diagnosis {
  std::string inputs;       ///< the comparison that it describes
  std::string where;        ///< "rows 16-31 of every 64, all columns, every head"
  std::string cause;        ///< a stable name, such as "no-rescale", or "unknown"
  std::string explanation;  ///< completes "consistent with ..."; empty if the cause is unknown
  ErrorMap map;

  bool operator==(const Diagnosis&) const = default;
};

/// All the comparisons of one result, and the worst of each figure.
struct Verdict {
  double cosine = 0;
  double worst_ratio = 0;
  double lse_worst_ratio = 0;
  std::vector<Comparison> comparisons;
  std::optional<bool> repeatable;      ///< two launches agreed bit for bit; absent if that was not tried
  std::optional<Diagnosis> diagnosis;  ///< for a comparison that failed

  bool operator==(const Verdict&) const = default;
};

}  // namespace fmha
