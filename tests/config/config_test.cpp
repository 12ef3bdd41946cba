#include <gmock/gmock.h>

#include <random>

#include "config/config_file.hpp"
#include "config/expand.hpp"
#include "config/flags.hpp"
#include "core/error.hpp"

namespace fmha {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// From words such as {"--hd", "64"}.
Settings flags(const std::vector<std::string>& words) {
  Settings settings;
  for (size_t i = 0; i < words.size(); i += 2) settings.add(*find_key(words[i].substr(2)), {words[i], {words[i + 1]}});
  return settings;
}

std::vector<std::string> ids(std::string_view config, const Settings& on_top = {}) {
  std::vector<std::string> all;
  for (const Product& product : expand(parse_config(config, "c.json").products(on_top)))
    for (const Problem& problem : product.problems) all.push_back(id_of(problem));
  return all;
}

TEST(Setting, ReadsListsAndRanges) {
  const auto integers = [](const char* text) { return Setting{"--sk", {text}}.integers(); };
  EXPECT_THAT(integers(" 64, 128.0 ,1.5K"), ElementsAre(64, 128, 1536));
  EXPECT_THAT(integers("1:3,128:400:128"), ElementsAre(1, 2, 3, 128, 256, 384));
  EXPECT_THAT(integers("1k:7k:x2"), ElementsAre(1024, 2048, 4096));
}

TEST(Expand, DefaultsAreOneQueryOnOneToFourTiles) {
  EXPECT_THAT(ids("{}"), ElementsAre("b1-h1-kv1-sq1-sk128-hd64-bf16", "b1-h1-kv1-sq1-sk256-hd64-bf16",
                                     "b1-h1-kv1-sq1-sk384-hd64-bf16", "b1-h1-kv1-sq1-sk512-hd64-bf16"));
}

TEST(Expand, SizesFollowTheirLeaders) {
  EXPECT_THAT(ids(R"({"sk": [3, 5], "sq": "sk", "heads": 4, "hd": 128})"),
              ElementsAre("b1-h4-kv4-sq3-sk3-hd128-bf16", "b1-h4-kv4-sq5-sk5-hd128-bf16"));
}

TEST(Expand, FlagsBeatCasesAndCasesBeatSharedKeys) {
  const char* config = R"({"hd": 128, "batch": 2, "sk": 9, "cases": [{"batch": 3, "sk": 7}, {"hd": 256}]})";
  EXPECT_THAT(ids(config, flags({"--kv-tiles", "2"})),
              ElementsAre("b3-h1-kv1-sq1-sk256-hd128-bf16", "b2-h1-kv1-sq1-sk256-hd256-bf16"));
}

TEST(Expand, TuningsCrossAndMayBeLeftToThePlanner) {
  const Config config = parse_config(R"({"tile-n": [64, "auto"], "tuning": {"cluster": "1:2"}})", "c.json");
  EXPECT_THAT(expand(config.products({})).front().tunings,
              ElementsAre(Tuning{{"cluster", 1}, {"tile_n", 64}}, Tuning{{"cluster", 1}},
                          Tuning{{"cluster", 2}, {"tile_n", 64}}, Tuning{{"cluster", 2}}));
}

TEST(Expand, ATensorFileFixesTheShapes) {
  const Problem loaded{.heads = 4, .kv_heads = 2, .sq = 5, .sk = 7, .dtype = DType::kFp16};
  EXPECT_THAT(expand({flags({"--sk", "7"})}, loaded).front().problems, ElementsAre(loaded));
  EXPECT_THAT([&] { expand({flags({"--sk", "8"})}, loaded); },
              ThrowsMessage<InputError>(HasSubstr("--sk: the file of --load has sk 7")));
}

TEST(Expand, TheFlagsForAProblemGiveItBack) {
  std::mt19937 random(1);
  const auto pick = [&](int count) { return static_cast<int64_t>(random() % count); };
  for (int trial = 0; trial < 300; ++trial) {
    const int64_t kv_heads = 1 + pick(2);
    Problem problem{.batch = 1 + pick(2),
                    .heads = kv_heads * (1 + pick(3)),
                    .kv_heads = kv_heads,
                    .sq = 1 + pick(3),
                    .sk = 1 + pick(3),
                    .hd = 64 << pick(2),
                    .hdv = 64 << pick(2),
                    .dtype = static_cast<DType>(pick(3)),
                    .mask = static_cast<Mask>(pick(3)),
                    .v_layout = static_cast<VLayout>(pick(2)),
                    .scale = pick(2) == 0 ? std::nullopt : std::optional(1.0 / (1 + pick(9)))};
    problem.topk = pick(3);
    problem.fp8_cache = problem.dtype != DType::kFp8 && pick(2) == 0;
    ASSERT_THAT(expand({flags(flags_for(problem))}).front().problems, ElementsAre(problem)) << id_of(problem);
  }
}

TEST(Config, ReadsAsPeopleWriteIt) {
  const auto clean =
      ids(R"({"hd": [64, 128], "sk": 512, "sq": 2, "heads": 4, "kv_heads": 2, "dtype": "bf16", "mask": "causal"})");
  EXPECT_EQ(
      clean,
      ids("\xef\xbb\xbf{\r\n // note\r\n \"head_dim\": \"64, 128\", \"s_k\": 512.0, \"S_Q\": \"2\", \"nheads\": [4,],"
          R"("kvHeads": 2, "dtype": "BFloat16", "causal": true, "scale": null, "description": "x",})"));
}

TEST(Config, NamesTheKeyAndTheCause) {
  const std::vector<std::pair<const char*, const char*>> faults{
      {R"({"haeds": 2})", "c.json: haeds: unknown key; did you mean 'heads'?"},
      {R"({"cases": [{}, {"sk": 0}]})", "c.json: cases[1].sk: must be at least 1, not 0"},
      {R"({"sk": 1.5})", "'1.5' is not a whole number"},
      {R"({"sk": 1e30})", "must be at most 2147483647"},
      {R"({"sk": "1,024"})", "write 1024, not 1,024"},
      {R"({"sk": "512:128"})", "must run upwards"},
      {R"({"sk": "1:8:x1"})", "must be at least 2"},
      {R"({"sk": []})", "needs at least one value"},
      {R"({"sk": "1:1m"})", "limit of 100000"},
      {R"({"sk": "1:1000", "sq": "1:1000"})", "limit of 100000"},
      {R"({"sk": "2000m", "sq": "sk", "batch": "2000m"})", "too large"},
      {R"({"sk": 1, "kv_tiles": 2})", "'sk' is also set by c.json: kv_tiles"},
      {R"({"hd": 64, "head_dim": 128})", "'hd' is also set by"},
      {R"({"heads": 6, "kv_heads": 4})", "kv_heads: heads (6) must be a multiple of kv-heads (4)"},
      {R"({"mask": "casual"})", "did you mean 'causal'?"},
      {R"({"dtype": "fp32"})", "is not one of bf16, fp16"},
      {R"({"scale": "nan"})", "not a number"},
      {R"({"cases": [{"seed": 1}]})", "holds for the whole run"},
      {R"({"schema": 2})", "needs a newer fmha-bench"},
      {"{\n\"hd\": 64 \"sk\": 1}", "c.json is not valid JSON: parse error at line 2"},
      {"", "c.json is empty"},
  };
  for (const auto& fault : faults)
    EXPECT_THAT([&] { ids(fault.first); }, ThrowsMessage<InputError>(HasSubstr(fault.second))) << fault.first;
}

TEST(Config, LoadIsAFileBesideTheConfigOrADuty) {
  const Settings settings = parse_config(R"({"load": ["in.safetensors", "sustained"]})", "suite/c.json").shared;
  EXPECT_EQ(settings.find("load")->only(), "suite/in.safetensors");
  EXPECT_EQ(settings.find("duty")->only(), "sustained");
}

TEST(Config, EachBuiltInOneExpands) {
  EXPECT_EQ(expand(read_config("peers-prefill").products({})).size(), 20);
  for (const BuiltinConfig& config : builtin_configs()) {
    EXPECT_FALSE(config.summary.empty()) << config.name;
    EXPECT_FALSE(ids(config.text).empty()) << config.name;
  }
}

}  // namespace
}  // namespace fmha
