#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>

#include "conformance/observation.hpp"
#include "sim/simulator.hpp"

namespace fmha::conformance {

void PrintTo(const Suite& suite, std::ostream* stream) { *stream << suite.name; }

namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int kRecordedArch = 90;

std::vector<Observation> simulate(const Suite& suite, uint64_t seed = 0) {
  const std::unique_ptr<Device> device =
      make_simulator({.arch = kRecordedArch, .schedule_seed = seed, .traces_non_finite = false});
  std::vector<Observation> observations;
  for (const Experiment& experiment : suite.experiments()) {
    const Outcome outcome = observe(experiment, *device, observations);
    EXPECT_TRUE(outcome.findings.empty())
        << experiment.outputs.front().name << ": " << outcome.findings.front().message;
  }
  return observations;
}

const Suite& suite_named(std::string_view name) { return *std::ranges::find(suites(), name, &Suite::name); }
const std::string& recording_of(std::string_view name) { return embedded_recordings().at(std::string(name) + ".txt"); }

class Replay : public ::testing::TestWithParam<Suite> {};

TEST_P(Replay, TheSimulatorGivesWhatTheCardGave) {
  const std::string& recording = recording_of(GetParam().name);
  ASSERT_THAT(recording, HasSubstr("on NVIDIA H100"));
  for (const uint64_t seed : {0, 1, 2}) {
    const std::vector<Observation> observations = simulate(GetParam(), seed);
    EXPECT_EQ(std::ssize(observations), std::ranges::count(recording, '\n') - 1);
    EXPECT_THAT(differences(observations, recording), IsEmpty());
  }
}

INSTANTIATE_TEST_SUITE_P(H100, Replay, ::testing::ValuesIn(suites().begin(), suites().end()));

TEST(Comparison, OneWrongBitFails) {
  const std::vector<Observation> right = simulate(suite_named("mma"));
  std::vector<Observation> wrong = right;
  wrong[0].bytes[257] ^= std::byte{1};
  EXPECT_THAT(differences(wrong, recording_of("mma")), ElementsAre(HasSubstr("bf16: its bytes")));
  EXPECT_THAT(differences(right, wrong), ElementsAre(HasSubstr("the word at byte 256")));
}

TEST(Comparison, AValueBeyondItsBoundFails) {
  std::vector<Observation> observations = simulate(suite_named("approximate"));
  const float wrong = 1 + 0x1p-19F;  // the first value is 2^0
  std::memcpy(observations[0].bytes.data(), &wrong, sizeof wrong);
  EXPECT_THAT(differences(observations, recording_of("approximate")),
              ElementsAre(HasSubstr("ex2.approx.ftz.f32: value 0 is 1 on the card")));
}

TEST(Comparison, AnOutputThatWasNeverRecordedFails) {
  EXPECT_THAT(differences({{{"new", 4}, std::vector<std::byte>(4)}}, recording_of("mma")),
              ElementsAre(HasSubstr("not been recorded")));
}

}  // namespace
}  // namespace fmha::conformance
