#include <set>

#include "check/tensor_file.hpp"
#include "run/group_fixture.hpp"
#include "support/temp_dir.hpp"

namespace fmha {
namespace {

TEST_F(GroupTest, ACandidateIsNeverGivenAFeatureThatItDoesNotName) {
  features = {"bf16"};
  problem.softcap = 30;
  ASSERT_TRUE(run({{kernel([](const Bindings&) { ADD_FAILURE(); })}}));
  EXPECT_EQ(results.at(0).status, Status::kUnsupported);
  EXPECT_THAT(results.at(0).reason, HasSubstr("supports gqa, softcap"));
}

TEST_F(GroupTest, LoadedInputsAreTimedOnlyOnRequest) {
  const TempDir folder;
  options.dump_path = folder / "case.safetensors";
  options.inputs = {"flat"};
  run({{kernel()}});
  options = {.load_path = options.dump_path, .timing = TimingOptions{}};
  for (const bool times_loaded : {false, true}) {
    results.clear();
    options.timed_data = times_loaded ? TimedData::kInputs : TimedData::kGauss;
    std::set<std::string> keys;
    run({{kernel(
        [&](const Bindings& buffers) { keys.emplace(reinterpret_cast<char*>(memory_of(buffers, "k")), 64); })}});
    EXPECT_TRUE(results.at(0).timing);
    EXPECT_EQ(keys.size(), times_loaded ? 1 : 2);
  }
}

TEST_F(GroupTest, ARightKernelPassesEveryPatternAndIsTimedOnRotatingBuffers) {
  std::set<DeviceAddress> key_buffers;
  const Result result = result_of(kernel([&](const Bindings& buffers) { key_buffers.insert(buffers.at("k")); }));
  ASSERT_EQ(result.status, Status::kPass) << result.reason;
  std::vector<std::string> names;
  for (const Comparison& comparison : result.check->comparisons) names.push_back(comparison.inputs);
  EXPECT_THAT(names, ElementsAre("gauss", "rising", "falling", "offset", "needles", "comb", "cliff", "timed"));
  EXPECT_EQ(result.check->repeatable, true);
  EXPECT_GT(result.timing->input_sets, 1);
  EXPECT_EQ(key_buffers.size(), result.timing->input_sets);
}

TEST_F(GroupTest, TransposedVIsPaddedWithNan) {
  problem.v_layout = VLayout::kTransposed;
  const auto look = [&](const Bindings& buffers) { EXPECT_EQ(memory_of(buffers, "v")[2 * problem.sk], kPoison); };
  EXPECT_EQ(result_of(kernel(look)).status, Status::kPass);
}

TEST_F(GroupTest, AKernelThatDeclaresItReadsUnseenKeysFindsNoNanInTheGapsAndItsRivalDoes) {
  for (const bool paged : {false, true}) {
    problem.v_layout = paged ? VLayout::kRow : VLayout::kTransposed;
    problem.page_size = paged ? 256 : 0;
    std::array<std::vector<bool>, 2> saw_nan;
    const auto looking = [&](std::vector<bool>& seen) {
      return kernel([&](const Bindings& buffers) {
        const std::span v(reinterpret_cast<const uint16_t*>(memory_of(buffers, "v")), layout_of(problem).v.bytes() / 2);
        seen.push_back(std::ranges::count(v, 0xffff) > 0);
      });
    };
    PreparedKernel reader = looking(saw_nan[0]);
    reader.declares.tolerates_unseen_nan = false;
    results.clear();
    EXPECT_TRUE(run({{reader}, {looking(saw_nan[1])}}));
    EXPECT_TRUE(results.at(0).timing && results.at(1).timing);
    EXPECT_THAT(saw_nan[0], testing::Each(false)) << paged;
    EXPECT_GE(std::ranges::count(saw_nan[1], true), 7) << paged;
  }
}

TEST_F(GroupTest, PagesAreShuffledAndAllThatIsUnusedIsNan) {
  problem = {.heads = 2, .hd = 16, .hdv = 8, .mask = Mask::kCausal, .window = 20, .sinks = true, .page_size = 5};
  set_lengths(problem, {2, 0, 3}, {37, 9, 0});
  const auto look = [&](const Bindings& buffers) {
    const std::span table(reinterpret_cast<const int32_t*>(memory_of(buffers, "page_table")), 3 * 8);
    const auto slot_of_k = [&](int32_t page, int64_t slot) {
      return memory_of(buffers, "k")[(page * 5 + slot) * 32 + 1];
    };
    EXPECT_FALSE(std::ranges::is_sorted(table.first(8)));
    EXPECT_NE(slot_of_k(table[7], 1), kPoison);
    EXPECT_EQ(slot_of_k(table[7], 2), kPoison);
    EXPECT_EQ(slot_of_k(table[8 + 2], 0), kPoison);
  };
  const Result result = result_of(kernel(look));
  EXPECT_EQ(result.status, Status::kPass) << result.reason;
  EXPECT_EQ(result.check->comparisons[0].total_elements, 5 * 2 * (8 + 1));
  expect_finding([](const Bindings& buffers) { memory_of(buffers, "o")[2 * 32] = {}; }, "stray-write",
                 "row 2 of batch entry 0");
}

TEST_F(GroupTest, AWrongAnswerFailsAndNamesItsElement) {
  const Result result = result_of(kernel(corrupt_o));
  EXPECT_EQ(result.status, Status::kFail);
  EXPECT_THAT(result.reason, HasSubstr("batch 0, head 0, row 0, column 0"));
  EXPECT_EQ(result.check->comparisons.size(), 7);
}

TEST_F(GroupTest, AKernelThatWritesNothingCannotLiveOffTheOneBefore) {
  ASSERT_TRUE(run({{kernel()}, {PreparedKernel{.bind = [](const Bindings&) -> Call { return [] {}; }}}}));
  EXPECT_EQ(results.at(1).status, Status::kFail);
  EXPECT_EQ(results.at(1).check->comparisons[0].nan_count, results.at(1).check->comparisons[0].total_elements);
}

TEST_F(GroupTest, StrayWritesAreFound) {
  expect_finding([&](const Bindings& buffers) { memory_of(buffers, "o")[layout_of(problem).o.bytes()] = {}; },
                 "stray-write", "past the end of 'o'");
  expect_finding([](const Bindings& buffers) { memory_of(buffers, "scratch")[-8] = {}; }, "stray-write",
                 "before the start of 'scratch': at byte -8");
}

TEST_F(GroupTest, AChangedInputIsFoundAndMended) {
  expect_finding([](const Bindings& buffers) { memory_of(buffers, "k")[5] = kPoison; }, "input-modified", "'k'");
}

TEST_F(GroupTest, AChangedInputIsTracedToItsKernelWhenInputsAreLarge) {
  problem = {.sq = 1, .sk = 80'000, .mask = Mask::kCausalTopLeft};
  options.inputs = {"gauss"};
  options.timing->cache = CacheMode::kWarm;
  expect_finding([](const Bindings& buffers) { memory_of(buffers, "v")[1] = kPoison; }, "input-modified", "'v'");
}

TEST_F(GroupTest, WhatACallLeavesInAZeroedWorkspaceMustNotBreakTheNext) {
  options.timing.reset();
  // It marks byte sq of its counter, and goes wrong if it finds the byte `reads` marked.
  const auto finding = [&](int64_t sq, int reads) {
    problem.sq = sq;
    results.clear();
    run({{kernel([&](const Bindings& buffers) {
      EXPECT_EQ(std::exchange(*memory_of(buffers, "scratch"), {}), kPoison);
      if (memory_of(buffers, "counter")[reads] != std::byte{}) corrupt_o(buffers);
      memory_of(buffers, "counter")[problem.sq] = std::byte{1};
    })}});
    const Result& result = results.at(0);
    return result.status == Status::kPass ? "" : result.reason;
  };
  EXPECT_THAT(finding(1, 1), HasSubstr("workspace-not-restored: a call on this problem leaves 'counter'"));
  EXPECT_EQ(finding(3, 0), "");
  EXPECT_THAT(finding(2, 3), HasSubstr("a call on b2-h4-kv2-sq3-"));
}

TEST_F(GroupTest, ATimeThatTheTensorCoresCannotReachIsAFinding) {
  gpu.device_spec.sm_count = 1;
  const double peak_us = static_cast<double>(work_of(problem).flops) / 4096 / 1980;
  call_us = {peak_us / 1.15, peak_us};
  EXPECT_THAT(result_of(kernel()).findings, ElementsAre(Field(&Finding::kind, "impossible-time")));
}

TEST_F(GroupTest, LaunchesMustAgreeUnlessTheKernelDeclaresOtherwise) {
  int launches = 0;
  const auto wobble = [&](const Bindings& buffers) { *memory_of(buffers, "lse") ^= std::byte(launches++ % 2); };
  expect_finding(wobble, "nondeterminism", "the LSE at batch 0, head 0, row 0");
  PreparedKernel declared = kernel(wobble);
  declared.declares.deterministic = false;
  EXPECT_EQ(result_of(declared).status, Status::kPass);
}

TEST_F(GroupTest, UnseenKeysAreNanOnlyForAKernelThatBearsIt) {
  problem.mask = Mask::kCausalTopLeft;
  PreparedKernel careless = kernel([&](const Bindings& buffers) {
    const std::byte* last = memory_of(buffers, "v") + layout_of(problem).v.bytes() - 2;
    if (last[0] == kPoison && last[1] == kPoison) corrupt_o(buffers);
  });
  EXPECT_EQ(result_of(careless).status, Status::kFail);
  careless.declares.tolerates_unseen_nan = false;
  EXPECT_EQ(result_of(careless).status, Status::kPass);
}

TEST_F(GroupTest, AKernelThatGoesWrongOnlyWhenTimedGetsNoSpeed) {
  const Result result = result_of(kernel([&](const Bindings& buffers) {
    if (timing) corrupt_o(buffers);
  }));
  EXPECT_EQ(result.status, Status::kFail);
  EXPECT_THAT(result.reason, HasSubstr("on timed inputs"));
}

TEST_F(GroupTest, AnErrorCostsOnlyItsOwnCase) {
  EXPECT_EQ(result_of(kernel([](const Bindings&) { throw InputError("bad grid"); })).reason, "bad grid");
  timing = false;
  const auto refuse_capture = [&](const Bindings&) {
    if (timing) throw Error("cannot capture");
  };
  EXPECT_EQ(result_of(kernel(refuse_capture)).status, Status::kError);
}

TEST_F(GroupTest, AFaultEndsTheJobWithTheOthersUnfinished) {
  const auto fault = [&](const Bindings&) { gpu.next_outcome = {Outcome::Status::kFault, "illegal address"}; };
  EXPECT_FALSE(run({{}, {kernel()}, {kernel(fault)}}));
  EXPECT_EQ(results.at(0).status, Status::kUnsupported);
  EXPECT_FALSE(results.contains(1));
  EXPECT_EQ(results.at(2).status, Status::kFault);
}

TEST_F(GroupTest, OutputsKeptElsewhereAreCollectedAndMustComeFromTheTimedCalls) {
  for (const bool remembers_its_answer : {false, true}) {
    timing = false;
    PreparedKernel candidate;
    candidate.bind = [&](const Bindings& buffers) {
      const auto o = std::make_shared<std::vector<std::byte>>(layout_of(problem).o.bytes());
      Bindings own = buffers;
      own["o"] = std::bit_cast<DeviceAddress>(o->data());
      attend(problem, own);
      Call call = [this, own, remembers_its_answer] {
        if (!remembers_its_answer) attend(problem, own);
      };
      call.elsewhere = [o, own] { return std::map<std::string, Region>{{"o", {own.at("o"), std::ssize(*o)}}}; };
      call.collect = [o, buffers] {
        std::ranges::copy(*o, memory_of(buffers, "o"));
        return Collected{.has_lse = false};
      };
      return call;
    };
    const Result result = result_of(candidate);
    EXPECT_EQ(result.reason.starts_with("skipped-work"), remembers_its_answer) << result.reason;
    EXPECT_EQ(result.status == Status::kPass, !remembers_its_answer);
  }
}

TEST_F(GroupTest, ScreeningTimesWithoutAVerdict) {
  options.screening = true;
  const Result result = result_of(kernel(corrupt_o));
  EXPECT_TRUE(result.timing);
  EXPECT_FALSE(result.check);
}

TEST_F(GroupTest, TheFastestAlternativeIsTheOneChecked) {
  Alternatives plans = {kernel(), kernel(corrupt_o), kernel()};
  plans[1].counters["plan"] = 1;
  ASSERT_TRUE(run({plans}));
  EXPECT_EQ(results.at(0).counters.at("plan"), 1);
  EXPECT_EQ(results.at(0).status, Status::kFail);
}

TEST_F(GroupTest, CasesAreTimedInHeatsWhenMemoryIsShort) {
  gpu.free_memory = 4000;
  ASSERT_TRUE(run({{kernel()}, {kernel()}, {kernel()}}));
  EXPECT_THAT(rounds, ElementsAre(1, 1, 1));
  for (const auto& [index, result] : results) EXPECT_TRUE(result.timing);
}

TEST_F(GroupTest, ADumpHoldsTheFirstFailingInputsAndLoadsBack) {
  const TempDir folder;
  options.dump_path = folder / "case.safetensors";
  options.dump_per_result = true;
  int launches = 0;
  result_of(kernel([&](const Bindings& buffers) {
    if (++launches > 3) corrupt_o(buffers);
  }));
  const AttentionFile failed(folder / "case-id-0.safetensors");
  EXPECT_EQ(failed.stored().metadata().at("inputs"), "falling");
  EXPECT_EQ(problem_in(failed), problem);
  EXPECT_EQ(SafetensorsFile(folder / "case-id-1.safetensors").metadata().at("inputs"), "gauss");

  options = {.load_path = failed.path(), .timing = TimingOptions{}};
  const Result loaded = result_of(kernel(corrupt_o));
  EXPECT_THAT(loaded.reason, HasSubstr("on file inputs"));
}

}  // namespace
}  // namespace fmha
