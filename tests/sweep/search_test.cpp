#include "sweep/tuning/search.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <functional>

#include "candidates/builtin/family.hpp"
#include "sim/simulator.hpp"

namespace fmha {
namespace {

class SearchTest : public testing::Test {
 protected:
  Tuning whole(const Variant& variant) const {
    return make_plan(*find_family(variant.kernel), problem, variant.tuning, device)->tuning;
  }

  /// A negative cost is a failed check.
  Tuning best_under(const std::function<int64_t(const Tuning&)>& cost_of) {
    Search search(problem, device, {start}, {"splits", "stages"});
    std::set<Tuning> challengers;
    while (!search.next_round().empty()) {
      Costs costs;
      for (const Variant& variant : search.next_round()) {
        EXPECT_TRUE(variant == search.next_round().front() || challengers.insert(whole(variant)).second);
        if (const int64_t cost = cost_of(whole(variant)); cost >= 0) costs[variant] = static_cast<double>(cost);
      }
      search.record(costs);
    }
    return search.finalists().empty() ? Tuning() : whole(search.finalists().front());
  }

  static int64_t bowl(const Tuning& tuning) {
    return 20 + std::abs(tuning.at("splits") - 11) + std::abs(tuning.at("stages") - 4);
  }

  Problem problem{.sk = 8192};
  DeviceSpec device = simulator_spec(80);
  Variant start{"sm80-attention", {{"splits", 2}, {"stages", 2}, {"tile_n", 32}}};
};

TEST_F(SearchTest, DescendsAlongItsAxesAndTriesNothingTwice) {
  const Tuning best = best_under(bowl);
  EXPECT_EQ(std::tuple(best.at("splits"), best.at("stages"), best.at("tile_n")), std::tuple(11, 4, 32));
}

TEST_F(SearchTest, NeverKeepsWhatFailed) {
  EXPECT_EQ(best_under([](const Tuning& tuning) { return tuning.at("stages") > 3 ? -1 : bowl(tuning); }).at("stages"),
            3);
  EXPECT_THAT(best_under([](const Tuning&) { return -1; }), testing::IsEmpty());
}

TEST_F(SearchTest, ATableReadsBackAndHoldsOnlyForItsDevice) {
  TuningTable table{.device = {.name = "an \"A100\"", .arch = device.arch, .sm_count = device.sm_count}};
  table.entries[id_of(problem)] = {start, 1.25};
  table = TuningTable::parse(table.json(), "table.json");
  EXPECT_EQ(look_up({table}, problem, device), start);
  EXPECT_FALSE(look_up({table}, {.sk = 8191}, device));
  EXPECT_FALSE(look_up({table}, problem, simulator_spec(90)));

  TuningTable stale = table;
  stale.entries.begin()->second.variant.tuning["retired_axis"] = 1;
  EXPECT_EQ(look_up({stale, table}, problem, device), start);

  DeviceSpec card = table.device;
  EXPECT_TRUE(table.holds_for(card));
  card.name = "another";
  EXPECT_FALSE(table.holds_for(card));
}

TEST(BuiltinTables, NameKernelsAndAxesThatExist) {
  for (const TuningTable& table : builtin_tables()) {
    for (const auto& [id, entry] : table.entries) {
      const Family* family = find_family(entry.variant.kernel);
      ASSERT_NE(family, nullptr) << id;
      for (const auto& [name, value] : entry.variant.tuning)
        EXPECT_THAT(family->axes, testing::Contains(testing::Field(&TuningAxis::name, name))) << id;
    }
  }
}

}  // namespace
}  // namespace fmha
