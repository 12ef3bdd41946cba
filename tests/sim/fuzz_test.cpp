// No PTX text may crash the simulator. Real kernels are mutated, loaded and run; anything but a result or an
// InputError fails. FMHA_FUZZ_ROUNDS makes a longer run, which is best built with sanitizers.
#include <gtest/gtest.h>

#include <cstdlib>

#include "core/random.hpp"
#include "core/text.hpp"
#include "sim/bench.hpp"

namespace fmha {
namespace {

struct Seed {
  KernelSource source;
  LaunchShape shape;
  bool takes_map = false;
  int arch = 90;
};

void PrintTo(const Seed& seed, std::ostream* stream) { *stream << seed.source.entry; }

class Mutator {
 public:
  Mutator(const std::string& ptx, uint64_t seed) : random_(seed) {
    for (const std::string& line : split(ptx.substr(0, ptx.find(".section")), '\n'))
      if (const std::string_view text = trim(line); !text.empty() && !text.starts_with("//")) lines_.emplace_back(text);
  }

  std::string next() {
    std::vector<std::string> lines = lines_;
    for (int64_t edits = 1 + random_.below(3); edits > 0; --edits) mutate(pick(lines));
    const std::string text = join(lines, "\n");
    return random_.below(50) == 0 ? text.substr(0, random_.below(std::ssize(text))) : text;
  }

 private:
  template <class T>
  T& pick(std::vector<T>& items) {
    return items[random_.below(std::ssize(items))];
  }

  /// Replaces one of the parts that `separator` makes with a part of another line, or with a hostile one.
  void swap_part(std::string& line, char separator) {
    static std::vector<std::string> hostile{"",       "0",     "-1",      "0x7fffffff", "0x8000000000000000",
                                            "_",      "{}",    "[]",      "[0]",        "%tid.x",
                                            "!%p1",   "%rd1",  "%r1|%p1", "b8",         "b128",
                                            "u64",    "pred",  "f64",     "v4",         "v8",
                                            "e4m3x2", "local", "param"};
    std::vector<std::string> parts = split(line, separator);
    std::vector<std::string> donors = split(pick(lines_), separator);
    const bool is_terminated = line.ends_with(';');
    pick(parts) = random_.below(3) == 0 ? pick(hostile) : pick(donors);
    line = join(parts, std::string(1, separator));
    if (is_terminated) line = replace_all(line, ";", "") + ";";
  }

  void mutate(std::string& line) {
    switch (random_.below(8)) {
      case 0: line.clear(); break;
      case 1: line += pick(lines_); break;
      case 2: line.insert(random_.below(std::ssize(line) + 1), 1, static_cast<char>(random_.next())); break;
      case 3: swap_part(line, '\t'); break;
      case 4:
      case 5: swap_part(line, '.'); break;
      default: swap_part(line, ',');
    }
  }

  Random random_;
  std::vector<std::string> lines_;
};

class Fuzz : public ::testing::TestWithParam<Seed> {};

TEST_P(Fuzz, MutatedKernelsNeverCrash) {
  const Seed& seed = GetParam();
  const char* asked = std::getenv("FMHA_FUZZ_ROUNDS");
  const int rounds = asked != nullptr ? std::atoi(asked) : 150;
  Mutator mutator(compile(seed.source, seed.arch).ptx, rounds);
  const std::vector<std::byte> input(1 << 16, std::byte{1});
  const TensorMapShape shape{
      .sizes = {384, 72}, .strides_bytes = {768}, .box = {64, 72}, .swizzle = TensorMapShape::Swizzle::k128B};

  int ran = 0;
  int refused = 0;
  for (int round = 0; round < rounds; ++round) {
    SimBench bench({.arch = seed.arch, .schedule_seed = static_cast<uint64_t>(round), .step_limit = 20'000}, input,
                   1 << 20);
    std::vector<Argument> more;
    if (seed.takes_map) more.push_back(Argument::of(bench.device->encode(shape, bench.in)));
    try {
      bench.run({seed.source.entry, mutator.next()}, seed.shape, more);
      ++ran;
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(ran, rounds / 10);
  EXPECT_GT(refused, rounds / 20);
}

Seed planted(const std::string& kernel, const LaunchShape& shape, int arch = 90) {
  return {{FMHA_SOURCE_DIR "/tests/sim/faults/" + kernel + ".cu", kernel, {{"FAULT", "none"}}}, shape, true, arch};
}

constexpr LaunchShape kFourWarps{.block = {128, 1, 1}, .shared_bytes = 1024};

INSTANTIATE_TEST_SUITE_P(All, Fuzz,
                         ::testing::Values(planted("pipeline", {.block = {160, 1, 1}}), planted("threads", kFourWarps),
                                           planted("blackwell", {.block = {160, 1, 1}}, 100),
                                           planted("cluster",
                                                   {.grid = {2, 1, 1}, .block = {256, 1, 1}, .cluster = {2, 1, 1}}),
                                           Seed{{"conformance/warp.cu", "divergence"}, kFourWarps},
                                           Seed{{"conformance/warp.cu", "atomics"}, kFourWarps},
                                           Seed{{"conformance/warp.cu", "matrix_moves"}, kFourWarps},
                                           Seed{{"conformance/async.cu", "bulk"}, kFourWarps}));

}  // namespace
}  // namespace fmha
