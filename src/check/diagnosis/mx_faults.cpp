#include "check/diagnosis/mx_faults.hpp"

#include <fmt/core.h>

#include <cctype>
#include <functional>
#include <span>

#include "check/mx_blocks.hpp"

namespace fmha::faults {
namespace {

/// One head's matrix of scales.
struct ScaleMatrix {
  const MxTensor& tensor;
  MxScales shape;
  int64_t batch;
  int64_t head;

  /// What lies outside is the padding of a tile, which is next to zero.
  float at(int64_t row, int64_t block) const {
    if (row < 0 || row >= shape.rows || block >= shape.blocks) return 0;
    return shape.is_v ? mx_scale_at(tensor, batch, block * kMxBlock, head, row)
                      : mx_scale_at(tensor, batch, row, head, block * kMxBlock);
  }
};

using ScaleTaken = std::function<float(const ScaleMatrix& scales, int64_t row, int64_t block)>;

/// Gives the row with these scales in Q, K and V, then in Q and K, and then in each alone.
void misread_mx_scales(const RowModel& row, const std::string& words, const ScaleTaken& taken, const GuessSink& sink) {
  const Inputs& inputs = row.inputs();
  if (inputs.mx.empty()) return;
  for (const std::string_view struck : {"Q, K and V", "Q and K", "Q", "K", "V"}) {
    const auto misread = [&](const MxTensor& tensor, int64_t token, int64_t head, std::span<double> values) {
      if (struck.find(static_cast<char>(std::toupper(tensor.letter))) == std::string_view::npos) return;
      const ScaleMatrix scales{tensor, MxScales(row.whole_problem(), tensor.letter), row.row().batch, head};
      for (int64_t column = 0; column < std::ssize(values); ++column) {
        const auto [line, along] = scales.shape.is_v ? std::pair(column, token) : std::pair(token, column);
        values[column] *= double{taken(scales, line, along / kMxBlock)} / scales.at(line, along / kMxBlock);
      }
    };
    // A factor on a column of Q is the same as that factor on the column of every key.
    std::vector<double> of_query(row.problem().hd, 1);
    misread(inputs.mx[0], row.row().token, row.row().head, of_query);
    const auto read = [&](const Tensor& values, const MxTensor& tensor, int64_t key, double* to) {
      values.read_row(values.row_index(row.row().batch, key, row.source().kv_head), to);
      misread(tensor, key, row.source().kv_head, std::span(to, values.columns()));
    };
    const auto read_key = [&](int64_t key, double* to) {
      read(inputs.k, inputs.mx[1], key, to);
      for (size_t column = 0; column < of_query.size(); ++column) to[column] *= of_query[column];
    };
    sink(fmt::format("{}, in {}", words, struck),
         row.attend_read_by(read_key, [&](int64_t key, double* to) { read(inputs.v, inputs.mx[2], key, to); }));
  }
}

}  // namespace

void mx_scale_wrong(const RowModel& row, const GuessSink& sink) {
  const auto with = [&](std::string_view how, const ScaleTaken& taken) {
    misread_mx_scales(row, fmt::format("a wrong block scale: {}", how), taken, sink);
  };
  using Scales = const ScaleMatrix&;
  with("each is twice what it should be",
       [](Scales of, int64_t line, int64_t block) { return 2 * of.at(line, block); });
  with("each is half what it should be", [](Scales of, int64_t line, int64_t block) { return of.at(line, block) / 2; });
  with("the four blocks of a tile all take its first scale, as if the scale's id stayed 0",
       [](Scales of, int64_t line, int64_t block) { return of.at(line, block - block % MxScales::kTileBlocks); });
  with("every tile takes the scales of the first", [](Scales of, int64_t line, int64_t block) {
    return of.at(line % MxScales::kTileRows, block % MxScales::kTileBlocks);
  });
  with("each block takes the scale of the next",
       [](Scales of, int64_t line, int64_t block) { return of.at(line, (block + 1) % of.shape.blocks); });
  with("the codes are used without it", [](Scales, int64_t, int64_t) { return 1.0F; });
}

void mx_scale_row_misplaced(const RowModel& row, const GuessSink& sink) {
  const auto from = [&](std::string_view how, int64_t (*line_for)(int64_t)) {
    misread_mx_scales(
        row, fmt::format("a misplaced row of scales: {}", how),
        [&](const ScaleMatrix& of, int64_t line, int64_t block) { return of.at(line_for(line), block); }, sink);
  };
  from("a tile's rows are taken to lie in order, and they lie 32 apart", [](int64_t line) {
    const int64_t place = line % MxScales::kTileRows;
    return line - place + place % 4 * 32 + place / 4;
  });
  from("each row takes those of the next", [](int64_t line) { return line + 1; });
  from("each row takes those of the one before", [](int64_t line) { return line - 1; });
  from("a tile's first 32 rows serve all its 128",
       [](int64_t line) { return line - line % MxScales::kTileRows + line % 32; });
}

}  // namespace fmha::faults
