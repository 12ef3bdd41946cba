#include "run/lineup.hpp"

#include <gmock/gmock.h>

#include "config/config_file.hpp"
#include "run/selection.hpp"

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

std::vector<Batch> batches_of(std::string_view config, const std::string& why_no_peer = "") {
  return line_up(expand(parse_config(config, "c.json").products({})), hopper(), why_no_peer);
}

std::vector<std::string> entrants(const Batch& batch) {
  std::vector<std::string> names;
  for (const Result& blank : batch) names.push_back(entrant_name(blank));
  return names;
}

TEST(LineUp, AProblemHasOneBatchAndOnePeerWhateverTheTunings) {
  const auto batches = batches_of(
      R"({"sk": 512, "cases": [{"kernel": "auto,cudnn", "stages": [2, 3]}, {"kernel": "*90-dec*", "stages": "3:4"}]})");
  ASSERT_EQ(batches.size(), 1);
  EXPECT_THAT(entrants(batches[0]),
              ElementsAre("sm90-decode stages=2", "sm90-decode stages=3", "cudnn", "sm90-decode stages=4"));
}

TEST(LineUp, AnIdHoldsOnlyTheTuningThatWasAskedFor) {
  const Result blank = batches_of(R"({"sk": 512, "stages": 2})")[0][0];
  EXPECT_EQ(blank.id, "b1-h1-kv1-sq1-sk512-hd64-bf16.sm90-decode.stages2");
  EXPECT_TRUE(blank.tuning.contains("tile_n"));
}

TEST(LineUp, WhatCannotRunIsMarkedWithItsReason) {
  std::vector<Batch> batches = batches_of(R"({"sk": 512, "hd": 7, "kernel": "auto,cudnn"})", "no cuDNN");
  const std::vector<Result> unsupported = take_unsupported(batches);
  EXPECT_TRUE(batches.empty());
  EXPECT_THAT(unsupported.at(0).reason, testing::HasSubstr("not 7"));
  EXPECT_EQ(unsupported.at(1).reason, "no cuDNN");
}

TEST(LineUp, ACaseTooLargeForEitherMemoryIsRefused) {
  const auto batches = batches_of(R"({"sk": "1m", "heads": 32, "hd": 128})");
  EXPECT_NO_THROW(require_memory(batches, {}, hopper(), int64_t{128} << 30));
  EXPECT_THAT([&] { require_memory(batches, {}, hopper(), int64_t{8} << 30); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("the host has 8.0 GiB")));
  EXPECT_THROW(require_memory(batches_of(R"({"sk": "8m", "heads": 32, "hd": 128})"), {}, hopper(), INT64_MAX),
               InputError);
}

TEST(Selection, ResumingTimesAPartlyFinishedBatchTogetherAgain) {
  std::vector<Batch> batches = batches_of(R"({"sk": [128, 256], "stages": "2:4"})");
  std::vector<Result> earlier = batches[0];
  earlier.insert(earlier.end(), {batches[1][0], batches[1][1]});
  for (Result& result : earlier) result.timing.emplace();
  earlier.back().timing.reset();  // as after a hang, which is not tried again
  EXPECT_EQ(take_finished(batches, earlier).size(), 4);
  ASSERT_EQ(batches.size(), 1);
  EXPECT_THAT(entrants(batches[0]), ElementsAre("sm90-decode stages=2", "sm90-decode stages=4"));
}

}  // namespace
}  // namespace fmha
