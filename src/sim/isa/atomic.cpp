#include "sim/isa/atomic.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "sim/isa/floating.hpp"
#include "sim/isa/instruction_set.hpp"
#include "sim/isa/lanewise.hpp"
#include "sim/isa/thread_access.hpp"
#include "sim/machine/lookahead.hpp"

namespace fmha::sim {
namespace {

/// On `.f32`, global memory flushes subnormals to zero, and shared memory keeps them.
uint64_t updated_float(Memory memory, const Type& type, Update update, uint64_t old, uint64_t operand) {
  const auto combine = [update](auto a, auto b) {
    return update == Update::kAdd ? a + b : update == Update::kMin ? std::fmin(a, b) : std::fmax(a, b);
  };
  if (type == kF64) return std::bit_cast<uint64_t>(combine(std::bit_cast<double>(old), std::bit_cast<double>(operand)));
  if (type.format == nullptr) {
    const auto flushed = [memory](float value) { return memory == Memory::kGlobal ? flush_subnormal(value) : value; };
    const auto single = [&](uint64_t bits) { return flushed(std::bit_cast<float>(static_cast<uint32_t>(bits))); };
    const float result = flushed(combine(single(old), single(operand)));
    return std::isnan(result) ? kCanonicalNan : std::bit_cast<uint32_t>(result);
  }
  uint64_t result = 0;
  for (int shift = 0; shift < type.bits; shift += 16) {
    const auto half = [&](uint64_t bits) { return double{type.format->decode(bits >> shift & 0xffff)}; };
    result |= type.format->encode(combine(half(old), half(operand))) << shift;
  }
  return result;
}

uint64_t updated(Memory memory, const Type& type, Update update, uint64_t old, uint64_t operand, uint64_t swap_in) {
  if (type.is_float()) return updated_float(memory, type, update, old, operand);
  old = extend(old, type);
  operand = extend(operand, type);
  const bool is_less = type.is_signed() ? static_cast<int64_t>(old) < static_cast<int64_t>(operand) : old < operand;
  switch (update) {
    case Update::kAdd: return old + operand;
    case Update::kMin: return is_less ? old : operand;
    case Update::kMax: return is_less ? operand : old;
    case Update::kAnd: return old & operand;
    case Update::kOr: return old | operand;
    case Update::kXor: return old ^ operand;
    case Update::kInc: return is_less ? old + 1 : 0;
    case Update::kDec: return old == 0 || old > operand ? operand : old - 1;
    case Update::kExchange: return operand;
    case Update::kCompareAndSwap: return old == operand ? swap_in : old;
  }
  return old;
}

struct Atomic {
  Type type;
  Update update;
  std::vector<Reg> results;  ///< none for `red`
  Address address;
  std::vector<Reg> operands;
  Reg swap_in;
  Ordering ordering;
};

/// One element of a lane's vector, which starts at `place`.
uint64_t update_element(const Atomic& op, Warp& warp, int lane, size_t element, const Place& place,
                        const Access& access) {
  const uint32_t bytes = op.type.bytes();
  const auto start = static_cast<uint32_t>(element * bytes);
  const uint64_t operand = warp.registers.get(op.operands[element], lane);
  const uint64_t swap_in = warp.registers.get(op.swap_in, lane);
  Undefined undefined = warp.shadow.stored(op.operands[element], lane, bytes);
  if (place.space != Space::kShared)
    return update_global(place.writable() + start, op.type, op.update, operand, swap_in);

  SharedMemory& shared = place.shared.cta->shared;
  uint64_t old = 0;
  const Undefined before = shared.load(place.shared.offset + start, &old, bytes, access);
  if (before.bytes != 0 && op.update != Update::kExchange) undefined = before;
  if (!op.results.empty()) warp.shadow.mark_loaded(op.results[element], lane, bytes, before);
  const uint64_t fresh = updated(Memory::kShared, op.type, op.update, old, operand, swap_in);
  shared.store(place.shared.offset + start, &fresh, bytes, access, undefined);
  return old;
}

/// What the clusters that a sample leaves out would have added to a counter.
uint64_t drawn_by_others(const Atomic& op, Warp& warp, int lane, const Place& place) {
  Sample* sample = warp.cluster.grid.sample;
  if (sample == nullptr || place.space != Space::kGlobal || op.type.is_float() || !std::has_single_bit(warp.active()))
    return 0;
  const uint64_t draws = sample->note_draw({place.writable(), static_cast<size_t>(op.type.bytes())});
  return op.update == Update::kInc   ? draws
         : op.update == Update::kAdd ? draws * warp.registers.get(op.operands[0], lane)
                                     : 0;
}

void execute(const Atomic& op, Warp& warp) {
  using enum ThreadAccess::Role;
  check_defined(warp, op.address);
  const auto bytes = static_cast<uint32_t>(op.type.bytes() * op.operands.size());
  const bool adds_floats = op.type.is_float() && op.update == Update::kAdd;
  // Compilers write `atom` even where nothing reads its result, and a histogram's many counters are dear to follow.
  const bool is_blind = op.results.empty() || (!std::has_single_bit(warp.active()) && !op.ordering.acquires &&
                                               !is_result_used(warp.cluster.grid.program, warp.actor().pc));
  ThreadAccess atomic(warp, adds_floats ? kAccumulate : is_blind ? kCount : kExchange, op.ordering, op.address, bytes);
  for (const int lane : EachLane(warp.active())) {
    const uint64_t address = op.address.of(warp, lane);
    const Place place = locate(warp, op.address.space, address, lane, bytes, bytes);
    const Access& access = atomic.begin_update(place, address, lane);
    const uint64_t of_others = drawn_by_others(op, warp, lane, place);
    for (size_t element = 0; element < op.operands.size(); ++element) {
      if (place.space == Space::kGlobal)
        check_output(warp.cluster, warp.actor(), warp.shadow.stored(op.operands[element], lane, op.type.bytes()),
                     address);
      const uint64_t old = of_others + update_element(op, warp, lane, element, place, access);
      if (op.results.empty()) continue;
      warp.spin_watch.note(address, old);
      warp.registers.set(op.results[element], lane, old);
    }
  }
  atomic.finish();
  if (!op.results.empty()) warp.end_poll();
}

template <bool kReturnsOld>
void decode_atomic(Decoder& decoder) {
  Ordering ordering = take_ordering(decoder);
  ordering.via = Via::kAtomic;
  decoder.take("noftz");
  const size_t count = decoder.take_vector_length();
  Atomic op{decoder.take_type(), take_update(decoder)};
  if (op.type.bits < 16 || op.type.bits > 64) throw Refusal("it is not modelled for .{}", op.type.name);
  if (op.type.bytes() * count > ShadowMemory::kChunkBytes) throw Refusal("it updates at most 16 bytes");
  op.ordering = ordering;
  if (kReturnsOld) op.results = decoder.destinations(op.type, count);
  op.address = decoder.address(decoder.take_space());
  decoder.order_if_global(op.address.space);
  op.operands = decoder.sources(op.type, count);
  op.swap_in = op.update == Update::kCompareAndSwap ? decoder.source(op.type) : op.operands[0];
  take_cache_hints(decoder);
  decoder.emit_op(std::move(op));
}

constexpr auto kAtomicForms = std::to_array<Form>({
    {"atom", decode_atomic<true>},
    {"red", decode_atomic<false>},
});

}  // namespace

std::span<const Form> atomic_forms() { return kAtomicForms; }

Update take_update(Decoder& decoder) {
  return static_cast<Update>(
      decoder.require_one_of({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
}

uint64_t update_global(std::byte* memory, const Type& type, Update update, uint64_t operand, uint64_t swap_in) {
  uint64_t old = 0;
  std::memcpy(&old, memory, type.bytes());
  const uint64_t fresh = updated(Memory::kGlobal, type, update, old, operand, swap_in);
  std::memcpy(memory, &fresh, type.bytes());
  return old;
}

}  // namespace fmha::sim
