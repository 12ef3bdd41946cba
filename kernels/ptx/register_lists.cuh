#pragma once

// Operand lists for instructions that take up to 128 registers. Each list is the one before it and eight more.
// FMHA_SLOTS_n is the text "%0, ..., %(n-1)", and FMHA_OPERANDS_n(constraint, array) the operands that go with it.

// clang-format off
#define FMHA_EIGHT(c, r, i) \
  c(r[i]), c(r[i + 1]), c(r[i + 2]), c(r[i + 3]), c(r[i + 4]), c(r[i + 5]), c(r[i + 6]), c(r[i + 7])

#define FMHA_SLOTS_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define FMHA_SLOTS_16 FMHA_SLOTS_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define FMHA_SLOTS_24 FMHA_SLOTS_16 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define FMHA_SLOTS_32 FMHA_SLOTS_24 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define FMHA_SLOTS_40 FMHA_SLOTS_32 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define FMHA_SLOTS_48 FMHA_SLOTS_40 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define FMHA_SLOTS_56 FMHA_SLOTS_48 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define FMHA_SLOTS_64 FMHA_SLOTS_56 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define FMHA_SLOTS_72 FMHA_SLOTS_64 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define FMHA_SLOTS_80 FMHA_SLOTS_72 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define FMHA_SLOTS_88 FMHA_SLOTS_80 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define FMHA_SLOTS_96 FMHA_SLOTS_88 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define FMHA_SLOTS_104 FMHA_SLOTS_96 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define FMHA_SLOTS_112 FMHA_SLOTS_104 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define FMHA_SLOTS_120 FMHA_SLOTS_112 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define FMHA_SLOTS_128 FMHA_SLOTS_120 ", %120, %121, %122, %123, %124, %125, %126, %127"

#define FMHA_OPERANDS_8(c, r) FMHA_EIGHT(c, r, 0)
#define FMHA_OPERANDS_16(c, r) FMHA_OPERANDS_8(c, r), FMHA_EIGHT(c, r, 8)
#define FMHA_OPERANDS_24(c, r) FMHA_OPERANDS_16(c, r), FMHA_EIGHT(c, r, 16)
#define FMHA_OPERANDS_32(c, r) FMHA_OPERANDS_24(c, r), FMHA_EIGHT(c, r, 24)
#define FMHA_OPERANDS_40(c, r) FMHA_OPERANDS_32(c, r), FMHA_EIGHT(c, r, 32)
#define FMHA_OPERANDS_48(c, r) FMHA_OPERANDS_40(c, r), FMHA_EIGHT(c, r, 40)
#define FMHA_OPERANDS_56(c, r) FMHA_OPERANDS_48(c, r), FMHA_EIGHT(c, r, 48)
#define FMHA_OPERANDS_64(c, r) FMHA_OPERANDS_56(c, r), FMHA_EIGHT(c, r, 56)
#define FMHA_OPERANDS_72(c, r) FMHA_OPERANDS_64(c, r), FMHA_EIGHT(c, r, 64)
#define FMHA_OPERANDS_80(c, r) FMHA_OPERANDS_72(c, r), FMHA_EIGHT(c, r, 72)
#define FMHA_OPERANDS_88(c, r) FMHA_OPERANDS_80(c, r), FMHA_EIGHT(c, r, 80)
#define FMHA_OPERANDS_96(c, r) FMHA_OPERANDS_88(c, r), FMHA_EIGHT(c, r, 88)
#define FMHA_OPERANDS_104(c, r) FMHA_OPERANDS_96(c, r), FMHA_EIGHT(c, r, 96)
#define FMHA_OPERANDS_112(c, r) FMHA_OPERANDS_104(c, r), FMHA_EIGHT(c, r, 104)
#define FMHA_OPERANDS_120(c, r) FMHA_OPERANDS_112(c, r), FMHA_EIGHT(c, r, 112)
#define FMHA_OPERANDS_128(c, r) FMHA_OPERANDS_120(c, r), FMHA_EIGHT(c, r, 120)
// clang-format on
