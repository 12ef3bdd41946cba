// Hazards of the memory model. Each broken kernel under faults/ must be named on every seed, with the severity that a
// card's behaviour calls for, and each of its right twins must be clean.
#include <gmock/gmock.h>

#include <map>
#include <set>

#include "core/random.hpp"
#include "sim/bench.hpp"
#include "sim/hazards/cluster_counts.hpp"
#include "sim/hazards/global_access.hpp"
#include "sim/planted.hpp"

namespace fmha {
namespace {

using ::testing::IsEmpty;

constexpr uint64_t kHazardSeeds = 6;

/// Under `lenient`. Under `strict`, only a doubt stays a warning.
enum class Weight : uint8_t { kClean, kError, kWarning, kDoubt };

struct Variant {
  std::string kernel;
  std::string name;
  Weight weight = Weight::kClean;
  std::string kind;
  std::string says;
};

void PrintTo(const Variant& variant, std::ostream* stream) { *stream << variant.kernel << "_" << variant.name; }

struct VariantRun {
  VariantRun(const Variant& variant, const CompiledKernel& kernel, const SimOptions& options)
      : bench(options, std::vector<std::byte>(1024), 8192) {
    const std::map<std::string, LaunchShape> shapes{
        {"merge", {.grid = {6, 1, 1}, .block = {128, 1, 1}}},
        {"turns", {.grid = {6, 1, 1}, .block = {128, 1, 1}}},
        {"lanes", {.block = {64, 1, 1}}},
        {"maps", {.block = {32, 1, 1}}},
        {"pair", {.grid = {4, 1, 1}, .block = {32, 1, 1}, .cluster = {2, 1, 1}}},
        {"teams", {.block = {128, 1, 1}}},
        {"dependent", {.grid = {2, 1, 1}, .block = {64, 1, 1}, .is_dependent = true}}};
    const TensorMapShape row{
        .element = TensorMapShape::Element::kU32, .sizes = {32, 1}, .strides_bytes = {128}, .box = {32, 1}};
    if (variant.kernel != "dependent") {
      outcome = bench.run(kernel, shapes.at(variant.kernel), {Argument::of(bench.device->encode(row, bench.in))});
      return;
    }
    for (int stage = 0; stage < 3; ++stage)
      add_findings(outcome.findings, bench.run(kernel, shapes.at(variant.kernel), {Argument::of(stage)}).findings);
  }

  SimBench bench;
  Outcome outcome;
};

class Hazards : public ::testing::TestWithParam<Variant> {
 protected:
  static int arch() { return GetParam().kernel == "pair" ? 100 : 90; }

  VariantRun run(uint64_t seed, bool strict, int threads = 1) const {
    return {GetParam(), kernel_, {.arch = arch(), .schedule_seed = seed, .strict = strict, .threads = threads}};
  }

  const CompiledKernel kernel_ =
      compile({path_of(GetParam().kernel), GetParam().kernel, {{"FAULT", GetParam().name}}}, arch());
};

bool is_at(const Site& site, const std::optional<Site>& other, int line, int other_line) {
  const int second = other ? other->line : 0;
  return ((line == 0 || site.line == line) && (other_line == 0 || second == other_line)) ||
         (site.line == other_line && second == line);
}

TEST_P(Hazards, AreNamedOnEverySeed) {
  const Variant& variant = GetParam();
  const int line = marked_line(variant.kernel, "site", variant.name);
  const int other_line = marked_line(variant.kernel, "other", variant.name);
  for (uint64_t seed = 0; seed < kHazardSeeds; ++seed) {
    const bool strict = seed % 3 != 0;
    const VariantRun trial = run(seed, strict);
    const std::vector<Finding>& findings = trial.outcome.findings;
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, ::testing::PrintToString(findings)));
    if (variant.weight == Weight::kClean) {
      ASSERT_THAT(findings, IsEmpty());
      if (variant.kernel == "merge" || variant.kernel == "turns") {
        EXPECT_EQ(trial.bench.output(8).back(), 15 + 6 * 7);
      }
      continue;
    }
    ASSERT_FALSE(findings.empty());
    const Finding& first = findings.front();
    ASSERT_EQ(first.kind, variant.kind);
    ASSERT_EQ(first.is_error(), variant.weight == Weight::kError || (strict && variant.weight == Weight::kWarning));
    std::vector<Related> effects = first.related;
    effects.push_back({first.message, first.site, first.other});
    ASSERT_TRUE(std::ranges::any_of(effects,
                                    [&](const Related& effect) {
                                      return is_at(effect.site, effect.other, line, other_line) &&
                                             effect.message.find(variant.says) != std::string::npos;
                                    }))
        << "lines " << line << " and " << other_line;
    EXPECT_EQ(run(seed, strict, 4).outcome.findings, findings);
  }
}

using enum Weight;

const std::vector<Variant> kVariants{
    {"merge", "none"},
    {"merge", "leader_fences"},
    {"merge", "scoped_atomic"},
    {"merge", "volatile_data"},
    {"merge", "accumulated"},
    {"merge", "same_value"},
    {"merge", "no_release", kError, "race", "no fence at .gpu scope lies between that"},
    {"merge", "block_fence", kError, "race", "no fence at .gpu scope lies between that"},
    {"merge", "fence_after_ticket", kError, "race", "no fence at .gpu scope lies between that"},
    {"merge", "acquire_only", kError, "race", "no fence at .gpu scope lies between that"},
    {"merge", "leader_fences_early", kError, "race", "no fence at .gpu scope lies between that"},
    {"merge", "volatile_without_fence", kError, "race", "no fence at .gpu scope lies between that"},
    {"merge", "accumulated_without_fence", kError, "race", "updates"},
    {"merge", "no_barrier", kError, "race", "nothing orders the two"},
    {"merge", "same_slot", kError, "race", "this writes global memory at 'out'+"},
    {"merge", "no_acquire", kWarning, "race", ".acquire.gpu"},
    {"merge", "stale_line", kError, "race", ".acquire.gpu"},
    {"merge", "read_only_load", kWarning, "race", "ld.global.nc"},
    {"merge", "block_atomic", kWarning, "race", "scope"},
    {"turns", "none"},
    {"turns", "threads_store"},
    {"turns", "waits_only_for_reads", kError, "race", "without .read"},
    {"turns", "turn_taken_late", kError, "race", "orders"},
    {"turns", "relaxed_turn", kWarning, "race", ".release.gpu"},
    {"turns", "no_global_proxy_fence", kWarning, "missing-proxy-fence", "fence.proxy.async"},
    {"lanes", "none"},
    {"lanes", "half_masks_suffice"},
    {"lanes", "fenced_flag"},
    {"lanes", "no_syncwarp", kWarning, "race", "of the same warp writes"},
    {"lanes", "half_mask", kWarning, "race", "lane 0 reads"},
    {"lanes", "early_overwrite", kWarning, "race", "of the same warp writes"},
    {"lanes", "no_sync_after_copy", kWarning, "race", "'copied'"},
    {"lanes", "no_sync_in_global", kWarning, "race", "global memory at 'out'"},
    {"lanes", "across_a_branch", kError, "race", "different sides of a branch"},
    {"lanes", "one_slot", kError, "race", "store different values"},
    {"lanes", "lockstep", kDoubt, "race", "'sums'"},
    {"lanes", "one_lane_signals", kWarning, "race", "only some lanes of a warp signal"},
    {"lanes", "one_lane_waits", kWarning, "race", "only some lanes of a warp wait"},
    {"lanes", "relaxed_arrival", kWarning, "race", "relaxed"},
    {"lanes", "flag_without_fence", kWarning, "race", "has no fence"},
    {"maps", "none"},
    {"maps", "in_place"},
    {"maps", "waits_for_group"},
    {"maps", "edited_in_flight", kError, "race", "as a tensor map"},
    {"maps", "no_map_release", kError, "missing-proxy-fence", "generic.release"},
    {"maps", "no_map_acquire", kError, "missing-proxy-fence", "generic.acquire"},
    {"maps", "acquired_too_early", kError, "missing-proxy-fence", "generic.acquire"},
    {"pair", "none"},
    {"pair", "full_barrier"},
    {"pair", "no_init_fence", kWarning, "barrier-misuse", "fence.mbarrier_init"},
    {"pair", "init_fence_too_early", kWarning, "barrier-misuse", "fence.mbarrier_init"},
    {"pair", "peer_not_started", kError, "race", "may not have started"},
    {"pair", "relaxed_barrier_for_data", kError, "race", "relaxed"},
    {"pair", "early_alloc", kWarning, "tmem-misuse", "may not have started"},
    {"pair", "free_before_peer_alloc", kError, "tmem-misuse", "not yet have allocated"},
    {"pair", "free_while_peer_uses", kWarning, "tmem-misuse", "still be using"},
    {"teams", "none"},
    {"teams", "id_reused_later"},
    {"teams", "shared_id", kError, "barrier-misuse", "an id of its own"},
    {"teams", "runs_ahead", kError, "barrier-misuse", "barrier 3"},
    {"teams", "two_syncthreads", kDoubt, "barrier-misuse", "different instructions"},
    {"dependent", "none"},
    {"dependent", "late_trigger"},
    {"dependent", "one_thread_waits"},
    {"dependent", "two_back_after_wait"},
    {"dependent", "no_wait", kError, "race", "no griddepcontrol.wait"},
    {"dependent", "one_warp_waits", kError, "race", "no griddepcontrol.wait"},
    {"dependent", "overwrites_input", kError, "race", "this writes"},
    {"dependent", "two_back", kError, "race", "no griddepcontrol.wait"},
    {"dependent", "never_triggers", kWarning, "race", "no griddepcontrol.wait"},
    {"dependent", "fenced_before_trigger", kWarning, "race", "no griddepcontrol.wait"},
};

INSTANTIATE_TEST_SUITE_P(All, Hazards, ::testing::ValuesIn(kVariants));

TEST(DependentLaunch, OverlapsNothingAfterACopyOrWithoutItsAttribute) {
  const CompiledKernel kernel = compile({path_of("dependent"), "dependent", {{"FAULT", "no_wait"}}}, 90);
  for (const bool is_dependent : {false, true}) {
    SimBench bench({.strict = true}, std::vector<std::byte>(1024));
    const LaunchShape shape{.block = {64, 1, 1}, .is_dependent = is_dependent};
    bench.run(kernel, shape, {Argument::of(0)});
    if (is_dependent) bench.output(1);
    EXPECT_THAT(bench.run(kernel, shape, {Argument::of(1)}).findings, IsEmpty());
  }
}

/// A map of `rows` rows of 128 bytes, over a buffer of `bytes`. The box is wider than a row where `leaves_tensor`.
std::vector<Finding> load_through_map(int arch, uint64_t rows, size_t bytes, bool leaves_tensor,
                                      bool clears_bit = false) {
  SimBench bench({.arch = arch}, std::vector<std::byte>(bytes));
  const TensorMapShape shape{.element = TensorMapShape::Element::kU32,
                             .sizes = {leaves_tensor ? 16U : 32U, rows},
                             .strides_bytes = {128},
                             .box = {32, 1}};
  Argument map = Argument::of(TensorMapBytes{});
  map.patches = {{0, TensorMapRef{{"in"}, shape, clears_bit}}};
  return bench.run(compile({path_of("maps"), "maps", {{"FAULT", "none"}}}, arch), {.block = {32, 1, 1}}, {map})
      .findings;
}

TEST(TensorMapReach, IsReportedOnlyWhereBlackwellCanPassTheBuffer) {
  constexpr uint64_t kManyRows = 1 << 20;
  const std::vector<Finding> findings = load_through_map(100, kManyRows, 4096, true);
  ASSERT_EQ(findings.size(), 1);
  EXPECT_FALSE(has_error(findings)) << "a card has guard zones after the tool's own buffers";
  EXPECT_EQ(findings.front().kind, "out-of-bounds");
  EXPECT_THAT(findings.front().message, ::testing::HasSubstr("bit 85"));
  EXPECT_THAT(load_through_map(100, kManyRows, 4096, true, true), IsEmpty());
  EXPECT_THAT(load_through_map(100, kManyRows, 4096, false), IsEmpty());
  EXPECT_THAT(load_through_map(100, kManyRows, 256 << 10, true), IsEmpty());
  EXPECT_THAT(load_through_map(100, 8, 4096, true), IsEmpty());
  EXPECT_THAT(load_through_map(90, kManyRows, 4096, true), IsEmpty());
}

TEST(GlobalRaces, AFirstGuessForAnAtomicIsNoError) {
  const auto findings_of = [](const std::string& body) {
    return SimBench({.strict = false})
        .run_cuda("const unsigned mine = blockIdx.x + 1; " + body, {.grid = {4, 1, 1}, .block = {1, 1, 1}})
        .findings;
  };
  const std::string loop = "do { guess = old; old = atomicCAS(out, guess, max(guess, mine)); } while (old != guess);";
  for (const std::string& body :
       {"unsigned guess, old = *out; " + loop, std::string("if (mine > *out) atomicMax(out, mine);")}) {
    const std::vector<Finding> findings = findings_of(body);
    EXPECT_FALSE(findings.empty() || has_error(findings)) << body;
  }
  EXPECT_THAT(findings_of("unsigned guess, old = *(volatile unsigned*)out; " + loop), IsEmpty());
  EXPECT_TRUE(has_error(findings_of("atomicMax(out, mine); out[mine] = *out;")));
  EXPECT_TRUE(has_error(findings_of("if (*out < 2) atomicAdd(out, 1);")));
  EXPECT_TRUE(has_error(findings_of("if (*out < 2) atomicMax(out + 1, mine); atomicAdd(out, 1);")));
}

TEST(GlobalRaces, AreFoundAmongMoreCtasThanRunAtOnce) {
  const auto findings_with = [](const std::string& last_words) {
    return SimBench({.strict = true}, {}, 1 << 20)
        .run_ptx(R"(mov.u32 %r1, %ctaid.x; mad.wide.u32 %rd1, %r1, 4, %out; st.global.u32 [%rd1+64], %r1;
                    atom.acq_rel.gpu.global.add.u32 %r2, [%out], 1; )" +
                     last_words + " @%p1 ld.global.u32 %r3, [%out+19000];",
                 {.grid = {6000, 1, 1}})
        .findings;
  };
  EXPECT_THAT(findings_with("setp.eq.u32 %p1, %r2, 5999;"), IsEmpty());
  EXPECT_TRUE(has_error(findings_with("setp.eq.u32 %p1, %r2, 17;")));
}

TEST(GlobalRaces, AreGivenUpOnlyWhereManyCountersAreReadAndThatIsSaid) {
  const auto findings_with = [](const std::string& use) {
    return SimBench({.strict = true}, {}, 1 << 14)
        .run_cuda(
            "unsigned x = blockIdx.x * 128 + threadIdx.x, sum = 0; for (int i = 0; i < 16; ++i) {"
            "x = x * 1664525u + 1013904223u; sum += atomicAdd(out + (x >> 20), 1); }" +
                use,
            {.grid = {32, 1, 1}, .block = {128, 1, 1}})
        .findings;
  };
  EXPECT_THAT(findings_with(""), IsEmpty());
  const std::vector<Finding> findings = findings_with("if (sum == ~0u) __trap();");
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].kind, "not-checked");
  EXPECT_FALSE(findings[0].is_error());
}

TEST(ClusterCounts, AgreeWithAPlainTable) {
  using Table = std::map<std::pair<sim::ClusterId, sim::Agent>, uint32_t>;
  Random random(5);
  std::vector<std::pair<sim::ClusterCounts, Table>> all(5);
  for (int step = 0; step < 1500; ++step) {
    auto& [counts, table] = all[random.below(5)];
    const auto [other_counts, other_table] = all[random.below(5)];
    const sim::ClusterId cluster = random.below(2) == 0 ? random.below(12) : random.below(40) * 4099;
    const sim::Epoch epoch{static_cast<sim::Agent>(random.below(3)), static_cast<uint32_t>(1 + random.below(step + 1))};
    sim::AgentCounts one;
    one.include(epoch);
    counts.join(cluster, one);
    table[{cluster, epoch.agent}] = std::max(table[{cluster, epoch.agent}], epoch.count);
    if (step % 3 != 0) continue;
    counts.join(other_counts);
    for (const auto& [key, count] : other_table) table[key] = std::max(table[key], count);
    for (const auto& [key, count] : table) {
      ASSERT_TRUE(counts.covers(key.first, {key.second, count}));
      ASSERT_FALSE(counts.covers(key.first, {key.second, count + 1}));
    }
  }
}

TEST(AccessLog, HoldsExactlyTheBytesThatItWasGiven) {
  using sim::AccessLog;
  Random random(6);
  for (int round = 0; round < 200; ++round) {
    AccessLog log;
    std::set<uint64_t> given;
    uint64_t address = AccessLog::kPageLines * AccessLog::kLineBytes - random.below(600);
    for (int i = 0; i < 12; ++i) {
      if (random.below(3) == 0) address += random.below(300) - 150;
      const uint64_t bytes = random.below(2) == 0 ? 16 : 1 + random.below(200);
      log.add(address, bytes);
      for (const uint64_t end = address + bytes; address < end; ++address) given.insert(address);
    }
    log.close({}, std::make_shared<const sim::VectorClock>());
    std::set<uint64_t> held;
    for (const AccessLog::Piece& piece : log.pieces_of(log.entries().front())) {
      ASSERT_EQ(piece.line / AccessLog::kPageLines, (piece.line + piece.lines - 1) / AccessLog::kPageLines);
      for (uint64_t byte = 0; byte < piece.lines * AccessLog::kLineBytes; ++byte)
        if ((piece.bytes >> byte % AccessLog::kLineBytes & 1) != 0)
          held.insert(piece.line * AccessLog::kLineBytes + byte);
    }
    ASSERT_EQ(held, given);
  }
}

}  // namespace
}  // namespace fmha
