#include "sim/machine/mbarrier.hpp"

namespace fmha::sim {
namespace {

constexpr uint32_t kMaxBarrierCount = (1U << 20) - 1;

}  // namespace

void Mbarrier::init(uint32_t arrivals, const Access& by) {
  if (arrivals == 0 || arrivals > kMaxBarrierCount)
    throw KernelFault(HazardKind::kBarrierMisuse, "mbarrier {} is given {} arrivals; it takes 1 to {}", name_, arrivals,
                      kMaxBarrierCount);
  expected_ = pending_ = arrivals;
  expected_bytes_ = completed_bytes_ = 0;
  completions_at_init_ = completions_;
  observed_phase_ = 0;
  arriving_ = completed_ = {};
  init_epoch_ = by.epoch;
  init_actor_ = by.actor;
  last_arrival_.reset();
}

void Mbarrier::check_published(const Access& by) const {
  if (by.after->covers(init_epoch_)) return;
  log_->report(HazardKind::kBarrierMisuse, by.actor, init_actor_, [&] {
    return fmt::format("mbarrier {} may not be initialised yet: no barrier lies between its mbarrier.init and here",
                       name_);
  });
}

void Mbarrier::arrive(uint32_t count, const VectorClock& after, Actor actor) {
  if (count > pending_)
    throw KernelFault(HazardKind::kBarrierMisuse,
                      "{} arrivals at mbarrier {}, which expects {} in a phase and has seen {} in phase {}. "
                      "Every thread that executes an arrive counts",
                      count, name_, expected_, int64_t{expected_} - pending_, phase());
  pending_ -= count;
  arriving_.join(after);
  last_arrival_ = actor;
  complete_phase_if_due();
}

void Mbarrier::drop(uint32_t count) {
  if (count > expected_)
    throw KernelFault(HazardKind::kBarrierMisuse, "{} arrivals leave mbarrier {}, which has {}", count, name_,
                      expected_);
  expected_ -= count;
}

void Mbarrier::expect_bytes(uint32_t bytes) {
  expected_bytes_ += bytes;
  if (expected_bytes_ - completed_bytes_ > kMaxBarrierCount)
    throw KernelFault(HazardKind::kBarrierMisuse, "mbarrier {} would wait for {} bytes; it can count {}", name_,
                      expected_bytes_ - completed_bytes_, kMaxBarrierCount);
}

void Mbarrier::complete_bytes(uint32_t bytes, const VectorClock& after, Actor actor) {
  completed_bytes_ += bytes;
  arriving_.join(after);
  last_arrival_ = last_arrival_.value_or(actor);
  complete_phase_if_due();
}

void Mbarrier::complete_phase_if_due() {
  if (pending_ != 0 || expected_bytes_ != completed_bytes_) return;
  arriving_.include(copy_epoch());
  completed_ = arriving_;
  ++completions_;
  pending_ = expected_;
  expected_bytes_ = completed_bytes_ = 0;
}

const VectorClock& Mbarrier::observe(Actor waiter) {
  if (phase() > observed_phase_ + 1)
    log_->report(HazardKind::kBarrierMisuse, waiter, last_arrival_, [&] {
      return fmt::format(
          "mbarrier {} completed phases {} to {} with no wait between them, so a parity no longer tells them apart. "
          "It expects {} arrivals in a phase: do more threads arrive, or does one run ahead?",
          name_, observed_phase_, phase() - 1, expected_);
    });
  observed_phase_ = phase();
  return completed_;
}

Wait Mbarrier::wait() const {
  return {completions_, [this] { return stall(); }, true};
}

Stall Mbarrier::stall() const {
  Stall::Blame blame = pending_ == expected_ ? Stall::Blame::kNobodyArrived : Stall::Blame::kPartlyArrived;
  if (expected_bytes_ != completed_bytes_ || phase() > observed_phase_ + 1) blame = Stall::Blame::kWrongCount;
  return {
      fmt::format("on mbarrier {} for phase {} (parity {}), which has seen {} of {} arrivals and {} of {} bytes", name_,
                  phase(), phase() % 2, int64_t{expected_} - pending_, expected_, completed_bytes_, expected_bytes_),
      blame, last_arrival_};
}

}  // namespace fmha::sim
