#include "prediction/code/sass.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>

namespace fmha::prediction {
namespace {

constexpr uint64_t kTruePredicate = 7;

constexpr auto kOps = [] {
  std::array<Op, 512> ops{};
  const auto set = [&](Op op, std::initializer_list<int> opcodes) {
    for (const int opcode : opcodes) ops.at(opcode) = op;
  };
  std::fill(&ops[0x002], &ops[0x020], Op::kAlu);       // MOV, SEL, FMNMX, ISETP, IADD3, LOP3, PRMT, SHF, ...
  set(Op::kAlu, {0x040, 0x045, 0x046, 0x048, 0x076});  // HMNMX2, I2FP, VIADDMNMX, VIMNMX, FMNMX3
  set(Op::kFma, {0x020, 0x021, 0x023, 0x036});         // FMUL, FADD, FFMA, VIADD
  set(Op::kPairFma, {0x049, 0x04a, 0x04b});            // FFMA2, FMUL2, FADD2
  set(Op::kMultiply, {0x024, 0x025, 0x026, 0x027});    // IMAD, IDP
  set(Op::kDouble, {0x028, 0x029, 0x02a, 0x02b});
  set(Op::kHalf, {0x030, 0x031, 0x032, 0x033, 0x034});
  set(Op::kPack, {0x03e});                            // F2FP
  set(Op::kMma, {0x037, 0x03c, 0x07a});               // IMMA, HMMA, QMMA
  std::fill(&ops[0x100], &ops[0x114], Op::kSpecial);  // FLO, F2F, F2I, I2F, FRND, MUFU, POPC
  set(Op::kMemory, {0x03b, 0x044, 0x180, 0x181, 0x184, 0x185, 0x186, 0x188, 0x1ae});  // LDSM, STSM, LD, ST, LDGSTS
  set(Op::kMemory, {0x18a, 0x18b, 0x18c, 0x18d, 0x18e, 0x1a2, 0x1a3, 0x1a6, 0x1a8, 0x1a9});  // ATOM, RED
  set(Op::kLocalLoad, {0x183});
  set(Op::kLocalStore, {0x187});
  set(Op::kShuffle, {0x03a, 0x189, 0x1a1});  // MOVM, SHFL, MATCH
  set(Op::kTmemMove, {0x1ed, 0x1ee});
  set(Op::kMbarrier, {0x1a7, 0x1b0});                              // SYNCS, ARRIVES
  set(Op::kBarrier, {0x11d, 0x1c7});                               // BAR, UCGABAR
  set(Op::kBulkCopy, {0x1b4, 0x1b5, 0x1b6, 0x1ba, 0x1bb, 0x1bd});  // UTMALDG, UTMASTG, UTMAREDG, UBLKCP, UBLKRED, STAS
  set(Op::kTmemMma, {0x1e7, 0x1ea});                               // UTCCP, UTCHMMA and its kin
  set(Op::kTmemCommit, {0x1e9});
  set(Op::kCopyCommit, {0x1af});
  set(Op::kBulkCommit, {0x1b7});
  set(Op::kMapPrefetch, {0x1b9});
  set(Op::kCountWait, {0x11a});
  set(Op::kWgmma, {0x1f0, 0x1f1, 0x1f2, 0x1f3});
  set(Op::kWgmmaWait, {0x1c5});
  set(Op::kCtaFence, {0x192});
  set(Op::kProxyFence, {0x1c6});
  set(Op::kBranch, {0x147});
  set(Op::kIndirectBranch, {0x149, 0x158});
  set(Op::kCall, {0x144});
  set(Op::kReturn, {0x150});
  set(Op::kExit, {0x14d});
  return ops;
}();

class Fields {
 public:
  Fields(uint64_t low, uint64_t high) : bits_(static_cast<__uint128_t>(high) << 64 | low) {}
  uint64_t at(int first, int count = 1) const { return static_cast<uint64_t>(bits_ >> first) & ((1ULL << count) - 1); }
  uint8_t byte_at(int first, int count) const { return static_cast<uint8_t>(at(first, count)); }

 private:
  __uint128_t bits_;
};

/// The offset counts words of 4 bytes. From sm_90 on, its low 8 bits lie apart from the rest.
int32_t jump_of(const Fields& fields, int arch) {
  if (arch < 90) return static_cast<int32_t>(static_cast<uint32_t>(fields.at(34, 32))) / 4;
  return static_cast<int32_t>(static_cast<uint32_t>(fields.at(34, 24) << 8 | fields.at(16, 8))) / 4;
}

void decode_operands(const Fields& fields, int arch, SassInstruction& instruction) {
  const uint64_t form = fields.at(9, 3);
  switch (instruction.op) {
    case Op::kPack:
      if (fields.at(90) != 0) instruction.op = Op::kPackFp8;
      break;
    case Op::kMma: instruction.count = fields.at(0, 9) != 0x03c || fields.at(75) != 0 ? 2 : 1; break;
    case Op::kLocalLoad:
    case Op::kLocalStore:
      instruction.count = 1 << (std::clamp<uint64_t>(fields.at(73, 3), 4, 6) - 4);
      instruction.jump = fields.at(63) == 0 ? static_cast<int32_t>(fields.at(40, 23)) : 0;
      break;
    case Op::kMbarrier:
      if (fields.at(0, 12) == 0x5a7) instruction.op = Op::kMbarrierWait;
      break;
    case Op::kCountWait:
      instruction.waits_on |= fields.byte_at(32, kScoreboards);
      instruction.count = fields.byte_at(38, 6);
      instruction.awaited = fields.byte_at(44, 3);
      if (fields.at(47) == 0 || instruction.awaited >= kScoreboards) instruction.op = Op::kOther;
      break;
    case Op::kWgmma:
      instruction.count = 8 * (fields.byte_at(53, 5) + 1);
      instruction.has_shared_a = form == 4;
      instruction.ends_group = fields.at(84, 3) != 7;
      break;
    case Op::kWgmmaWait:
      instruction.count = fields.byte_at(72, 3);
      if (fields.at(47) == 0) instruction.op = Op::kOther;
      break;
    case Op::kCtaFence:
      if (fields.at(76, 3) != 0) instruction.op = Op::kGpuFence;
      break;
    case Op::kBranch:
      instruction.is_conditional |= fields.at(87, 3) != kTruePredicate || fields.at(91) != 0 || fields.at(32, 2) != 0;
      instruction.jump = jump_of(fields, arch);
      break;
    case Op::kCall: instruction.jump = jump_of(fields, arch); break;
    case Op::kExit: instruction.is_conditional |= fields.at(87, 3) != kTruePredicate; break;
    default: break;
  }
}

}  // namespace

SassInstruction decode_sass(uint64_t low, uint64_t high, int arch) {
  const Fields fields(low, high);
  SassInstruction instruction{.op = kOps.at(fields.at(0, 9)),
                              .stall = std::max<uint8_t>(1, fields.byte_at(105, 4)),
                              .sets_on_write = std::min(kScoreboards, fields.byte_at(110, 3)),
                              .sets_on_read = std::min(kScoreboards, fields.byte_at(113, 3)),
                              .waits_on = fields.byte_at(116, kScoreboards),
                              .is_conditional = fields.at(12, 4) != kTruePredicate};
  decode_operands(fields, arch, instruction);
  return instruction;
}

}  // namespace fmha::prediction
