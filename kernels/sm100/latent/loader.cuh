#pragma once

#include "sm100/latent/warp_rows.cuh"

namespace fmha::sm100::latent {

/// One loader warp's part in filling one slot.
class SlotLoader {
 public:
  FMHA_DEVICE SlotLoader(const Params& params, const Place& place, int warp, const Order& order)
      : params_(params), place_(place), warp_(warp), order_(order) {}

  /// Each CTA has all of its own Q.
  FMHA_DEVICE void load_queries(int slot) {
    const int halves = kConfig.has_tail() && slot == kQuerySlots - 1 ? Config::kHalves : 0;
    const Share<kConfig.slot_panels(), kCtas == 2, kConfig.has_tail()> share{
        slot * kConfig.slot_panels() / Config::kHalves, 0, halves};
    load_plain<kElement, kOperands.hd>(params_.q, share, kKeys);
  }

  FMHA_DEVICE void load_keys(bool is_extra) {
    const Share<kConfig.slot_panels(), false, kConfig.has_tail()> share{
        own_rank() * kConfig.slot_panels(), own_rank(), kConfig.has_tail() ? Config::kHalves / kCtas : 0};
    if constexpr (!kOperands.is_packed()) {
      load_plain<kOperands.kv_element, kOperands.hd>(params_.k, share, kKeys);
    } else if constexpr (kOperands.has_extra_cache() && kOperands.extra_packing != kOperands.packing) {
      if (is_extra)
        load_packed<kOperands.extra_packing, kOperands.hd>(params_.packed.extra, share, kKeys);
      else
        load_packed<kOperands.packing, kOperands.hd>(params_.packed.first, share, kKeys);
    } else {
      load_packed<kOperands.packing, kOperands.hd>(is_extra ? params_.packed.extra : params_.packed.first, share,
                                                   kKeys);
    }

    constexpr Share<kOperands.o_columns() / Panels::kColumns, false, false> kAllOfV;
    if constexpr (!kOperands.shared_kv && kOperands.is_packed())
      load_packed<Packing::nvfp4(kOperands.hdv), kOperands.hdv>(params_.packed.values, kAllOfV, kValues);
    else if constexpr (!kOperands.shared_kv)
      load_plain<kOperands.kv_element, kOperands.hdv>(params_.v, kAllOfV, kValues);
  }

  /// The copies may land first. The phase cannot end before this arrival.
  FMHA_DEVICE void arrive() const {
    if (!elect_one()) return;
    if constexpr (kOperands.topk) store_shared(place_.missing(warp_), __uint_as_float(order_.missing()));
    if constexpr (kCtas == 1)
      place_.full().arrive_expecting(bytes_);
    else
      RemoteMbarrier(place_.full(), 0).arrive_expecting(bytes_);
  }

 private:
  /// Q goes where K would, and either comes first.
  enum Target : int { kKeys, kValues };

  FMHA_DEVICE SharedAddress address_of(Target target) const { return target == kKeys ? place_.keys() : place_.slot(); }

  template <Element kStored, int kColumns, class Share>
  FMHA_DEVICE void load_plain(const RowSource& source, const Share& share, Target target) {
    if constexpr (kStored == Element::kE4m3) {
      convert<kColumns>([&](int row) { return Fp8Row(source, row); }, share, target);
    } else {
      if (target == kKeys) place_.wait_empty();
      const SharedAddress full = kCtas == 1 ? place_.full().address : in_cta(place_.full().address, 0);
      bytes_ += copy_rows(source, share, order_, address_of(target), warp_, full);
    }
  }

  template <Packing kPacking, int kColumns, class Share>
  FMHA_DEVICE void load_packed(const PackedPages& pages, const Share& share, Target target) const {
    convert<kColumns>([&](int row) { return PackedKey<kPacking>(pages, row); }, share, target);
  }

  template <int kColumns, class RowAt, class Share>
  FMHA_DEVICE void convert(RowAt row_at, const Share& share, Target target) const {
    convert_rows<kColumns>(row_at, share, order_, address_of(target), warp_, [&] {
      if (target == kKeys) place_.wait_empty();
    });
  }

  const Params& params_;
  Place place_;
  int warp_;  ///< in its group
  const Order& order_;
  int bytes_ = 0;
};

/// For each loader warp. The groups take the orders in turn.
FMHA_DEVICE void load_slots(const Params& params, Shared shared, int loader) {
  constexpr int kGroups = kConfig.loader_groups();
  const int warp = loader % kWarpgroupWarps;
  OrderRing orders = shared.order_ring();
  Place place;
  if (loader >= kWarpgroupWarps) {
    orders.advance();
    place.advance();
  }
  for (;; place.advance(kGroups)) {
    orders.wait_full();
    const Order order(shared.order(orders), warp);
    const int kind = order.kind();
    SlotLoader slot(params, place, warp, order);

    if (kind <= Order::kExtraKeys)
      slot.load_keys(kOperands.has_extra_cache() && kind == Order::kExtraKeys);
    else if (kind >= Order::kQueries)
      slot.load_queries(kQuerySlots == 1 ? 0 : kind - Order::kQueries);
    else if (kind == Order::kNothing)
      place.wait_empty();
    else
      return;
    slot.arrive();
    __syncwarp();
    orders.release();
    if constexpr (kGroups == 2) orders.advance();
  }
}

}  // namespace fmha::sm100::latent
