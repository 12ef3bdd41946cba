#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace fmha::cudart {

/// One PTX text among those that nvcc embedded for a source file.
struct EmbeddedPtx {
  enum class Compression : uint8_t { kNone, kLz4, kZstd };

  int arch = 0;
  Compression compression = Compression::kNone;
  std::span<const char> stored;
  size_t text_bytes = 0;

  /// Throws EnvironmentError if the library that expands it is missing, and InputError if it is damaged.
  std::string text() const;
};

/// `wrapper` is what a program gives `__cudaRegisterFatBinary`. Empty for one that holds only machine code.
std::vector<EmbeddedPtx> embedded_ptx(const void* wrapper);

}  // namespace fmha::cudart
