#include "core/digest.hpp"

#include <fmt/core.h>

namespace fmha {

Digest& Digest::add(std::string_view text) {
  state_.mix(text.size()).add(text);
  return *this;
}

std::string Digest::hex() const {
  return fmt::format("{:016x}{:016x}", static_cast<uint64_t>(state_.value() >> 64),
                     static_cast<uint64_t>(state_.value()));
}

}  // namespace fmha
