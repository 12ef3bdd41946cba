#include "core/digest.hpp"

#include <gtest/gtest.h>

namespace fmha {
namespace {

TEST(Digest, MatchesThePublishedValuesOfFnv1a) {
  EXPECT_EQ(Digest32().add("foobar").value(), 0xbf9cf968);
  EXPECT_EQ(Digest64().add("foobar").value(), 0x85944171f73967e8);
}

TEST(Digest, OfAListKeepsTheValueThatReportsStore) {
  EXPECT_EQ(Digest().add("ab").add("c").hex(), "086e56994a83d94f70803e2ec2d619ee");
  EXPECT_NE(Digest().add("ab").add("c").hex(), Digest().add("a").add("bc").hex());
}

}  // namespace
}  // namespace fmha
