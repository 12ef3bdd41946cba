#include <gtest/gtest.h>

#include <random>
#include <set>

#include "core/error.hpp"
#include "device/compile/compiler.hpp"
#include "prediction/code/cubin.hpp"
#include "prediction/code/machine_code.hpp"

namespace fmha::prediction {
namespace {

std::string cubin_of(const std::string& file, int arch) { return compile({"calibration/" + file, "", {}}, arch).cubin; }

std::multiset<Op> ops_of(const std::string& file, const std::string& entry, int arch) {
  std::multiset<Op> ops;
  for (const SassInstruction& one : read_machine_code(cubin_of(file, arch), entry, arch, {}).instructions)
    ops.insert(one.op);
  return ops;
}

TEST(MachineCode, EachMicrobenchmarkHasTheInstructionsThatItTimes) {
  for (const int arch : {90, 100}) {
    EXPECT_EQ(ops_of("threads.cu", "ex2_rate", arch).count(Op::kSpecial), 64);
    EXPECT_EQ(ops_of("threads.cu", "mma_rate", arch).count(Op::kMma), 32);
    EXPECT_EQ(ops_of("threads.cu", "pack_rate", arch).count(Op::kPack), 64);
    EXPECT_EQ(ops_of("threads.cu", "cta_barrier", arch).count(Op::kBarrier), 16);
    EXPECT_EQ(ops_of("copies.cu", "tma_loads", arch).count(Op::kBulkCopy), 1);
  }
  EXPECT_EQ(ops_of("wgmma.cu", "wide_mmas", 90).count(Op::kWgmma), 8);
  EXPECT_EQ(ops_of("tcgen05.cu", "wide_ummas", 100).count(Op::kTmemMma), 64);
}

TEST(MachineCode, ADamagedCubinIsReadOrRefused) {
  const std::string cubin = cubin_of("copies.cu", 90);
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    std::string damaged = round % 10 == 0 ? cubin.substr(0, 1 + random() % cubin.size()) : cubin;
    for (int i = 0; i < 100; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
    try {
      const CubinKernel kernel = read_kernel(damaged, "tma_loads");
      EXPECT_LE(kernel.ptx_lines.size() * kInstructionBytes, kernel.code.size());
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace fmha::prediction
