#pragma once

#include <string>

#include "config/setting.hpp"
#include "run/job.hpp"

namespace fmha {

/// Reads the words of --declare, or of a plug-in's "declare". Throws InputError.
Declarations declarations_of(const Setting& list);

/// Those words again, with commas.
std::string words_of(const Declarations& declares);

/// All that either declares.
Declarations combined(const Declarations& one, const Declarations& other);

}  // namespace fmha
