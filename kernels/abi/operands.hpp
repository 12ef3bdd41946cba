#pragma once

#include "abi/arithmetic.hpp"
#include "abi/packed_cache.hpp"
#include "abi/panels.hpp"

namespace fmha::abi {

/// The part of a problem that every kernel is compiled for.
struct Operands {
  static constexpr int kStepDepth = Panels::kStepColumns;  ///< the K of one MMA instruction

  Element element;     ///< of Q
  Element kv_element;  ///< of K and V; for a packed cache, once they are unpacked
  int hd;
  int hdv;
  bool v_transposed;
  // A feature that is off leaves no code behind.
  bool window;
  bool softcap;
  bool sinks;
  bool ragged;
  bool paged;
  bool shared_kv;
  bool topk;  ///< each query has the indices of its keys
  Packing packing;
  Packing extra_packing;  ///< of a second cache, if there is one
  bool mxfp8;             ///< the e4m3 has scales for blocks, and none for a whole tensor

  constexpr Element output() const { return element == Element::kE4m3 ? Element::kBf16 : element; }
  /// What a kernel that widens fp8 multiplies in.
  constexpr Element widened() const { return element == Element::kE4m3 ? Element::kFp16 : element; }
  /// A transposed V is read from a multiple of 16 bytes, so from this key at the latest if `key` is wanted.
  constexpr int aligned_key(int key) const {
    const int keys = v_transposed ? 16 / bytes_of(kv_element) : 1;
    return key / keys * keys;
  }
  /// No fixed bounds of a tensor map keep clear of the unseen keys: abi/clipped_box.hpp.
  constexpr bool clips() const { return ragged || paged; }
  constexpr bool is_packed() const { return packing.is_packed(); }
  constexpr bool has_extra_cache() const { return extra_packing.is_packed(); }
  constexpr bool has_scales() const { return (kv_element == Element::kE4m3 && !mxfp8) || packing.has_scale_tensor; }
  /// The keys in one step of P V, on tensor cores that take `element`.
  constexpr int step_keys() const { return kStepDepth * kElementBytes / bytes_of(element); }
  constexpr int qk_steps() const { return ceil_div(hd, kStepDepth); }

  // As panels, for the kernels that load by TMA.
  constexpr int o_columns() const { return align_up(hdv, Panels::kColumns); }
  constexpr int panel_columns(int elements) const { return elements * bytes_of(element) / kElementBytes; }
  constexpr Panels q(int rows) const { return {rows, panel_columns(hd)}; }
  constexpr Panels k(int keys) const { return q(keys); }
  constexpr Panels v(int keys) const {
    return v_transposed ? Panels{o_columns(), panel_columns(keys)} : Panels{keys, panel_columns(hdv)};
  }
  constexpr Panels p(int rows, int keys) const { return {rows, panel_columns(keys)}; }
};

}  // namespace fmha::abi
