#include "sim/machine/mbarrier.hpp"
#include <algorithm>

namespace fmha::sim {
namespace {

constexpr uint32_t kMaxBarrierCount = (1U << 20) - 1;

bool is_same_warp(Actor a, Actor b) { return a.cta_rank == b.cta_rank && a.warp == b.warp; }

}  // namespace

void Mbarrier::init(uint32_t arrivals, const Access& by) {
  init_actor_ = by.actor;
  if (arrivals == 0 || arrivals > kMaxBarrierCount)
    throw KernelFault(HazardKind::kBarrierMisuse, "mbarrier {} is given {} arrivals; it takes 1 to {}", name(),
                      arrivals, kMaxBarrierCount);
  expected_ = pending_ = arrivals;
  expected_bytes_ = completed_bytes_ = 0;
  completions_at_init_ = completions_;
  observed_phase_ = 0;
  arriving_ = completed_ = {};
  init_epoch_ = by.epoch;
  init_fences_.clear();
  last_arrival_.reset();
  arrivers_.clear();
  last_arrivers_.clear();
}

void Mbarrier::publish(const Access& by) {
  if (by.after->covers(init_epoch_) && std::ranges::count(init_fences_, by.epoch.agent, &Epoch::agent) == 0)
    init_fences_.push_back(by.epoch);
}

void Mbarrier::check_published(const Access& by) const {
  if (by.after->covers(init_epoch_)) {
    if (by.actor.cta_rank == init_actor_.cta_rank || by.after->covers(init_epoch_, Order::kCluster) ||
        std::ranges::any_of(init_fences_, [&](Epoch fence) { return by.after->covers(fence); }))
      return;
    return log_->report({HazardKind::kBarrierMisuse, Harm::kTolerated}, by.actor, init_actor_, [&] {
      return fmt::format(
          "the init of mbarrier {} is not published to the cluster: a relaxed cluster barrier orders no memory. Put "
          "fence.mbarrier_init.release.cluster between the init and that barrier",
          name());
    });
  }
  log_->report({HazardKind::kBarrierMisuse, Harm::kRootCause}, by.actor, init_actor_, [&] {
    return fmt::format("mbarrier {} may not be initialised yet: no barrier lies between its mbarrier.init and here",
                       name());
  });
}

void Mbarrier::arrive(uint32_t count, const Access& by) {
  if (count > pending_)
    throw KernelFault(HazardKind::kBarrierMisuse,
                      "{} arrivals at mbarrier {}, which expects {} in a phase and has seen {} in phase {}. "
                      "Every thread that executes an arrive counts: raise the count of its init, or let fewer arrive",
                      count, name(), expected_, int64_t{expected_} - pending_, phase())
        .involving(init_actor_);
  note_arriver(by);
  pending_ -= count;
  arriving_.join(*by.after);
  last_arrival_ = by.actor;
  complete_phase_if_due();
}

/// A warp that had no part in the last phase, and did not wait for its end, was probably meant to be counted in it.
void Mbarrier::note_arriver(const Access& by) {
  const auto is_own = [&](const Arriver& arriver) { return is_same_warp(arriver.actor, by.actor); };
  if (const auto own = std::ranges::find_if(arrivers_, is_own); own != arrivers_.end()) {
    *own = {by.actor, by.epoch};
    return;
  }
  arrivers_.push_back({by.actor, by.epoch});
  if (std::ranges::any_of(last_arrivers_, is_own)) return;
  if (std::ranges::all_of(last_arrivers_, [&](const Arriver& last) { return by.after->covers(last.epoch); })) return;
  log_->report({HazardKind::kBarrierMisuse, Harm::kSuspect}, by.actor, init_actor_, [&] {
    return fmt::format(
        "more threads arrive at mbarrier {} than the {} that it expects: phase {} completed without warp {}. Every "
        "thread that executes an arrive counts: raise the count of its init, or let fewer arrive",
        name(), expected_, phase() - 1, by.actor.warp);
  });
}

void Mbarrier::drop(uint32_t count) {
  if (count > expected_)
    throw KernelFault(HazardKind::kBarrierMisuse, "{} arrivals leave mbarrier {}, which has {}", count, name(),
                      expected_);
  expected_ -= count;
}

void Mbarrier::expect_bytes(uint32_t bytes) {
  expected_bytes_ += bytes;
  if (expected_bytes_ - completed_bytes_ > kMaxBarrierCount)
    throw KernelFault(HazardKind::kBarrierMisuse, "mbarrier {} would wait for {} bytes; it can count {}", name(),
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
  std::swap(arrivers_, last_arrivers_);
  arrivers_.clear();
  pending_ = expected_;
  expected_bytes_ = completed_bytes_ = 0;
}

const VectorClock& Mbarrier::observe(Actor waiter) {
  if (phase() > observed_phase_ + 1)
    log_->report({HazardKind::kBarrierMisuse, Harm::kTolerated}, waiter, last_arrival_, [&] {
      return fmt::format(
          "mbarrier {} completed phases {} to {} with no wait between them, so a parity no longer tells them apart. "
          "It expects {} arrivals in a phase: do more threads arrive, or does one run ahead?",
          name(), observed_phase_, phase() - 1, expected_);
    });
  observed_phase_ = phase();
  return completed_;
}

Wait Mbarrier::wait() const {
  return {completions_, [this] { return stall(); }, true};
}

std::string Mbarrier::state() const {
  return fmt::format("phase {} (parity {}), which has seen {} of {} arrivals and {} of {} bytes", phase(), phase() % 2,
                     int64_t{expected_} - pending_, expected_, completed_bytes_, expected_bytes_);
}

Stall Mbarrier::stall() const {
  // If warps that filled the last phase are missing from this one, they are held up elsewhere.
  const bool awaits_regulars = arrivers_.size() < last_arrivers_.size();
  Stall::Blame blame =
      pending_ == expected_ || awaits_regulars ? Stall::Blame::kNobodyArrived : Stall::Blame::kPartlyArrived;
  if (phase() > observed_phase_ + 1) blame = Stall::Blame::kPartlyArrived;
  if (expected_bytes_ != completed_bytes_ && !awaits_regulars) blame = Stall::Blame::kWrongCount;
  return {fmt::format("on mbarrier {} for {}", name(), state()), blame, last_arrival_.value_or(init_actor_)};
}

}  // namespace fmha::sim
