#pragma once

#include <gmock/gmock.h>

#include <cstring>

#include "problem/layout.hpp"
#include "run/attention/group.hpp"
#include "run/fake_gpu.hpp"
#include "support/plain_attention.hpp"

namespace fmha {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

inline std::byte* memory_of(const Bindings& buffers, const char* name) { return FakeGpu::at(buffers.at(name)); }

inline void gather(const Problem& problem, const Bindings& buffers, const char* name, const TensorLayout& layout,
                   Tensor& to) {
  for (int64_t row = 0; row < to.rows(); ++row) {
    int64_t outer = row / problem.kv_heads / problem.sk;
    int64_t key = row / problem.kv_heads % problem.sk;
    if (problem.is_paged()) {
      const auto* table = reinterpret_cast<const int32_t*>(memory_of(buffers, "page_table"));
      outer = table[outer * pages_per_sequence(problem) + key / problem.page_size];
      key %= problem.page_size;
    }
    const int64_t start =
        outer * layout.batch_stride + key * layout.token_stride + row % problem.kv_heads * layout.head_stride;
    const std::byte* from = memory_of(buffers, name) + 2 * start;
    std::byte* into = to.row(row).bytes().data();
    if (layout.column_stride == 1)
      std::memcpy(into, from, 2 * to.columns());
    else
      for (int64_t d = 0; d < to.columns(); ++d) std::memcpy(into + 2 * d, from + 2 * d * layout.column_stride, 2);
  }
}

inline void attend(const Problem& problem, const Bindings& buffers) {
  Inputs inputs(problem);
  std::memcpy(inputs.q.bytes().data(), memory_of(buffers, "q"), inputs.q.bytes().size());
  if (problem.sinks)
    std::memcpy(inputs.sinks->bytes().data(), memory_of(buffers, "sinks"), inputs.sinks->bytes().size());
  gather(problem, buffers, "k", layout_of(problem).k, inputs.k);
  gather(problem, buffers, "v", layout_of(problem).v, inputs.v);
  const Outputs outputs = plain_attention(problem, inputs);
  std::ranges::copy(outputs.o.bytes(), memory_of(buffers, "o"));
  std::ranges::copy(outputs.lse->bytes(), memory_of(buffers, "lse"));
}

class ReadyCandidate final : public Candidate {
 public:
  ReadyCandidate(Alternatives alternatives, Features features)
      : Candidate(""), alternatives_(std::move(alternatives)), features_(std::move(features)) {}

  TuningAxes tuning_axes() const override { return {}; }
  Features features() const override { return features_; }

 private:
  OrUnsupported<Alternatives> prepare_supported(const Problem&, const Tuning&, const Declarations&,
                                                Device&) const override {
    if (alternatives_.empty()) return unsupported("it has no plan");
    return alternatives_;
  }

  Alternatives alternatives_;
  Features features_;
};

class GroupTest : public testing::Test {
 protected:
  using Mischief = std::function<void(const Bindings&)>;

  /// A right kernel that then does `mischief`.
  PreparedKernel kernel(const Mischief& mischief = [](const Bindings&) {}) {
    return {.workspaces = {{.name = "counter", .bytes = 4, .start = Workspace::Start::kZero},
                           {.name = "scratch", .bytes = 4}},
            .bind = [this, mischief](const Bindings& buffers) -> Call {
              return [this, mischief, buffers] {
                attend(problem, buffers);
                if (!has_spoilt_keys) mischief(buffers);
              };
            }};
  }

  static void corrupt_o(const Bindings& buffers) { memory_of(buffers, "o")[1] = std::byte{0x45}; }

  /// Takes three samples of two rounds of the sets, and says that kernel i takes `call_us[i]`.
  std::vector<Timing> time(std::span<TimedCalls* const> calls, int64_t sets, const TimingOptions& method,
                           const std::function<void(size_t)>& starting) {
    timing = true;
    rounds.push_back(calls.size());
    std::vector<Timing> timings;
    for (size_t i = 0; i < calls.size(); ++i) {
      starting(i);
      const int64_t count = calls[i]->reserve(2 * sets + 1);
      const auto replay = [&] {
        for (timed_call = 0; timed_call < count; ++timed_call) calls[i]->enqueue(timed_call);
      };
      replay();
      for (sample = 0; sample < 3; ++sample) {
        calls[i]->before_sample();
        replay();
        calls[i]->at_stop();
        for (const auto& work : std::exchange(late_work, {})) work();
        calls[i]->after_sample();
      }
      has_spoilt_keys = true;
      calls[i]->after_samples(replay);
      has_spoilt_keys = false;
      const double us = method.max_seconds == 0 && audit_us ? *audit_us : call_us.at(i);
      timings.push_back({.median_us = us, .samples_us = {us}, .input_sets = sets});
    }
    return timings;
  }

  bool run(const std::vector<Alternatives>& kernels) {
    CaseGroup group;
    Candidates candidates;
    for (size_t i = 0; i < kernels.size(); ++i) {
      group.push_back({.id = fmt::format("id/{}", i), .problem = problem, .kernel = std::to_string(i)});
      candidates[group.back().kernel] = std::make_shared<ReadyCandidate>(kernels[i], features);
    }
    const Timer timer = [&](Gpu&, auto calls, int64_t sets, int64_t, const TimingOptions& method,
                            const auto& starting) { return time(calls, sets, method, starting); };
    const GroupEvents events{
        .running = [](std::optional<size_t>) {},
        .finished = [&](size_t i, Result result) { EXPECT_TRUE(results.emplace(i, std::move(result)).second); }};
    const bool usable = run_group(group, candidates, options, gpu, events, history, timer);
    EXPECT_TRUE(gpu.allocations.empty());
    return usable;
  }

  /// The result of a kernel that runs before a right one, which must pass.
  Result result_of(const PreparedKernel& candidate) {
    EXPECT_TRUE(run({{candidate}, {kernel()}}));
    EXPECT_EQ(results.at(1).status, Status::kPass) << results.at(1).reason;
    EXPECT_TRUE(results.at(1).timing);
    EXPECT_EQ(results.at(0).timing.has_value(), results.at(0).status == Status::kPass);
    return std::exchange(results, {}).at(0);
  }

  void expect_finding(const Mischief& mischief, const std::string& kind, const std::string& words) {
    const Result result = result_of(kernel(mischief));
    EXPECT_EQ(result.status, Status::kFail);
    ASSERT_THAT(result.findings, ElementsAre(Field(&Finding::kind, kind)));
    EXPECT_THAT(result.findings[0].message, HasSubstr(words));
  }

  Problem problem{.batch = 2, .heads = 4, .kv_heads = 2, .sq = 3, .sk = 37, .hd = 16, .hdv = 16};
  RunOptions options{.timing = TimingOptions{}};
  Features features = Features::all();
  FakeGpu gpu;
  CallHistory history;
  std::vector<double> call_us = {3, 1, 2};
  std::optional<double> audit_us;
  bool timing = false;
  bool has_spoilt_keys = false;
  int64_t timed_call = 0;
  int sample = 0;
  std::vector<std::function<void()>> late_work;  ///< on a stream that nothing waits for
  std::vector<size_t> rounds;
  std::map<size_t, Result> results;
};

}  // namespace fmha
