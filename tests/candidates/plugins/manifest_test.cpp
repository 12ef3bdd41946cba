#include "candidates/manifest/manifest.hpp"

#include <gmock/gmock.h>

#include <cstring>

#include "support/temp_dir.hpp"

namespace fmha {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class ManifestTest : public testing::Test {
 protected:
  Plan parse(const std::string& more_keys) const {
    return parse_manifest(R"({"source": "k.cu", "entry": "k", "grid": 2, "block": [32, 4], )" + more_keys + "}",
                          dir / "m.json", {"x"})
        .plan;
  }

  TempDir dir;
  std::string source = dir.write("k.cu", "");
};

TEST_F(ManifestTest, LaunchesInheritFromTheTop) {
  const Plan plan =
      parse(R"("defines": {"N": 4, "FAST": true}, "workspaces": {"sums": {"bytes": "1k", "start": "zero"}},
                             "launches": [{"cluster": 2}, {"entry": "finish", "args": [{"buffer": "sums"}]}])");
  ASSERT_EQ(plan.launches.size(), 2);
  EXPECT_EQ(plan.launches[0].kernel, (KernelSource{source, "k", {{"FAST", "1"}, {"N", "4"}}}));
  EXPECT_EQ(plan.launches[0].shape.cluster, (Dim3{2, 1, 1}));
  EXPECT_EQ(plan.launches[1].kernel.entry, "finish");
  EXPECT_EQ(plan.launches[1].shape.block, (Dim3{32, 4, 1}));
  EXPECT_EQ(plan.workspaces.at(0).bytes, 1024);
  EXPECT_EQ(plan.workspaces.at(0).start, Workspace::Start::kZero);
}

TEST_F(ManifestTest, AStructIsLaidOutAsInC) {
  struct Expected {
    int8_t small;
    void* pointer;
    uint16_t half;
    float real;
    TensorMapBytes map;
    uint64_t large;
  };
  const Argument argument =
      parse(R"("args": [{"struct": [{"i8": -2}, {"buffer": "x", "offset_bytes": 16}, {"bf16": 1}, {"f32": 0.5},
      {"tensor_map": {"buffer": "x", "dtype": "bf16", "sizes": [64, 8], "strides_bytes": [128], "box": [64, 8], "swizzle": 128}},
      {"u64": 18446744073709551615}]}])")
          .launches[0]
          .arguments.at(0);
  Expected got{};
  ASSERT_EQ(argument.bytes.size(), sizeof got);
  std::memcpy(&got, argument.bytes.data(), sizeof got);
  EXPECT_EQ(got.small, -2);
  EXPECT_EQ(got.half, 0x3f80);
  EXPECT_EQ(got.real, 0.5);
  EXPECT_EQ(got.large, UINT64_MAX);
  EXPECT_EQ(argument.patches.at(0).offset_bytes, offsetof(Expected, pointer));
  EXPECT_EQ(std::get<BufferRef>(argument.patches[0].value).offset_bytes, 16);
  EXPECT_EQ(argument.patches.at(1).offset_bytes, offsetof(Expected, map));
  EXPECT_EQ(std::get<TensorMapRef>(argument.patches[1].value).shape.swizzle, TensorMapShape::Swizzle::k128B);
}

TEST_F(ManifestTest, NamesTheKeyAndTheCause) {
  const std::vector<std::pair<const char*, const char*>> faults{
      {R"("shared_byte": 1)", "did you mean 'shared_bytes'?"},
      {R"("args": [{"buffer": "y"}])", "args[0].buffer: there is no buffer 'y'"},
      {R"("args": [{"u8": 256}])", "args[0].u8: must be at most 255"},
      {R"("args": [{"i32": 1, "f32": 1}])", "expected one type and its value"},
      {R"("args": [4])", "args[0]: expected an object"},
      {R"("cluster": [1, 1, 1, 1])", "one to three sizes"},
      {R"("workspaces": {"x": 4})", "is a tensor of this name too"},
      {R"("launches": [{"source": "other.cu"}])", "launches[0].source: there is no file"},
      {R"("args": [{"tensor_map": {"buffer": "x", "dtype": "u8", "sizes": [16, 2], "box": [16, 2]}}])",
       "'strides_bytes' one fewer"},
  };
  for (const auto& fault : faults)
    EXPECT_THAT([&] { parse(fault.first); }, ThrowsMessage<InputError>(HasSubstr(fault.second))) << fault.first;
}

}  // namespace
}  // namespace fmha
