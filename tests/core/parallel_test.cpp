#include "core/parallel.hpp"

#include <gmock/gmock.h>

#include <vector>

#include "core/error.hpp"

namespace fmha {
namespace {

TEST(ParallelFor, VisitsEachIndexOnce) {
  std::vector<int> visits(1000);
  parallel_for(1000, [&](int64_t i) { ++visits[i]; });
  EXPECT_THAT(visits, testing::Each(1));
}

TEST(ParallelFor, RethrowsWhatTheBodyThrows) {
  const auto body = [](int64_t i) {
    if (i == 7) throw InputError("item {} is {:.1f}", i, 0.5);
  };
  EXPECT_THAT([&] { parallel_for(100, body); }, testing::ThrowsMessage<InputError>("item 7 is 0.5"));
}

}  // namespace
}  // namespace fmha
