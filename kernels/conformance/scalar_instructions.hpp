#pragma once

// The scalar instructions under test, for the host and the device. In each text %0 is the result, of 64 bits, and
// %1 to %3 are 64-bit values from the named pools. The registers a, b, c and d hold their low 32 bits, and ha, hb, hc
// and hd their low 16; p and q are predicates.

// clang-format off
#define FMHA_TO_32(text) text " cvt.u64.u32 %0, d;"
#define FMHA_TO_16(text) text " cvt.u64.u16 %0, hd;"
#define FMHA_TO_BIT(text) text " selp.u64 %0, 1, 0, p;"

#define FMHA_WORDS_1(X, name, pool) X(name, FMHA_TO_32(name " d, a;"), pool, pool, pool)
#define FMHA_WORDS_2(X, name, pool) X(name, FMHA_TO_32(name " d, a, b;"), pool, pool, pool)
#define FMHA_WORDS_3(X, name, pool) X(name, FMHA_TO_32(name " d, a, b, c;"), pool, pool, pool)
#define FMHA_HALVES_2(X, name, pool) X(name, FMHA_TO_16(name " hd, ha, hb;"), pool, pool, pool)
#define FMHA_LONGS_1(X, name, pool) X(name, name " %0, %1;", pool, pool, pool)
#define FMHA_LONGS_2(X, name, pool) X(name, name " %0, %1, %2;", pool, pool, pool)
#define FMHA_SHIFT(X, name) X(name, FMHA_TO_32(name " d, a, b;"), kInteger, kCount, kCount)
#define FMHA_COMPARE(X, name, pool) X(name, FMHA_TO_BIT(name " p, a, b;"), pool, pool, pool)
#define FMHA_NARROW(X, name, pool) X(name, FMHA_TO_16(name " hd, a;"), pool, pool, pool)
#define FMHA_WIDEN(X, name, pool) X(name, FMHA_TO_32(name " d, ha;"), pool, pool, pool)
#define FMHA_FROM_LONG(X, name, pool) X(name, FMHA_TO_32(name " d, %1;"), pool, pool, pool)
#define FMHA_TO_LONG(X, name, pool) X(name, name " %0, a;", pool, pool, pool)
/// Which NaN `.f64` arithmetic returns is not specified.
#define FMHA_DOUBLES(X, name, operands) \
  X(name, name " %0, " operands "; testp.number.f64 p, %0; selp.b64 %0, %0, -1, p;", kF64, kF64, kF64)

#define FMHA_INTEGER_INSTRUCTIONS(X) \
  FMHA_WORDS_2(X, "add.s32", kInteger) FMHA_WORDS_2(X, "add.sat.s32", kInteger) FMHA_WORDS_2(X, "sub.sat.s32", kInteger) \
  FMHA_WORDS_2(X, "mul.lo.s32", kInteger) FMHA_WORDS_2(X, "mul.hi.s32", kInteger) FMHA_WORDS_2(X, "mul.hi.u32", kInteger) \
  FMHA_WORDS_3(X, "mad.lo.s32", kInteger) FMHA_WORDS_3(X, "mad.hi.u32", kInteger) \
  FMHA_WORDS_2(X, "mul24.lo.s32", kInteger) FMHA_WORDS_2(X, "mul24.hi.u32", kInteger) \
  FMHA_WORDS_2(X, "div.s32", kInteger) FMHA_WORDS_2(X, "div.u32", kInteger) \
  FMHA_WORDS_2(X, "rem.s32", kInteger) FMHA_WORDS_2(X, "rem.u32", kInteger) \
  FMHA_WORDS_2(X, "min.s32", kInteger) FMHA_WORDS_2(X, "max.u32", kInteger) FMHA_WORDS_2(X, "min.relu.s32", kInteger) \
  FMHA_WORDS_1(X, "abs.s32", kInteger) FMHA_WORDS_1(X, "neg.s32", kInteger) FMHA_WORDS_3(X, "dp4a.s32.u32", kInteger) \
  FMHA_HALVES_2(X, "add.s16", kInteger) FMHA_HALVES_2(X, "mul.hi.s16", kInteger) FMHA_HALVES_2(X, "max.s16", kInteger) \
  FMHA_WIDEN(X, "cvt.s32.s16", kInteger) FMHA_WORDS_1(X, "cvt.s32.s8", kInteger) FMHA_TO_LONG(X, "cvt.s64.s32", kInteger) \
  FMHA_FROM_LONG(X, "cvt.sat.u32.s64", kInteger) FMHA_WORDS_1(X, "cvt.sat.s8.s32", kInteger) \
  FMHA_LONGS_2(X, "sub.s64", kInteger) FMHA_LONGS_2(X, "mul.lo.s64", kInteger) FMHA_LONGS_2(X, "mul.hi.s64", kInteger) \
  FMHA_LONGS_2(X, "mul.hi.u64", kInteger) FMHA_LONGS_2(X, "min.u64", kInteger) \
  X("div.s64", "or.b64 %0, %2, 1; div.s64 %0, %1, %0;", kInteger, kInteger, kInteger) \
  X("mul.wide.s32", "mul.wide.s32 %0, a, b;", kInteger, kInteger, kInteger) \
  X("mad.wide.u32", "mad.wide.u32 %0, a, b, %3;", kInteger, kInteger, kInteger) \
  X("addc.u32", "add.cc.u32 a, a, b; addc.u32 d, c, b; mov.b64 %0, {a, d};", kInteger, kInteger, kInteger) \
  X("subc.u32", "sub.cc.u32 a, a, b; subc.u32 d, c, b; mov.b64 %0, {a, d};", kInteger, kInteger, kInteger) \
  X("madc.hi.u32", "mad.lo.cc.u32 d, a, b, c; madc.hi.u32 c, a, b, 0; mov.b64 %0, {d, c};", kInteger, kInteger, kInteger) \
  FMHA_SHIFT(X, "shl.b32") FMHA_SHIFT(X, "shr.u32") FMHA_SHIFT(X, "shr.s32") \
  X("shr.s16", FMHA_TO_16("shr.s16 hd, ha, b;"), kInteger, kCount, kCount) \
  X("shl.b64", "shl.b64 %0, %1, b;", kInteger, kCount, kCount) X("shr.s64", "shr.s64 %0, %1, b;", kInteger, kCount, kCount) \
  X("shf.l.wrap.b32", FMHA_TO_32("shf.l.wrap.b32 d, a, b, c;"), kInteger, kInteger, kCount) \
  X("shf.r.clamp.b32", FMHA_TO_32("shf.r.clamp.b32 d, a, b, c;"), kInteger, kInteger, kCount) \
  X("bfe.u32", FMHA_TO_32("bfe.u32 d, a, b, c;"), kInteger, kCount, kCount) \
  X("bfe.s32", FMHA_TO_32("bfe.s32 d, a, b, c;"), kInteger, kCount, kCount) \
  X("bfe.s64", "bfe.s64 %0, %1, b, c;", kInteger, kCount, kCount) \
  X("bfi.b32", FMHA_TO_32("bfi.b32 d, a, 0x5a5a5a5a, b, c;"), kInteger, kCount, kCount) \
  FMHA_WORDS_2(X, "bmsk.clamp.b32", kCount) FMHA_WORDS_2(X, "bmsk.wrap.b32", kCount) \
  FMHA_WORDS_1(X, "bfind.s32", kInteger) FMHA_WORDS_1(X, "bfind.shiftamt.u32", kInteger) FMHA_WORDS_1(X, "brev.b32", kInteger) \
  FMHA_WORDS_1(X, "clz.b32", kInteger) FMHA_FROM_LONG(X, "popc.b64", kInteger) FMHA_WORDS_3(X, "prmt.b32", kInteger) \
  X("lop3.b32", FMHA_TO_32("lop3.b32 d, a, b, c, 0xca;"), kInteger, kInteger, kInteger) \
  FMHA_COMPARE(X, "setp.lt.s32", kInteger) FMHA_COMPARE(X, "setp.hs.u32", kInteger) FMHA_WORDS_2(X, "set.ge.u32.s32", kInteger) \
  X("setp.le.xor.s64", FMHA_TO_BIT("setp.lt.s32 q, c, 0; setp.le.xor.s64 q|p, %1, %2, !q;"), kInteger, kInteger, kInteger)

#define FMHA_FLOAT_INSTRUCTIONS(X) \
  FMHA_WORDS_2(X, "add.rn.f32", kF32) FMHA_WORDS_2(X, "add.rm.f32", kF32) FMHA_WORDS_2(X, "add.rm.ftz.f32", kF32) \
  FMHA_WORDS_2(X, "sub.rz.f32", kF32) FMHA_WORDS_2(X, "add.sat.f32", kF32) FMHA_WORDS_2(X, "mul.rn.f32", kF32) \
  FMHA_WORDS_2(X, "mul.rp.f32", kF32) FMHA_WORDS_2(X, "mul.ftz.f32", kF32) FMHA_WORDS_3(X, "fma.rn.f32", kF32) \
  FMHA_WORDS_3(X, "fma.rm.f32", kF32) FMHA_WORDS_3(X, "fma.rn.ftz.f32", kF32) FMHA_WORDS_2(X, "div.rn.f32", kF32) \
  FMHA_WORDS_1(X, "rcp.rn.f32", kF32) FMHA_WORDS_1(X, "sqrt.rn.f32", kF32) FMHA_WORDS_2(X, "copysign.f32", kF32) \
  FMHA_WORDS_2(X, "min.f32", kF32) FMHA_WORDS_2(X, "max.f32", kF32) FMHA_WORDS_2(X, "max.ftz.f32", kF32) \
  FMHA_WORDS_2(X, "max.NaN.f32", kF32) FMHA_WORDS_1(X, "abs.f32", kF32) FMHA_WORDS_1(X, "neg.f32", kF32) \
  FMHA_COMPARE(X, "setp.lt.f32", kF32) FMHA_COMPARE(X, "setp.ne.f32", kF32) FMHA_COMPARE(X, "setp.geu.f32", kF32) \
  FMHA_COMPARE(X, "setp.eq.ftz.f32", kF32) FMHA_COMPARE(X, "setp.nan.f32", kF32) \
  X("testp.normal.f32", FMHA_TO_BIT("testp.normal.f32 p, a;"), kF32, kF32, kF32) \
  FMHA_DOUBLES(X, "add.rn.f64", "%1, %2") FMHA_DOUBLES(X, "mul.rz.f64", "%1, %2") FMHA_DOUBLES(X, "fma.rn.f64", "%1, %2, %3") \
  FMHA_DOUBLES(X, "div.rn.f64", "%1, %2") FMHA_DOUBLES(X, "max.f64", "%1, %2") FMHA_DOUBLES(X, "sqrt.rn.f64", "%1") \
  FMHA_WORDS_2(X, "add.rn.f16x2", kF16) FMHA_WORDS_2(X, "mul.rn.f16x2", kF16) FMHA_WORDS_3(X, "fma.rn.f16x2", kF16) \
  FMHA_WORDS_3(X, "fma.rn.relu.f16x2", kF16) FMHA_WORDS_2(X, "sub.ftz.sat.f16x2", kF16) FMHA_WORDS_2(X, "max.f16x2", kF16) \
  FMHA_WORDS_1(X, "neg.f16x2", kF16) FMHA_HALVES_2(X, "add.rn.f16", kF16) FMHA_WORDS_2(X, "set.lt.u32.f16x2", kF16) \
  FMHA_WORDS_2(X, "add.rn.bf16x2", kBf16) FMHA_WORDS_2(X, "mul.rn.bf16x2", kBf16) FMHA_WORDS_3(X, "fma.rn.bf16x2", kBf16) \
  FMHA_WORDS_2(X, "min.bf16x2", kBf16) FMHA_WORDS_1(X, "abs.bf16x2", kBf16) FMHA_HALVES_2(X, "mul.rn.bf16", kBf16) \
  X("setp.gt.bf16x2", FMHA_TO_BIT("setp.gt.bf16x2 q|p, a, b;"), kBf16, kBf16, kBf16)

#define FMHA_CONVERSION_INSTRUCTIONS(X) \
  FMHA_WORDS_2(X, "cvt.rn.bf16x2.f32", kF32) FMHA_WORDS_2(X, "cvt.rz.bf16x2.f32", kF32) \
  FMHA_WORDS_2(X, "cvt.rn.relu.bf16x2.f32", kF32) FMHA_WORDS_2(X, "cvt.rn.satfinite.bf16x2.f32", kF32) \
  FMHA_WORDS_2(X, "cvt.rn.f16x2.f32", kF32) FMHA_WORDS_2(X, "cvt.rn.satfinite.f16x2.f32", kF32) \
  FMHA_NARROW(X, "cvt.rn.bf16.f32", kF32) FMHA_NARROW(X, "cvt.rn.f16.f32", kF32) FMHA_NARROW(X, "cvt.rz.f16.f32", kF32) \
  FMHA_NARROW(X, "cvt.rm.f16.f32", kF32) FMHA_NARROW(X, "cvt.rp.f16.f32", kF32) FMHA_NARROW(X, "cvt.rn.f16.s32", kInteger) \
  FMHA_HALF_PAIR(X, "cvt.rn.satfinite.e4m3x2.f32") FMHA_HALF_PAIR(X, "cvt.rn.satfinite.e5m2x2.f32") \
  FMHA_NARROW(X, "cvt.rn.satfinite.e4m3x2.f16x2", kF16) FMHA_WIDEN(X, "cvt.rn.f16x2.e4m3x2", kFp8) \
  FMHA_WIDEN(X, "cvt.rn.f16x2.e5m2x2", kFp8) FMHA_WIDEN(X, "cvt.f32.f16", kF16) FMHA_WIDEN(X, "cvt.f32.bf16", kBf16) \
  FMHA_WORDS_1(X, "cvt.rna.tf32.f32", kModerate) FMHA_WORDS_1(X, "cvt.rn.tf32.f32", kF32) \
  FMHA_WORDS_1(X, "cvt.rni.s32.f32", kF32) FMHA_WORDS_1(X, "cvt.rzi.s32.f32", kF32) FMHA_WORDS_1(X, "cvt.rmi.s32.f32", kF32) \
  FMHA_WORDS_1(X, "cvt.rpi.u32.f32", kF32) FMHA_TO_LONG(X, "cvt.rzi.s64.f32", kF32) FMHA_FROM_LONG(X, "cvt.rzi.s32.f64", kF64) \
  FMHA_WORDS_1(X, "cvt.rmi.f32.f32", kF32) FMHA_WORDS_1(X, "cvt.rni.f32.f32", kF32) FMHA_WORDS_1(X, "cvt.sat.f32.f32", kF32) \
  FMHA_WORDS_1(X, "cvt.rn.f32.s32", kInteger) FMHA_WORDS_1(X, "cvt.rz.f32.u32", kInteger) \
  FMHA_FROM_LONG(X, "cvt.rp.f32.s64", kInteger) FMHA_LONGS_1(X, "cvt.rn.f64.u64", kInteger) \
  FMHA_FROM_LONG(X, "cvt.rn.f32.f64", kF64) FMHA_TO_LONG(X, "cvt.f64.f32", kF32)
#define FMHA_HALF_PAIR(X, name) X(name, FMHA_TO_16(name " hd, a, b;"), kF32, kF32, kF32)

/// Each gives an `.f32`, and is followed by its bound: log2 of the relative error, and of the absolute error.
#define FMHA_APPROXIMATE_INSTRUCTIONS(X) \
  X("ex2.approx.ftz.f32", FMHA_TO_32("ex2.approx.ftz.f32 d, a;"), kF32, kF32, kF32, -21, -126) \
  X("ex2.approx.f32", FMHA_TO_32("ex2.approx.f32 d, a;"), kModerate, kF32, kF32, -21, -149) \
  X("lg2.approx.ftz.f32", FMHA_TO_32("lg2.approx.ftz.f32 d, a;"), kF32, kF32, kF32, -21, -21) \
  X("rcp.approx.ftz.f32", FMHA_TO_32("rcp.approx.ftz.f32 d, a;"), kF32, kF32, kF32, -22, -126) \
  X("rsqrt.approx.f32", FMHA_TO_32("rsqrt.approx.f32 d, a;"), kF32, kF32, kF32, -21, -149) \
  X("sqrt.approx.f32", FMHA_TO_32("sqrt.approx.f32 d, a;"), kF32, kF32, kF32, -21, -149) \
  X("div.full.f32", FMHA_TO_32("div.full.f32 d, a, b;"), kF32, kF32, kF32, -21, -148) \
  X("div.approx.f32", FMHA_TO_32("div.approx.f32 d, a, b;"), kModerate, kModerate, kF32, -21, -149) \
  X("sin.approx.f32", FMHA_TO_32("sin.approx.f32 d, a;"), kModerate, kF32, kF32, -23, -20) \
  X("cos.approx.f32", FMHA_TO_32("cos.approx.f32 d, a;"), kModerate, kF32, kF32, -23, -20) \
  X("tanh.approx.f32", FMHA_TO_32("tanh.approx.f32 d, a;"), kF32, kF32, kF32, -11, -149) \
  X("ex2.approx.f16", FMHA_TO_32("ex2.approx.f16 hd, ha; cvt.f32.f16 d, hd;"), kF16, kF32, kF32, -9, -24) \
  X("ex2.approx.ftz.bf16", FMHA_TO_32("ex2.approx.ftz.bf16 hd, ha; cvt.f32.bf16 d, hd;"), kBf16, kF32, kF32, -7, -126)
// clang-format on
