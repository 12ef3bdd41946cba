#pragma once

#include "core/embedded.hpp"

namespace fmha {

/// The folders of these names beside this file, as the build embeds them.
const EmbeddedFiles& embedded_include();
const EmbeddedFiles& embedded_python();
const EmbeddedFiles& embedded_templates();

}  // namespace fmha
