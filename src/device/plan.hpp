#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "device/tensor_map.hpp"

namespace fmha {

using Dim3 = std::array<uint32_t, 3>;

/// What to compile, or to load where the path ends in .ptx or .cubin.
struct KernelSource {
  std::string path;  ///< relative: an embedded source, such as "sm90/prefill.cu". Absolute: a user's file.
  std::string entry;
  std::map<std::string, std::string> defines;

  auto operator<=>(const KernelSource&) const = default;
};

/// A place in a named buffer: a tensor ("q", "k", "v", "o", "lse") or one of the plan's workspaces.
struct BufferRef {
  std::string name;
  int64_t offset_bytes = 0;
};

struct TensorMapRef {
  BufferRef base;
  TensorMapShape shape;
  /// NVIDIA's remedy for a map that is larger than its buffer. With the bit, Blackwell's TMA reads past a small buffer.
  bool clears_bit_85 = false;
};

/// One kernel parameter: its bytes, with addresses and tensor maps to be filled in once buffers exist.
struct Argument {
  struct Patch {
    size_t offset_bytes;
    std::variant<BufferRef, TensorMapRef> value;
  };

  std::vector<std::byte> bytes;
  std::vector<Patch> patches;

  template <class T>
    requires std::is_trivially_copyable_v<T>
  static Argument of(const T& value) {
    const auto raw = std::as_bytes(std::span(&value, 1));
    return {.bytes = {raw.begin(), raw.end()}};
  }
};

struct LaunchShape {
  Dim3 grid{1, 1, 1};
  Dim3 block{1, 1, 1};
  Dim3 cluster{1, 1, 1};
  uint32_t shared_bytes = 0;  ///< dynamic shared memory
  bool is_dependent = false;  ///< a programmatic dependent launch, which may start before the one ahead of it ends
};

struct Launch {
  KernelSource kernel;
  LaunchShape shape;
  std::vector<Argument> arguments;
};

struct Workspace {
  enum class Start : uint8_t {
    kAnything,  ///< poisoned before a checked run
    kZero,      ///< zeroed once, and every call must leave it so
    kContents,  ///< a table that the kernels only read
  };

  std::string name;
  int64_t bytes = 0;
  Start start = Start::kAnything;
  std::vector<std::byte> contents;
};

template <class Row>
Workspace table_of(std::string name, const std::vector<Row>& rows) {
  const auto bytes = std::as_bytes(std::span(rows));
  return {std::move(name), std::ssize(bytes), Workspace::Start::kContents, {bytes.begin(), bytes.end()}};
}

/// A kernel's tuning parameters by name: "tile_m", "stages", ...
using Tuning = std::map<std::string, int64_t>;

/// One call of a kernel, as plain data that either device can run.
struct Plan {
  std::vector<Launch> launches;
  std::vector<Workspace> workspaces;
  Tuning tuning;  ///< every parameter, the automatic choices included
};

}  // namespace fmha
