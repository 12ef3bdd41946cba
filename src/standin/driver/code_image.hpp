#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

/// What a program gives the driver as code: PTX, a cubin, or a fat binary with some of each. No size comes with it.
namespace fmha::driver {

/// One PTX text of an image.
struct EmbeddedPtx {
  enum class Compression : uint8_t { kNone, kLz4, kZstd };

  int arch = 0;
  Compression compression = Compression::kNone;
  std::span<const char> stored;
  size_t text_bytes = 0;

  /// Throws EnvironmentError if the library that expands it is missing, and InputError if it is damaged.
  std::string text() const;
};

/// Empty for an image that holds only machine code. Throws DriverError for what is no image.
std::vector<EmbeddedPtx> embedded_ptx(const void* image);

/// The kernels of an image that is a bare cubin; empty for any other.
std::vector<std::string> kernels_of_cubin(const void* image);

}  // namespace fmha::driver
