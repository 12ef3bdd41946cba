// The stages of sm100/pipeline.cuh, one at a time. Results are written as raw fp32, each thread's registers in order.

#include "abi/probe.hpp"
#include "sm100/pipeline.cuh"

namespace fmha::sm100 {

__device__ constexpr ProbeLayout kProbe{.pipeline = kLayout, .stage = Stage{FMHA_STAGE}};

class Probe {
 public:
  FMHA_DEVICE explicit Probe(const ProbeParams& params) : params_(params), range_{0, 0, 0, params.kv_tiles} {
    if (threadIdx.x == 0) {
      done_.barrier().init(kProbe.is_folded() ? 2 : 1);
      fence_mbarrier_init();
    }
    sync_cta_and_tmem();
    if (warp_ == PipelineLayout::kTmaWarp && elect_one()) {
      load_panels(pipeline_.queries(), kQ, params.q, {}, pipeline_.queries_full());
      pipeline_.load_kv_tiles(params.k, params.v, range_);
    }
  }

  FMHA_DEVICE void run() {
    if constexpr (kProbe.stage == Stage::kHandoff || kProbe.stage == Stage::kPipeline)
      run_through_barriers();
    else if constexpr (kProbe.is_folded())
      run_folded();
    else
      run_in_lockstep();
    if (threadIdx.x == 0) write_columns();
    __syncwarp();
    pipeline_.close();
  }

 private:
  static constexpr int kFoldedRows = kUmmaRows / 2;

  FMHA_DEVICE bool has_rows() const { return warp_ < PipelineLayout::kSoftmaxWarps; }

  FMHA_DEVICE void run_through_barriers() {
    if (warp_ == PipelineLayout::kMmaWarp && elect_one()) pipeline_.multiply_kv_tiles(range_.kv_tiles);
    if (!has_rows()) return;
    for (int kv_tile = 0; kv_tile < range_.kv_tiles; ++kv_tile) {
      write_scores(pipeline_.take_scores(warp_), kv_tile);
      pipeline_.give_probs(warp_, kProbe.stage == Stage::kPipeline ? pack(given_probs(kv_tile)) : Probs{});
    }
    write_output(pipeline_.take_output(warp_));
  }

  /// One KV tile, and the whole CTA waits for each step to end.
  FMHA_DEVICE void run_in_lockstep() {
    pipeline_.queries_full().wait(0);
    pipeline_.k_ring().wait_full();
    pipeline_.v_ring().wait_full();
    const SharedAddress keys = pipeline_.k_stage(pipeline_.k_ring());
    const SharedAddress values = kProbe.stage == Stage::kSharedKv ? keys : pipeline_.v_stage(pipeline_.v_ring());
    const TmemAddress scores = pipeline_.scores().quarter_of(warp_);

    multiply([&] { issue_scores(pipeline_.scores(), pipeline_.queries(), keys); });
    if constexpr (kProbe.stage == Stage::kQk) return store_scores_by_tma(scores);

    if (has_rows()) {
      if constexpr (kProbe.stage == Stage::kSharedP) overwrite(scores, given_probs(0));
      pipeline_.put_probs(warp_, pack(kProbe.stage == Stage::kTwoMma ? given_probs(0) : load_row<kUmmaKeys>(scores)));
    }
    multiply([&] { pipeline_.multiply_values(values, false); });
    if (!has_rows()) return;
    write_scores(load_row<kUmmaKeys>(scores), 0);  // last, to show whether P or O overwrote them
    write_output(pipeline_.output().quarter_of(warp_));
  }

  /// A product of 64 rows lies on all 128 lanes, in half the columns. So two of them fill the usual place.
  FMHA_DEVICE void run_folded() {
    constexpr bool kTwoWarps = kProbe.stage == Stage::kFoldedTwoWarps;
    constexpr int kRepeats = kTwoWarps ? 8 : 1;  // long enough for the two streams of MMAs to mingle
    pipeline_.queries_full().wait(0);
    pipeline_.k_ring().wait_full();
    pipeline_.v_ring().wait_full();
    if (has_rows()) pipeline_.put_probs(warp_, pack(given_probs(0)));
    sync_cta_and_tmem();
    if (warp_ == PipelineLayout::kMmaWarp && elect_one()) {
      const auto keys = MatrixDescriptor::k_major(pipeline_.k_stage(pipeline_.k_ring()));
      multiply_folded<kUmmaKeys, Major::kK>(pipeline_.scores(), pipeline_.queries(), kQ, kRepeats,
                                            [&](int step) { return step_along_rows(keys, kK, step); });
    }
    __syncwarp();
    if (warp_ == (kTwoWarps ? PipelineLayout::kTmaWarp : PipelineLayout::kMmaWarp) && elect_one()) {
      const auto values = describe_values(pipeline_.v_stage(pipeline_.v_ring()), kV);
      multiply_folded<kOperands.hdv, kMajorOfV>(pipeline_.output(), pipeline_.shared_probs(), kP, kRepeats,
                                                [&](int step) { return step_along_keys(values, kV, step); });
    }
    __syncwarp();
    done_.take();
    if (!has_rows()) return;
    write_unfolded<kUmmaKeys>(params_.scores, pipeline_.scores());
    write_unfolded<kOperands.hdv>(params_.output, pipeline_.output());
  }

  template <int kColumns, Major kMajorOfB, class StepOfB>
  FMHA_DEVICE void multiply_folded(TmemAddress d, SharedAddress a, Panels panels, int repeats, StepOfB b) const {
    constexpr auto kShape = InstructionDescriptor::of(kElement, kFoldedRows, kColumns, kMajorOfB);
#pragma unroll 1
    for (int product = 0; product < 2 * repeats; ++product) {
      const auto rows = MatrixDescriptor::k_major(a + product % 2 * kFoldedRows * Panels::kRowBytes);
#pragma unroll
      for (int step = 0; step < panels.steps(); ++step)
        umma_folded(d.column(product % 2 * kColumns / 2), step_along_rows(rows, panels, step), b(step), kShape,
                    step > 0);
    }
    done_.give_after_mmas();
  }

  template <int kColumns>
  FMHA_DEVICE void write_unfolded(u64 matrix, TmemAddress from) const {
    for (int cell = 0; cell < kColumns; cell += kTmemChunkColumns) {
      const Chunk chunk = load_row<kTmemChunkColumns>(from.quarter_of(warp_).column(cell));
      const int row = cell / (kColumns / 2) * kFoldedRows + threadIdx.x % kFoldedRows;
      const int column = threadIdx.x / kFoldedRows * kColumns / 2 + cell % (kColumns / 2);
#pragma unroll
      for (int i = 0; i < kTmemChunkColumns; ++i)
        store_global(matrix + (row * kColumns + column + i) * sizeof(float), chunk[i]);
    }
  }

  template <class Issue>
  FMHA_DEVICE void multiply(Issue issue) {
    __syncwarp();
    sync_cta_and_tmem();
    if (warp_ == PipelineLayout::kMmaWarp && elect_one()) {
      issue();
      done_.give_after_mmas();
    }
    __syncwarp();
    done_.take();
  }

  FMHA_DEVICE u64 score_address(u64 matrix, int kv_tile, int key) const {
    return matrix + ((threadIdx.x * range_.kv_tiles + kv_tile) * kUmmaKeys + key) * sizeof(float);
  }

  FMHA_DEVICE Scores given_probs(int kv_tile) const {
    Scores row;
#pragma unroll
    for (int key = 0; key < kUmmaKeys; ++key) row[key] = load_global_float(score_address(params_.probs, kv_tile, key));
    return row;
  }

  FMHA_DEVICE static Probs pack(const Scores& row) {
    Probs probs;
#pragma unroll
    for (int key = 0; key < kUmmaKeys; key += 2) set_pair<kElement>(probs, key, row[key], row[key + 1]);
    return probs;
  }

  FMHA_DEVICE static void overwrite(TmemAddress to, const Scores& row) {
#pragma unroll
    for (int key = 0; key < kUmmaKeys; key += kTmemChunkColumns) store_chunk(to.column(key), &row[key], 1);
    tmem_wait_stores();
  }

  FMHA_DEVICE void write_scores(const Scores& row, int kv_tile) const {
#pragma unroll
    for (int key = 0; key < kUmmaKeys; ++key) store_global(score_address(params_.scores, kv_tile, key), row[key]);
  }

  FMHA_DEVICE void write_output(TmemAddress output) const {
    drain_output(output, 1, [&](int column, const float* values) {
#pragma unroll
      for (int i = 0; i < 8; ++i)
        store_global(params_.output + (threadIdx.x * kOperands.hdv + column + i) * sizeof(float), values[i]);
    });
  }

  /// The host's copy of the layout may be older than this one.
  FMHA_DEVICE void write_columns() const {
    constexpr float kColumns[] = {PipelineLayout::kScoresColumn, PipelineLayout::kProbsColumn,
                                  PipelineLayout::kOutputColumn};
#pragma unroll
    for (int i = 0; i < 3; ++i) store_global(params_.columns + i * sizeof(float), kColumns[i]);
  }

  FMHA_DEVICE void store_scores_by_tma(TmemAddress scores) const {
    constexpr Panels kPanel = ProbeLayout::kScoresPanel;
    constexpr int kColumns = ProbeLayout::kScoresPanelColumns;
    const auto panel = [](int key) {
      return dynamic_shared_memory() + kProbe.staging_offset() + key / kColumns * kPanel.bytes();
    };
    if (has_rows()) {
      const Scores row = load_row<kUmmaKeys>(scores);
#pragma unroll
      for (int key = 0; key < kUmmaKeys; key += 2)
        store_shared(panel(key) + kPanel.offset(threadIdx.x, key % kColumns * 2), row[key], row[key + 1]);
      fence_proxy_async();
    }
    __syncthreads();
    if (warp_ == PipelineLayout::kTmaWarp && elect_one()) {
      for (int key = 0; key < kUmmaKeys; key += kColumns) tma_store(params_.scores_map, {key}, panel(key));
      tma_commit_stores();
      tma_wait_stores_read();
    }
  }

  const ProbeParams& params_;
  KeyRange range_;
  int warp_ = warp_index();
  Pipeline pipeline_{/*query_arrivals=*/1};
  Handover done_{dynamic_shared_memory() + kProbe.done_barrier_offset()};
};

extern "C" __global__ __launch_bounds__(PipelineLayout::kThreads) void probe(
    const __grid_constant__ ProbeParams params) {
  Probe(params).run();
}

}  // namespace fmha::sm100
