#include "plugins/staging.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <set>

#include "core/random.hpp"
#include "plugins/host_memory.hpp"

namespace fmha {
namespace {

std::string shuffled(std::string_view letters, Random& random) {
  std::string order(letters);
  random.shuffle(std::span(order));
  return order;
}

/// Of each element in turn, in bytes.
std::vector<int64_t> offsets_of(const Operand& operand) {
  std::vector<int64_t> offsets{0};
  for (size_t i = 0; i < operand.shape.size(); ++i)
    for (const int64_t outer : std::exchange(offsets, {}))
      for (int64_t j = 0; j < operand.shape[i]; ++j)
        offsets.push_back(outer + j * operand.strides[i] * operand.element_bytes);
  return offsets;
}

uint16_t& element(DeviceAddress base, int64_t offset) { return *std::bit_cast<uint16_t*>(base + offset); }

void number_elements(const Operand& operand, DeviceAddress base) {
  uint16_t number = 0;
  for (const int64_t offset : offsets_of(operand)) element(base, offset) = number++;
}

bool is_numbered(const Operand& operand, DeviceAddress base) {
  uint16_t number = 0;
  return std::ranges::all_of(offsets_of(operand), [&](int64_t offset) { return element(base, offset) == number++; });
}

class StagingTest : public testing::Test {
 protected:
  Staging stage(const Problem& problem, const Layouts& layouts) {
    buffers.clear();
    for (const Operand& operand : plugin_operands(problem)) {
      home[operand.name] = buffers.emplace_back(host_memory(), operand.name, operand.bytes()).address();
      if (!operand.is_output()) number_elements(operand, home[operand.name]);
    }
    return {{problem, plugin_operands(problem, layouts), LseBase::kE, &host_memory(), &host_memory()}, home};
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
    for (const char* name : {"q", "k", "v", "o", "lse"}) layouts[name] = shuffled(dimensions_of(name), random);
    Staging staging = stage(problem, layouts);
    for (const Operand& operand : plugin_operands(problem, layouts)) {
      if (operand.is_output()) number_elements(operand, staging.bindings().at(operand.name));
      ASSERT_TRUE(is_numbered(operand, staging.bindings().at(operand.name))) << i << " " << operand.name;
    }
    EXPECT_THAT(staging.collect().findings, testing::IsEmpty());
    for (const Operand& operand : plugin_operands(problem))
      ASSERT_TRUE(is_numbered(operand, home.at(operand.name))) << i << " " << operand.name;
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

TEST(Traits, EachFeatureOfAProblemMustBeDeclared) {
  const Problem plain;
  std::vector<Problem> problems(15, plain);
  auto next = problems.begin();
  next++->dtype = DType::kFp16;
  next++->dtype = DType::kFp8;
  next++->heads = 2;
  next++->hdv = 32;
  next++->mask = Mask::kCausal;
  next++->mask = Mask::kCausalTopLeft;
  next++->window = 1;
  next++->softcap = 1;
  next++->sinks = true;
  next++->v_layout = VLayout::kTransposed;
  set_lengths(*next++, {1}, {1});
  next++->page_size = 16;
  next++->fp8_cache = true;
  next++->shared_kv = true;
  next++->topk = 1;

  const Traits bare = Traits::read(parse_json("{}", "bare"));
  EXPECT_TRUE(fit(bare, plain, {}, {}));
  std::set<std::string> reasons;
  for (const Problem& problem : problems) {
    const OrUnsupported<Fit> refused = fit(bare, problem, {}, {});
    ASSERT_FALSE(refused) << id_of(problem);
    reasons.insert(refused.why().reason);
    const std::vector<std::string> words = feature_words_of(problem);
    EXPECT_TRUE(fit({.supports = {words.begin(), words.end()}}, problem, {}, {}));
  }
  EXPECT_EQ(reasons.size(), problems.size());
}

}  // namespace
}  // namespace fmha
