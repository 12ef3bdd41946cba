#include "candidates/plugin/staging.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <bit>

#include "core/random.hpp"
#include "device/host_memory.hpp"

namespace fmha {
namespace {

std::string shuffled(std::string_view letters, Random& random) {
  std::string order(letters);
  random.shuffle(std::span(order));
  return order;
}

/// Of each element in turn, in bytes.
std::vector<int64_t> offsets_of(const TensorSpec& tensor) {
  std::vector<int64_t> offsets{0};
  for (size_t i = 0; i < tensor.shape.size(); ++i)
    for (const int64_t outer : std::exchange(offsets, {}))
      for (int64_t j = 0; j < tensor.shape[i]; ++j)
        offsets.push_back(outer + j * tensor.strides[i] * tensor.element_bytes());
  return offsets;
}

uint16_t& element(DeviceAddress base, int64_t offset) { return *std::bit_cast<uint16_t*>(base + offset); }

void number_elements(const TensorSpec& tensor, DeviceAddress base) {
  uint16_t number = 0;
  for (const int64_t offset : offsets_of(tensor)) element(base, offset) = number++;
}

bool is_numbered(const TensorSpec& tensor, DeviceAddress base) {
  uint16_t number = 0;
  return std::ranges::all_of(offsets_of(tensor), [&](int64_t offset) { return element(base, offset) == number++; });
}

class StagingTest : public testing::Test {
 protected:
  Staging stage(const Problem& problem, const Layouts& layouts) {
    buffers.clear();
    for (const TensorSpec& tensor : tensors_of(problem)) {
      home[tensor.name] = buffers.emplace_back(host_memory(), tensor.name, tensor.bytes()).address();
      if (!tensor.is_output()) number_elements(tensor, home[tensor.name]);
    }
    return {{problem, tensors_in_layouts(problem, layouts), LseBase::kE, &host_memory(), &host_memory()}, home};
  }

  std::vector<DeviceBuffer> buffers;
  Bindings home;
};

TEST_F(StagingTest, EveryElementGoesThereAndBackInAnyLayout) {
  Random random(7);
  const auto size = [&] { return static_cast<int64_t>(1 + random.below(4)); };
  for (int i = 0; i < 200; ++i) {
    const Problem problem{.batch = size(),
                          .heads = 2,
                          .kv_heads = 1 + i % 2,
                          .sq = size(),
                          .sk = size(),
                          .hd = size(),
                          .hdv = size(),
                          .page_size = i % 3};
    Layouts layouts;
    for (const char* name : {"q", "k", "v", "o", "lse"})
      layouts[name] = shuffled(forward_pass().tensor(name).letters, random);
    Staging staging = stage(problem, layouts);
    for (const TensorSpec& tensor : tensors_in_layouts(problem, layouts)) {
      if (tensor.is_output()) number_elements(tensor, staging.bindings().at(tensor.name));
      ASSERT_TRUE(is_numbered(tensor, staging.bindings().at(tensor.name))) << i << " " << tensor.name;
    }
    EXPECT_THAT(staging.collect().findings, testing::IsEmpty());
    for (const TensorSpec& tensor : tensors_of(problem))
      ASSERT_TRUE(is_numbered(tensor, home.at(tensor.name))) << i << " " << tensor.name;
  }
}

TEST_F(StagingTest, CopiesOnlyWhatLiesOtherwiseAndGuardsIt) {
  Staging staging = stage({.heads = 2, .kv_heads = 2, .sq = 1, .sk = 3}, {{"q", "bhsd"}, {"k", "bhsd"}});
  EXPECT_EQ(staging.bindings().at("q"), home.at("q"));
  element(staging.bindings().at("k"), -2) = 0;
  element(staging.bindings().at("k"), 2) = 77;
  EXPECT_THAT(staging.collect().findings, testing::ElementsAre(testing::Field(&Finding::kind, "stray-write"),
                                                               testing::Field(&Finding::kind, "input-modified")));
}

}  // namespace
}  // namespace fmha
