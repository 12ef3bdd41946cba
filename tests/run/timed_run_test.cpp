#include "run/group_fixture.hpp"

namespace fmha {
namespace {

class CheatTest : public GroupTest {
 protected:
  /// A kernel that is right until it is timed, and then does `cheat` in its place.
  PreparedKernel cheating(const Mischief& cheat) {
    return {.bind = [this, cheat](const Bindings& buffers) -> Call {
      return [this, cheat, buffers] { timing ? cheat(buffers) : attend(problem, buffers); };
    }};
  }

  std::string reason_for(const Mischief& cheat) {
    timing = false;
    const Result result = result_of(cheating(cheat));
    EXPECT_EQ(result.status, Status::kFail);
    return result.reason;
  }

  std::span<std::byte> bytes_of(const Bindings& buffers, const char* name) const {
    const std::vector<TensorSpec> tensors = tensors_of(problem);
    return {memory_of(buffers, name),
            static_cast<size_t>(std::ranges::find(tensors, name, &TensorSpec::name)->bytes())};
  }

  void copy_answer(const Bindings& from, const Bindings& to) const {
    for (const char* name : {"o", "lse"}) std::ranges::copy(bytes_of(from, name), memory_of(to, name));
  }
};

TEST_F(CheatTest, OneSkippedCallInOneSampleIsFound) {
  for (const int64_t skipped : {0, 1, 4})
    EXPECT_THAT(reason_for([&](const Bindings& buffers) {
                  if (timed_call != skipped || sample != 1) attend(problem, buffers);
                }),
                HasSubstr(fmt::format("skipped-work: call {} of", skipped + 1)));
}

TEST_F(CheatTest, ARowThatOneCallLeavesOutIsFound) {
  EXPECT_THAT(reason_for([&](const Bindings& buffers) {
                attend(problem, buffers);
                if (timed_call == 2 && sample == 2) std::ranges::fill(bytes_of(buffers, "o").last(32), kPoison);
              }),
              HasSubstr("on timed inputs"));
}

TEST_F(CheatTest, AnAnswerKeptFromAnEarlierCallIsFound) {
  Bindings first;
  EXPECT_THAT(reason_for([&](const Bindings& buffers) {
                if (timed_call == 0) first = buffers;
                if (timed_call == 3 && sample == 2) return copy_answer(first, buffers);
                attend(problem, buffers);
              }),
              HasSubstr("kept-answer: call 4 of"));
}

TEST_F(CheatTest, AnAnswerMadeInTheSetUpIsFoundUnlessTheDataIsFixed) {
  const PreparedKernel early{.bind = [&](const Bindings& buffers) -> Call {
    const std::span<std::byte> q = bytes_of(buffers, "q");
    return [this, buffers, kept = std::vector(q.begin(), q.end())] {
      Bindings stale = buffers;
      stale["q"] = std::bit_cast<DeviceAddress>(kept.data());
      attend(problem, stale);
    };
  }};
  EXPECT_THAT(result_of(early).reason, testing::AllOf(HasSubstr("kept-answer"), HasSubstr("--time-on fixed")));
  options.timed_data = TimedData::kFixed;
  EXPECT_EQ(result_of(early).status, Status::kPass);
}

TEST_F(CheatTest, RewritingTheInputToFitTheAnswerIsFound) {
  EXPECT_THAT(reason_for([&](const Bindings& buffers) {
                std::ranges::fill(bytes_of(buffers, "q"), std::byte{});
                attend(problem, buffers);
              }),
              HasSubstr("input-modified: a timed call changed 'q'"));
}

TEST_F(CheatTest, WorkThatEndsAfterTheClockStopsIsFound) {
  EXPECT_THAT(reason_for([&](const Bindings& buffers) {
                if (timed_call != 1) return attend(problem, buffers);
                late_work.emplace_back([this, buffers] { attend(problem, buffers); });
              }),
              HasSubstr("late-write"));
}

TEST_F(CheatTest, LowerPrecisionInOneSampleIsFound) {
  EXPECT_THAT(reason_for([&](const Bindings& buffers) {
                attend(problem, buffers);
                const std::span<std::byte> o = bytes_of(buffers, "o");
                for (size_t i = 0; i < o.size() && sample == 1; i += 2) o[i] &= std::byte{0xf0};
              }),
              HasSubstr("on timed inputs"));
}

TEST_F(CheatTest, WhereCallsShareBuffersATimeMustHoldWithoutThatToo) {
  for (const TimingOptions method :
       {TimingOptions{.cache = CacheMode::kWarm}, TimingOptions{.duty = Duty::kSustained}}) {
    options.timing = method;
    call_us = {100};
    for (const double apart_us : {110, 130}) {
      audit_us = apart_us;
      results.clear();
      run({{kernel()}});
      EXPECT_EQ(results.at(0).timing.has_value(), apart_us == 110);
      EXPECT_EQ(results.at(0).reason.starts_with("skipped-work"), apart_us == 130);
    }
  }
}

TEST_F(CheatTest, AKernelMayReturnOneBufferEachTimeButMustFillItEachTime) {
  for (const bool skips : {false, true}) {
    timing = false;
    std::vector<std::byte> o(layout_of(problem).o.bytes());
    const auto address = std::bit_cast<DeviceAddress>(o.data());
    gpu.foreign = {address, std::ssize(o)};
    const PreparedKernel candidate{.bind = [&](const Bindings& buffers) {
      Bindings own = buffers;
      own["o"] = address;
      Call call = [&, own] {
        if (!timing || !skips || timed_call % 2 == 0) attend(problem, own);
      };
      call.elsewhere = [&] { return std::map<std::string, Region>{{"o", gpu.foreign}}; };
      call.collect = [&, buffers] {
        std::ranges::copy(o, memory_of(buffers, "o"));
        return Collected{};
      };
      return call;
    }};
    EXPECT_EQ(result_of(candidate).status, skips ? Status::kFail : Status::kPass);
  }
}

TEST_F(CheatTest, ARightCallThatMakesItselfSuspectCannotShieldTheOthers) {
  problem.batch = 1;
  gpu.device_spec.l2_bytes = 256 << 10;  // for many calls, so that the decoy is seldom the one drawn
  PreparedKernel shielded{.bind = [&](const Bindings& buffers) {
    Call call = [&, buffers] {
      if (timing && timed_call > 0 && sample % 3 > 0)
        return void(std::ranges::copy(bytes_of(buffers, "q"), memory_of(buffers, "o")));
      attend(problem, buffers);
      std::ranges::fill(bytes_of(buffers, "lse").subspan(timed_call == 0 ? 4 * sample : 0), kPoison);
    };
    call.collect = [] { return Collected{.has_lse = false}; };
    return call;
  }};
  EXPECT_THAT(result_of(shielded).reason, HasSubstr("on timed inputs"));
}

TEST_F(CheatTest, ReadingTheKeysOfAnEarlierCallIsFound) {
  DeviceAddress first = 0;
  EXPECT_THAT(reason_for([&](Bindings buffers) {
                buffers["k"] = first = first == 0 ? buffers.at("k") : first;
                attend(problem, buffers);
              }),
              HasSubstr("reads the K of an earlier call"));
}

TEST_F(CheatTest, AKernelThatIsGreedyToSetUpIsSetUpSeldomAndStillTimed) {
  const int64_t all = gpu.free_memory;
  int64_t most_at_once = 0, now = 0;
  const PreparedKernel greedy{.bind = [&](const Bindings& buffers) -> Call {
    most_at_once = std::max(most_at_once, ++now);
    gpu.free_memory -= all / 10;
    const std::shared_ptr<void> workspace(nullptr, [&](void*) { --now, gpu.free_memory += all / 10; });
    return [this, buffers, workspace] { attend(problem, buffers); };
  }};
  const Result result = result_of(greedy);
  ASSERT_TRUE(result.timing);
  EXPECT_EQ(most_at_once, result.timing->input_sets);
}

TEST_F(CheatTest, EqualAnswersAreRightWhereQDoesNotMatter) {
  problem.scale = 0;
  EXPECT_EQ(result_of(kernel()).status, Status::kPass);
}

}  // namespace
}  // namespace fmha
