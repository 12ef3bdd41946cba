#pragma once

#include <span>
#include <string_view>

#include "device/arch.hpp"
#include "sim/decode/decoder.hpp"

namespace fmha::sim {

/// The instructions whose mnemonic starts with `name`, such as "cp.async.bulk". The longest name that fits decodes.
struct Form {
  std::string_view name;
  void (*decode)(Decoder&);
  ArchFeature needs = nullptr;
};

/// Null if no family knows the statement.
const Form* find_form(const ptx::Statement& statement);

// Each family is a file of this folder.
std::span<const Form> atomic_forms();
std::span<const Form> barrier_forms();
std::span<const Form> bit_forms();
std::span<const Form> bulk_copy_forms();
std::span<const Form> compare_forms();
std::span<const Form> control_forms();
std::span<const Form> convert_forms();
std::span<const Form> cp_async_forms();
std::span<const Form> float_forms();
std::span<const Form> integer_forms();
std::span<const Form> launch_control_forms();
std::span<const Form> load_store_forms();
std::span<const Form> matrix_move_forms();
std::span<const Form> mbarrier_forms();
std::span<const Form> mma_forms();
std::span<const Form> move_forms();
std::span<const Form> system_call_forms();
std::span<const Form> tcgen05_copy_forms();
std::span<const Form> tcgen05_forms();
std::span<const Form> tcgen05_mma_forms();
std::span<const Form> tcgen05_move_forms();
std::span<const Form> tensor_copy_forms();
std::span<const Form> tensor_map_forms();
std::span<const Form> warp_collective_forms();
std::span<const Form> wgmma_forms();

}  // namespace fmha::sim
