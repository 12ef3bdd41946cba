#include "sweep/cases.hpp"

#include <gmock/gmock.h>

#include "config/config_file.hpp"
#include "sweep/estimate.hpp"
#include "sweep/selection.hpp"

namespace fmha {
namespace {

using testing::ElementsAre;

DeviceSpec hopper() {
  return {.id = "cuda:0",
          .arch = 90,
          .sm_count = 132,
          .shared_bytes_per_block = 227 << 10,
          .l2_bytes = 50 << 20,
          .memory_bytes = int64_t{80} << 30};
}

std::vector<CaseGroup> groups_of(std::string_view config, const std::string& why_no_peer = "") {
  return plan_cases(expand(parse_config(config, "c.json").products({})), Registry(), {hopper(), why_no_peer});
}

std::vector<std::string> variants(const CaseGroup& group) {
  std::vector<std::string> names;
  for (const Case& one : group) names.push_back(variant_name(one.result("", Status::kPass)));
  return names;
}

TEST(PlanCases, AProblemHasOneGroupAndOnePeerWhateverTheTunings) {
  const auto groups = groups_of(
      R"({"sk": 512, "cases": [{"kernel": "auto,cudnn", "stages": [2, 3]}, {"kernel": "*90-dec*", "stages": "3:4"}]})");
  ASSERT_EQ(groups.size(), 1);
  EXPECT_THAT(variants(groups[0]),
              ElementsAre("sm90-decode stages=2", "sm90-decode stages=3", "cudnn", "sm90-decode stages=4"));
}

TEST(PlanCases, AnIdHoldsOnlyTheTuningThatWasAskedFor) {
  const Case one = groups_of(R"({"sk": 512, "stages": 2})")[0][0];
  EXPECT_EQ(one.id, "b1-h1-kv1-sq1-sk512-hd64-bf16.sm90-decode.stages2");
  EXPECT_TRUE(one.tuning.contains("tile_n"));
}

TEST(PlanCases, WhatCannotRunIsMarkedWithItsReason) {
  std::vector<CaseGroup> groups = groups_of(R"({"sk": 512, "hd": 7, "kernel": "auto,cudnn"})", "no cuDNN");
  const std::vector<Result> unsupported = take_unsupported(groups, "cuda:0");
  EXPECT_TRUE(groups.empty());
  EXPECT_THAT(unsupported.at(0).reason, testing::HasSubstr("not 7"));
  EXPECT_EQ(unsupported.at(1).reason, "no cuDNN");
}

TEST(PlanCases, ACaseTooLargeForEitherMemoryIsRefused) {
  const auto groups = groups_of(R"({"sk": "1m", "heads": 32, "hd": 128})");
  EXPECT_NO_THROW(require_memory(groups, {}, hopper(), int64_t{128} << 30));
  EXPECT_THAT([&] { require_memory(groups, {}, hopper(), int64_t{8} << 30); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("the host has 8.0 GiB")));
  EXPECT_THROW(require_memory(groups_of(R"({"sk": "8m", "heads": 32, "hd": 128})"), {}, hopper(), INT64_MAX),
               InputError);
}

TEST(Selection, ResumingTimesAPartlyFinishedGroupTogetherAgain) {
  std::vector<CaseGroup> groups = groups_of(R"({"sk": [128, 256], "stages": "2:4"})");
  std::vector<Result> earlier;
  for (const Case& one : {groups[0][0], groups[0][1], groups[0][2], groups[1][0], groups[1][1]})
    earlier.push_back(one.result("cuda:0", Status::kPass));
  for (Result& result : earlier) result.timing.emplace();
  earlier.back().timing.reset();  // as after a hang, which is not tried again
  EXPECT_EQ(take_finished(groups, earlier).size(), 4);
  ASSERT_EQ(groups.size(), 1);
  EXPECT_THAT(variants(groups[0]), ElementsAre("sm90-decode stages=2", "sm90-decode stages=4"));
}

}  // namespace
}  // namespace fmha
