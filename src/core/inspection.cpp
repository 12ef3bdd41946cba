#include "core/inspection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <utility>

#include "core/safetensors.hpp"

namespace fmha {
namespace {

constexpr int64_t kCornerRows = 4;
constexpr int64_t kCornerColumns = 8;

char shade_of(float value, double scale) {
  constexpr double kLevels = 26;
  if (std::isnan(value)) return '!';
  if (std::isinf(value)) return value > 0 ? '+' : '-';
  if (value == 0) return '0';
  const double level = std::clamp(std::ceil(std::abs(value) / scale * kLevels), 1.0, kLevels);
  return static_cast<char>((value > 0 ? 'a' : 'A') + static_cast<int>(level) - 1);
}

}  // namespace

/// By what a report holds. The corner may have NaNs, and the shades tell those apart.
bool InspectedMatrix::operator==(const InspectedMatrix& other) const {
  const auto key = [](const InspectedMatrix& m) {
    return std::tie(m.name, m.description, m.rows, m.columns, m.min, m.max, m.non_finite, m.scale, m.shades);
  };
  return key(*this) == key(other);
}

InspectedMatrix inspected_matrix(std::string name, std::string description, int64_t columns,
                                 std::vector<float> values) {
  InspectedMatrix matrix{std::move(name), std::move(description), std::ssize(values) / columns, columns};
  std::vector<float> sizes;
  std::ranges::copy_if(values, std::back_inserter(sizes), [](float value) { return std::isfinite(value); });
  matrix.non_finite = std::ssize(values) - std::ssize(sizes);
  if (!sizes.empty()) {
    matrix.min = std::ranges::min(sizes);
    matrix.max = std::ranges::max(sizes);
  }
  std::erase(sizes, 0.0F);
  for (float& size : sizes) size = std::abs(size);
  if (!sizes.empty()) {
    const auto large = sizes.begin() + std::ssize(sizes) * 99 / 100;
    std::ranges::nth_element(sizes, large);
    matrix.scale = *large;
  }
  for (int64_t row = 0; row < matrix.rows; ++row) {
    const std::span line = std::span(values).subspan(row * columns, columns);
    if (row < kCornerRows) matrix.corner.emplace_back(line.begin(), line.begin() + std::min(columns, kCornerColumns));
    std::string& shades = matrix.shades.emplace_back();
    for (const float value : line) shades += shade_of(value, matrix.scale);
  }
  matrix.values = std::move(values);
  return matrix;
}

void count_launch(Inspection& inspection, int64_t wanted, int64_t& launches) {
  if (inspection.status == Inspection::Status::kNoLine || ++launches == wanted) return;
  inspection = {.status = Inspection::Status::kOtherLaunch,
                .reason = fmt::format("it is in {} of the launches, so there is no launch {}", launches, wanted),
                .site = {inspection.site.file, inspection.site.line}};
}

void keep_nearest(std::optional<Inspection>& kept, std::optional<Inspection> fresh) {
  if (!fresh) return;
  const bool is_later_count = fresh->status == Inspection::Status::kOtherLaunch;
  if (!kept || fresh->status > kept->status || (is_later_count && fresh->status == kept->status))
    kept = std::move(fresh);
}

void save_values(Inspection& inspection, const std::string& path) {
  if (!inspection.is_recorded() || path.empty() || !inspection.dump_path.empty()) return;
  std::vector<TensorToWrite> tensors;
  TensorMetadata metadata{{"line", fmt::format("{}:{}", inspection.site.file, inspection.site.line)},
                          {"instruction", inspection.site.instruction},
                          {"visit", std::to_string(inspection.visit)}};
  for (const InspectedMatrix& matrix : inspection.matrices) {
    tensors.push_back({matrix.name, "F32", {matrix.rows, matrix.columns}, std::as_bytes(std::span(matrix.values))});
    metadata[matrix.name] = matrix.description;
  }
  write_safetensors(path, tensors, metadata);
  inspection.dump_path = path;
}

}  // namespace fmha
