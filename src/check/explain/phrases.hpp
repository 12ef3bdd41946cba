#pragma once

#include <span>
#include <string>

#include "check/explain/attention.hpp"
#include "check/explain/recording.hpp"

/// Parts of the sentences that describe a mistake.
namespace fmha::explaining {

/// "0-15", or "1, 0, 3, 2, ...". A negative number is a "?".
std::string listed(std::span<const int> numbers);
/// "keys 16-31", by their tokens.
std::string listed_keys(const Attention& attention, std::span<const int> keys);
/// "The A operand at mine.py:188"
std::string subject(const Mma& mma, const Operand& operand);
/// "columns 128-191 of tensor memory"
std::string tmem_columns(uint32_t first, uint32_t count);
/// A sentence on where an operand was read from, and what wrote this element of it.
std::string origin_of(const Operand& operand, int row, int k);

}  // namespace fmha::explaining
