#pragma once

#include <string>

#include "core/setting.hpp"

namespace fmha {

/// What a kernel says of itself. It is held to this, and to no more.
struct Declarations {
  bool deterministic = true;         ///< two launches agree bit for bit
  bool tolerates_unseen_nan = true;  ///< keys that no query sees may hold NaN
  bool prescales_q = false;          ///< it rounds Q scale log2(e) to the input type
  bool lse_without_sink = false;     ///< a sink counts in O, and not in the LSE that it writes
};

/// Reads the words of --declare, or of a plug-in's "declare". Throws InputError.
Declarations declarations_of(const Setting& list);

/// Those words again, with commas.
std::string words_of(const Declarations& declares);

/// All that either declares.
Declarations combined(const Declarations& one, const Declarations& other);

}  // namespace fmha
