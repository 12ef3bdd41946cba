#include <gmock/gmock.h>

#include <set>

#include "sim/bench.hpp"

namespace fmha {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

constexpr LaunchShape kTwoWarps{.block = {64, 1, 1}};

std::string kinds_of(const Outcome& outcome) {
  std::string kinds;
  for (const Finding& finding : outcome.findings) kinds += (kinds.empty() ? "" : " ") + finding.kind;
  return kinds;
}

TEST(Divergence, ThreadsMeetAgainWhereTheArmsJoin) {
  SimBench bench;
  // The arm lies after the join, as compilers place cold code.
  bench.run_ptx(R"(mov.u32 %r0, %laneid; setp.lt.u32 %p0, %r0, 5; @%p0 bra ARM;
                   JOIN: activemask.b32 %r1; mad.wide.u32 %rd0, %r0, 4, %out; st.global.u32 [%rd0], %r1; ret;
                   ARM: add.u32 %r2, %r0, 1; bra JOIN;)");
  EXPECT_THAT(bench.output(32), Each(0xffffffff));
}

TEST(Divergence, ALockWithinAWarpIsNoDeadlock) {
  SimBench bench;
  const Outcome outcome = bench.run_cuda(R"(while (atomicCAS(out, 0, 1) != 0) {}
                                            out[1] = *(volatile unsigned*)(out + 1) + 1;
                                            __threadfence();
                                            atomicExch(out, 0);)");
  EXPECT_THAT(outcome.findings, IsEmpty());
  EXPECT_THAT(bench.output(2), ElementsAre(0, 32));
}

TEST(Divergence, ALockThatManyWarpsWantIsHandedOnSoon) {
  constexpr int kThreads = 256;
  constexpr const char* kRelease = "atomicExch(out, 0);";
  const std::vector<std::pair<std::string, std::string>> locks{
      {"while (atomicCAS(out, 0, 1) != 0) {}", kRelease},
      {"while (atomicOr(out, 1) != 0) __nanosleep(20);", kRelease},
      {"do { while (*(volatile unsigned*)out != 0) {} } while (atomicExch(out, 1) != 0);", kRelease},
      {"const unsigned ticket = atomicAdd(out + 2, 1); while (*(volatile unsigned*)out != ticket) {}",
       "atomicExch(out, (ticket + 1) % blockDim.x);"}};
  for (const auto& [take, release] : locks)
    for (const uint64_t seed : {0, 1, 2}) {
      SimBench bench({.schedule_seed = seed, .step_limit = 5'000'000});
      const Outcome outcome = bench.run_cuda(
          take + "__threadfence(); out[1] = *(volatile unsigned*)(out + 1) + 1; __threadfence();" + release,
          {.block = {kThreads, 1, 1}});
      EXPECT_THAT(outcome.findings, IsEmpty()) << take;
      EXPECT_THAT(bench.output(2), ElementsAre(0, kThreads)) << take;
    }
}

TEST(Divergence, SwapsThatChangeNothingAreNoSpin) {
  SimBench bench;
  bench.run_cuda(R"(if (threadIdx.x % 2 == 0) {
                      _Pragma("unroll 1") for (int i = 0; i < 40; ++i) atomicCAS(out + 32 + i, 0, 0);
                    }
                    out[threadIdx.x] = __activemask();)");
  EXPECT_THAT(bench.output(32), Each(0xffffffff));
}

TEST(Divergence, ALockThatIsNeverGivenBackHangs) {
  SimBench bench({.step_limit = 100'000});
  EXPECT_EQ(kinds_of(bench.run_cuda("while (atomicCAS(out, 0, 1) != 0) {}", kTwoWarps)), "hang");
}

TEST(Divergence, ThreadsMeetAtDifferentCopiesOfABarrier) {
  SimBench bench;
  const Outcome outcome = bench.run_ptx(R"(mov.u32 %r0, %laneid; setp.eq.u32 %p0, %r0, 0; @%p0 bra FIRST;
      barrier.sync 0; ld.global.u32 %r1, [%out]; st.global.u32 [%out + 4], %r1; ret;
      FIRST: st.global.u32 [%out], 7; barrier.sync 0; ret;)",
                                        kTwoWarps);
  EXPECT_THAT(outcome.findings, IsEmpty());
  EXPECT_THAT(bench.output(2), ElementsAre(7, 7));
}

TEST(Divergence, AnIndexedBranchTakesEachLaneToItsTarget) {
  SimBench bench;
  bench.run_ptx(R"(mov.u32 %r0, %laneid; rem.u32 %r1, %r0, 3; LIST: .branchtargets A, B, C; brx.idx %r1, LIST;
                   A: mov.u32 %r2, 10; bra END; B: mov.u32 %r2, 20; bra END; C: mov.u32 %r2, 30;
                   END: mad.wide.u32 %rd0, %r0, 4, %out; st.global.u32 [%rd0], %r2;)");
  EXPECT_THAT(bench.output(4), ElementsAre(10, 20, 30, 10));
}

TEST(Divergence, AShuffleFromALaneThatTakesNoPartIsUndefined) {
  SimBench bench;
  const Outcome outcome =
      bench.run_cuda("if (threadIdx.x < 16) out[threadIdx.x] = __shfl_sync(0xffff, threadIdx.x, 20);");
  ASSERT_THAT(outcome.findings, testing::SizeIs(1));
  EXPECT_EQ(outcome.findings[0].kind, "uninitialized");
}

TEST(Loading, PtxForAnotherGenerationIsRefused) {
  const auto load = [](const std::string& target, int arch) {
    make_simulator({.arch = arch})
        ->load({.entry = "k", .ptx = ".version 8.8 .target " + target + " .address_size 64 .entry k() { ret; }"});
  };
  EXPECT_NO_THROW(load("sm_90", 100));
  EXPECT_THROW(load("sm_90a", 100), InputError);
  EXPECT_THROW(load("sm_100", 90), InputError);
}

TEST(Schedule, SeedsOrderWarpsDifferently) {
  std::set<std::vector<uint32_t>> orders;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    SimBench bench({.schedule_seed = seed});
    bench.run_cuda("if (threadIdx.x % 32 == 0) out[1 + threadIdx.x / 32] = atomicAdd(out, 1);", {.block = {128, 1, 1}});
    orders.insert(bench.output(5));
  }
  EXPECT_GT(orders.size(), 3);
}

TEST(Schedule, ACopyDoesNotLandBeforeItsWait) {
  const uint32_t word = 5;
  SimBench bench({.check_hazards = false}, std::as_bytes(std::span(&word, 1)));
  bench.run_ptx(
      R"(.shared .u32 s; st.shared.u32 [s], 1; cp.async.ca.shared.global [s], [%in], 4; ld.shared.u32 %r0, [s];
                   cp.async.wait_all; ld.shared.u32 %r1, [s]; st.global.v2.u32 [%out], {%r0, %r1};)");
  EXPECT_THAT(bench.output(2), ElementsAre(1, 5));
}

TEST(Schedule, AWaitThatOnlyPeeksTimesOut) {
  SimBench bench;
  const Outcome outcome = bench.run_ptx(R"(.shared .u64 b; mbarrier.init.shared.b64 [b], 32;
      mbarrier.try_wait.parity.shared.b64 %p0, [b], 0; mbarrier.arrive.shared.b64 %rd0, [b];
      mbarrier.try_wait.shared.b64 %p1, [b], %rd0; selp.u32 %r0, 1, 0, %p0; selp.u32 %r1, 1, 0, %p1;
      st.global.v2.u32 [%out], {%r0, %r1};)");
  EXPECT_THAT(outcome.findings, IsEmpty());
  EXPECT_THAT(bench.output(2), ElementsAre(0, 1));
}

TEST(Schedule, ABoundedWaitThatTrapsIsADeadlock) {
  const Outcome outcome = SimBench().run_ptx(R"(.shared .u64 b; mbarrier.init.shared.b64 [b], 1; mov.u32 %r0, 0;
      AGAIN: mbarrier.try_wait.parity.shared.b64 %p0, [b], 0; @%p0 ret;
      add.u32 %r0, %r0, 1; setp.lt.u32 %p1, %r0, 100; @%p1 bra AGAIN; trap;)");
  EXPECT_EQ(outcome.status, Outcome::Status::kHang);
  ASSERT_EQ(kinds_of(outcome), "deadlock");
  EXPECT_EQ(outcome.findings[0].site.file, "k.ptx");
  EXPECT_EQ(outcome.findings[0].site.line, 3);
}

TEST(Races, WarpsMayShareAChunkButNotAByte) {
  const std::string start = ".shared .align 16 .b8 s[64]; mov.u32 %r0, %tid.x; mov.u32 %r1, s;";
  const std::string own_bytes =
      "and.b32 %r2, %r0, 31; shr.u32 %r3, %r0, 5; mad.lo.u32 %r2, %r2, 2, %r3; add.u32 %r1, %r1, %r2;";
  EXPECT_EQ(kinds_of(SimBench().run_ptx(start + own_bytes + "st.shared.u8 [%r1], %r0;", kTwoWarps)), "");
  EXPECT_EQ(kinds_of(SimBench().run_ptx(start + "st.shared.u8 [%r1 + 3], %r0;", kTwoWarps)), "race");
}

TEST(Races, WarpsMayStoreTheSameValue) {
  EXPECT_EQ(kinds_of(SimBench().run_ptx(".shared .u32 s; st.shared.u32 [s], 3;", kTwoWarps)), "");
}

TEST(Races, AFlagOrdersWhatItPublishes) {
  const auto kinds = [](const std::string& wait) {
    return kinds_of(SimBench().run_cuda(R"(__shared__ unsigned data; __shared__ volatile int flag;
        if (threadIdx.x == 0) flag = 0;
        __syncthreads();
        if (threadIdx.x == 0) { data = blockDim.x; __threadfence_block(); flag = 1; }
        if (threadIdx.x == 32) {)" + wait + " __threadfence_block(); out[0] = data; }",
                                        kTwoWarps));
  };
  EXPECT_EQ(kinds("while (flag == 0) {}"), "");
  EXPECT_EQ(kinds(""), "race");
}

TEST(Undefined, PaddingThatReachesNoOutputIsNoFault) {
  const auto kinds = [](const std::string& use) {
    return kinds_of(
        SimBench().run_ptx(".shared .align 4 .b16 s[2]; st.shared.u16 [s], 1; ld.shared.u32 %r0, [s];" + use));
  };
  EXPECT_EQ(kinds("st.global.u32 [%out], %r0;"), "uninitialized");
  EXPECT_EQ(kinds("st.global.u16 [%out], %r0;"), "");
  EXPECT_EQ(kinds("mov.b32 {%h0, %h1}, %r0; st.global.u16 [%out], %h0;"), "");
  EXPECT_EQ(kinds("mov.b32 {%h0, %h1}, %r0; st.global.u16 [%out], %h1;"), "uninitialized");
  EXPECT_EQ(kinds("and.b32 %r1, %r0, 0xffff; st.global.u32 [%out], %r1;"), "");
  EXPECT_EQ(kinds("shl.b32 %r1, %r0, 16; st.global.u32 [%out], %r1;"), "");
  EXPECT_EQ(kinds("shr.u32 %r1, %r0, 16; st.global.u32 [%out], %r1;"), "uninitialized");
  EXPECT_EQ(kinds("prmt.b32 %r1, %r0, 0, 0x1010; st.global.u32 [%out], %r1;"), "");
  EXPECT_EQ(kinds("selp.b32 %r1, %r0, 5, 0; st.global.u32 [%out], %r1;"), "");
  EXPECT_EQ(kinds("mul.f32 %r1, %r0, 0f00000000; st.global.u32 [%out], %r1;"), "uninitialized");
  EXPECT_EQ(kinds("and.b32 %r1, %r0, 0x10000; shr.u32 %r1, %r1, 14; mad.wide.u32 %rd0, %r1, 1, %out; ld.global.u32 "
                  "%r2, [%rd0];"),
            "uninitialized");
}

TEST(Undefined, AnMmaKeepsUndefinedRowsToThemselves) {
  const auto kinds =
      [](const std::string& result) {
        return kinds_of(SimBench().run_ptx(R"(.shared .u32 s; ld.shared.u32 %r0, [s]; mov.u32 %r1, 0;
        mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%r2, %r3, %r4, %r5}, {%r1, %r0}, {%r1}, {%r1, %r1, %r1, %r1};
        st.global.u32 [%out], )" + result + ";"));
      };
  EXPECT_EQ(kinds("%r3"), "");
  EXPECT_EQ(kinds("%r4"), "uninitialized");
}

TEST(Calls, PrintfFormatsAsTheHostDoes) {
  std::string printed;
  SimBench({.print = [&](std::string_view text) { printed += text; }})
      .run_cuda(R"(printf("%d|%5.2f|%s|%llx|%c|%*d|100%%\n", -(int)blockIdx.x, 2.5f, "text", 1ull << 40, 'c', 3, 7);)",
                {.grid = {2, 1, 1}});
  EXPECT_EQ(printed, "0| 2.50|text|10000000000|c|  7|100%\n-1| 2.50|text|10000000000|c|  7|100%\n");
}

TEST(Calls, AFailedAssertIsQuoted) {
  const Outcome outcome = SimBench().run_cuda("assert(threadIdx.x != 3);");
  EXPECT_EQ(outcome.status, Outcome::Status::kFault);
  EXPECT_THAT(outcome.reason, HasSubstr("k.cu:2: the assertion `threadIdx.x != 3` failed in lane 3"));
}

TEST(Calls, FunctionsAndModuleVariablesWork) {
  SimBench bench;
  bench.run_cuda("out[threadIdx.x] = look_up(threadIdx.x) + look_up(3);", {.block = {4, 1, 1}},
                 "__constant__ int table[] = {1, 20, 300, 4000}; __device__ const int* volatile pointer = table;"
                 "__device__ __noinline__ int look_up(int i) { return i == 1 ? 0 : pointer[i]; }");
  EXPECT_THAT(bench.output(4), ElementsAre(4001, 4000, 4300, 8000));
}

TEST(Calls, AStructIsPassedByValue) {
  SimBench bench;
  bench.run_cuda(
      "out[threadIdx.x] = pick({{1, 2, 3, 4, 5}}, threadIdx.x);", {.block = {5, 1, 1}},
      "struct Five { int values[5]; };"
      "__device__ __noinline__ int pick(Five five, int i) { five.values[i / 2] += 10; return five.values[i]; }");
  EXPECT_THAT(bench.output(5), ElementsAre(11, 2, 3, 4, 5));
}

TEST(Instructions, ThoseWithNoRecordingFollowTheManual) {
  SimBench bench;
  bench.run_ptx(R"(sad.s32 %r0, -3, 4, 100; szext.wrap.s32 %r1, 0x1f8, 40; szext.clamp.u32 %r2, -1, 0;
                   match.all.sync.b32 %r3|%p0, %r0, -1; st.global.v4.u32 [%out], {%r0, %r1, %r2, %r3};
                   match.all.sync.b32 %r0|%p1, %laneid, -1; selp.u32 %r1, 7, 8, %p1; st.global.v2.u32 [%out + 16], {%r0, %r1};)");
  EXPECT_THAT(bench.output<int32_t>(6), ElementsAre(107, -8, 0, -1, 0, 8));
}

TEST(Instructions, AnApproximateDivisionByOver2To126GivesZero) {
  SimBench bench;
  bench.run_ptx(R"(div.approx.f32 %r0, 0f7f000000, 0f7f000000; div.approx.ftz.f32 %r1, 0f7f000000, 0ffe800001;
                   div.approx.f32 %r2, 0f7f800000, 0f7f000000; div.approx.f32 %r3, 0f7f000000, 0f7e800000;
                   div.full.f32 %r4, 0f7f000000, 0f7f000000;
                   st.global.v4.u32 [%out], {%r0, %r1, %r2, %r3}; st.global.u32 [%out + 16], %r4;)");
  EXPECT_THAT(bench.output(5), ElementsAre(0, 0x8000'0000, 0x7fff'ffff, 0x4000'0000, 0x3f80'0000));
}

TEST(Instructions, OnlyGlobalAtomicsFlushSubnormals) {
  SimBench bench;
  bench.run_ptx(R"(.shared .u32 s; st.shared.u32 [s], 1; atom.shared.add.f32 %r0, [s], 0f00000002;
                   red.shared.add.f32 [s], 0f00000004; cvta.shared.u64 %rd0, s; red.add.f32 [%rd0], 0f00000008;
                   ld.shared.u32 %r0, [s]; st.global.v2.u32 [%out], {%r0, 1}; red.global.add.f32 [%out + 4], 0f00000002;)",
                {});
  EXPECT_THAT(bench.output(2), ElementsAre(15, 0));
}

TEST(Instructions, AConversionIntoAWiderRegisterZeroExtends) {
  SimBench bench;
  bench.run_ptx(R"(mov.b32 %r0, 0fbf800000; cvt.rn.f16.f32 %r1, %r0; cvt.rn.bf16.f32 %r2, %r0;
                   mov.b64 %rd0, -1; cvt.rn.f16.f32 %rd0, %r0;
                   st.global.v2.u32 [%out], {%r1, %r2}; st.global.u64 [%out + 8], %rd0;)");
  EXPECT_THAT(bench.output(4), ElementsAre(0xbc00, 0xbf80, 0xbc00, 0));
}

TEST(Instructions, AParametersAddressFitsIn32Bits) {
  SimBench bench;
  bench.run_ptx(R"(mov.b32 %r0, out; cvt.u64.u32 %rd0, %r0; cvta.param.u64 %rd1, %rd0; ld.u64 %rd2, [%rd1];
                   ld.param.u64 %rd3, [%r0]; st.global.v2.u64 [%out], {%rd2, %rd3};)");
  EXPECT_THAT(bench.output<uint64_t>(2), Each(bench.out));
}

TEST(Calls, PrintfCannotDriveATerminalOrACiRunner) {
  std::string printed;
  SimBench({.print = [&](std::string_view text) {
    printed += text;
  }}).run_cuda(R"(printf(blockIdx.x == 0 ? "\033[2Ja\n:" : ":error::b");)", {.grid = {2, 1, 1}});
  EXPECT_EQ(printed, "?[2Ja\n: :error::b");
}

TEST(Registers, ThoseThatShareASlotNeverSeeEachOthersValues) {
  SimBench bench;
  // %r1 lives across a loop, %r3 is written under a guard, and %r5 is read before it is written.
  bench.run_ptx(R"(add.u32 %r1, 1, 1; mov.u32 %r0, 0;
      AGAIN: add.u32 %r0, %r0, %r1; add.u32 %r2, %r0, 100; setp.lt.u32 %p0, %r2, 106; @%p0 bra AGAIN;
      add.u32 %r4, 7, 7; setp.eq.u32 %p1, %r4, 0; @%p1 add.u32 %r3, 1, 1; add.u32 %r5, %r5, 3;
      st.global.v2.u32 [%out], {%r0, %r3}; st.global.u32 [%out + 8], %r5;)");
  EXPECT_THAT(bench.output(3), ElementsAre(6, 0, 3));
}

TEST(Hang, ALoopThatNeverWaitsForItsCopiesEndsAtTheLimit) {
  const std::vector<std::byte> input(16);
  const Outcome outcome = SimBench({.step_limit = 200'000}, input)
                              .run_ptx(
                                  ".shared .align 16 .b8 s[16]; AGAIN: cp.async.cg.shared.global [s], [%in], 16; "
                                  "cp.async.commit_group; bra AGAIN;");
  EXPECT_EQ(outcome.status, Outcome::Status::kHang);
  EXPECT_EQ(kinds_of(outcome), "hang");
}

TEST(Call, PassesRegistersByValue) {
  SimBench bench;
  const Outcome outcome = bench.run({.entry = "k", .ptx = R"(.version 8.0 .target sm_80 .address_size 64
      .func (.reg .u32 sum) twice_plus(.reg .u64 a, .reg .u32 b) { add.u64 a, a, a; cvt.u32.u64 sum, a; add.u32 sum, sum, b; ret; }
      .entry k(.param .u64 in, .param .u64 out) { .reg .u32 x; .reg .u64 lane, at; .reg .pred is_odd;
        mov.u32 x, %laneid; cvt.u64.u32 lane, x; setp.eq.u32 is_odd, x, 1;
        call (x), twice_plus, (lane, x); @is_odd call (x), twice_plus, (50, x);
        ld.param.u64 at, [out]; mad.lo.u64 at, lane, 4, at; st.global.u32 [at], x; })"},
                                    {.block = {3, 1, 1}});
  EXPECT_EQ(outcome.reason, "");
  EXPECT_EQ(bench.output(3), (std::vector<uint32_t>{0, 103, 6}));
}

TEST(Refusal, NamesTheInstructionItsLineAndTheReason) {
  const auto reason = [](const std::string& text, int arch = 90) {
    return SimBench({.arch = arch}).run_ptx(text).reason;
  };
  EXPECT_THAT(reason("\nfrob.b32 %r0;"),
              HasSubstr("unsupported-instruction at k.ptx:3: the simulator cannot execute frob.b32"));
  EXPECT_THAT(reason("add.novel.u32 %r0, %r0, 1;"), HasSubstr("its .novel is not modelled"));
  EXPECT_THAT(reason("add.u32 %r0, %r0, %r9;"), HasSubstr("'%r9' is neither"));
  EXPECT_THAT(reason("add.u64 %r0, %rd0, 1;"), HasSubstr("'%r0' is not a 64-bit register"));
  EXPECT_THAT(reason("wgmma.fence.sync.aligned;", 80), HasSubstr("sm_80 does not have it"));
  EXPECT_EQ(reason("bra END; frob; END:"), "");
}

TEST(Launch, TheFirstBlockThatFaultsIsReportedAndEndsTheBatch) {
  SimBench bench;
  const Outcome outcome = bench.run_cuda("out[blockIdx.x >= 37 ? 5000 : 0] = 0;", {.grid = {100, 1, 1}});
  ASSERT_EQ(kinds_of(outcome), "out-of-bounds");
  EXPECT_EQ(outcome.findings[0].site.block, (Dim3{37, 0, 0}));
  EXPECT_EQ(bench.run_cuda("").status, Outcome::Status::kCompleted);
}

TEST(Launch, RefusesWhatADriverWould) {
  const auto refuses = [](const LaunchShape& shape, const std::string& why) {
    EXPECT_THAT([&] { SimBench().run_ptx("", shape); }, ThrowsMessage<InputError>(HasSubstr(why)));
  };
  refuses({.grid = {0, 1, 1}}, "a grid of 0x1x1");
  refuses({.block = {64, 32, 1}}, "at most 1024");
  refuses({.grid = {3, 1, 1}, .cluster = {2, 1, 1}}, "whole clusters");
  refuses({.shared_bytes = 232449}, "a block has 232448");
  EXPECT_THAT([] { SimBench().run({"k", ".version 8.8 .entry k(.param .u64 a, .param .u32 b) {}"}, {}); },
              ThrowsMessage<InputError>(HasSubstr("argument 1 of 'k' takes 4 bytes, not 8")));
  EXPECT_THAT([] { SimBench().run({"kernal", ".version 8.8 .entry kernel() {}"}, {}); },
              ThrowsMessage<InputError>(HasSubstr("did you mean 'kernel'")));
}

TEST(TensorMaps, TheDriversRulesHold) {
  const auto refuses = [](const TensorMapShape& shape, const std::string& why, int offset = 0) {
    const SimBench bench;
    EXPECT_THAT([&] { bench.device->encode(shape, bench.out + offset); }, ThrowsMessage<InputError>(HasSubstr(why)));
  };
  refuses({}, "1 to 5 dimensions");
  refuses({.sizes = {64}, .box = {8}}, "aligned to 16", 8);
  refuses({.sizes = {0}, .box = {8}}, "has size 0");
  refuses({.sizes = {64}, .box = {264}}, "1 to 256");
  refuses({.sizes = {64}, .box = {4}}, "has 8 bytes");
  refuses({.sizes = {64, 2}, .strides_bytes = {136}, .box = {8, 1}}, "a stride of 136");
  refuses({.sizes = {128}, .box = {128}, .swizzle = TensorMapShape::Swizzle::k128B}, "more than its swizzle");
}

TEST(TensorMaps, ALoadThatStartsOutsideTheTensorReadsItsBase) {
  const auto kinds_at = [](int base_offset, int row) {
    SimBench bench({}, std::vector<std::byte>(sizeof(TensorMapBytes)));
    const TensorMapBytes map =
        bench.device->encode({.sizes = {8, 4}, .strides_bytes = {16}, .box = {8, 2}}, bench.out + base_offset);
    bench.device->upload(bench.in, map.bytes);
    return kinds_of(bench.run_ptx(fmt::format(R"(.shared .align 128 .b8 s[32]; .shared .align 8 .b64 bar;
        mbarrier.init.shared.b64 [bar], 1; fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [bar], 32;
        mov.u32 %r0, 0; mov.u32 %r1, {};
        cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [s], [%in, {{%r0, %r1}}], [bar];
        WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [bar], 0; @!%p0 bra WAIT;)",
                                              row),
                                  {.block = {1, 1, 1}}));
  };
  EXPECT_EQ(kinds_at(0, 4), "");
  EXPECT_EQ(kinds_at(0, -1), "");
  EXPECT_EQ(kinds_at(-32, 3), "");
  EXPECT_EQ(kinds_at(-32, 4), "out-of-bounds");
}

TEST(Counters, AreExact) {
  const std::vector<std::byte> input(16);
  const Counters counters = SimBench({}, input)
                                .run_ptx(R"(.shared .align 8 .u32 s[2];
      ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%in]; st.shared.v2.u32 [s], {%r0, %r1}; ld.shared.u16 %h0, [s];
      ex2.approx.f32 %r0, %r0; st.global.u8 [%out], %h0; pmevent 3;
      mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%r4, %r5, %r6, %r7}, {%r1, %r1}, {%r1}, {%r1, %r1, %r1, %r1};)",
                                         {.grid = {1000, 1, 1}, .block = {32, 1, 1}})
                                .counters;
  // The floor is that of shared memory: 320000 bytes at 128 a clock, on 132 SMs at 1.98 GHz.
  EXPECT_EQ(counters, (Counters{{"instructions", 10'000},
                                {"mma_flops", 2'048'000},
                                {"mma_flops_8bit", 0},
                                {"ex2", 32'000},
                                {"global_read_bytes", 512'000},
                                {"global_write_bytes", 32'000},
                                {"shared_read_bytes", 64'000},
                                {"shared_write_bytes", 256'000},
                                {"tmem_read_bytes", 0},
                                {"tmem_write_bytes", 0},
                                {"pmevent_3", 1000},
                                {"model_floor_ns", 10}}));
}

}  // namespace
}  // namespace fmha
