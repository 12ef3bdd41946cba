#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/dtype.hpp"
#include "core/file.hpp"

namespace fmha {

/// A tensor as a safetensors file describes it.
struct TensorInfo {
  std::string name;
  std::string dtype;  ///< the format's own word: "BF16", "I32", "F8_E4M3", ...
  std::vector<int64_t> shape;
  int64_t bytes = 0;
};

using TensorMetadata = std::map<std::string, std::string>;

std::string_view safetensors_dtype(DType dtype);
/// Empty for a type that is not one of ours.
std::optional<DType> dtype_from_safetensors(std::string_view dtype);
/// Such as "[1, 512, 8, 128]".
std::string shape_text(const std::vector<int64_t>& shape);

/// An open safetensors file. Only its header is read until a tensor is asked for.
class SafetensorsFile {
 public:
  /// Throws InputError, naming the path and the cause, if the file is not whole and well formed.
  explicit SafetensorsFile(std::string path);

  const std::string& path() const { return path_; }
  /// In the order of their data.
  const std::vector<TensorInfo>& tensors() const { return tensors_; }
  const TensorMetadata& metadata() const { return metadata_; }
  /// Null if there is none of that name.
  const TensorInfo* find(std::string_view name) const;
  /// `to` has the tensor's size.
  void read(const TensorInfo& tensor, std::span<std::byte> to) const;

 private:
  std::string read_header(int64_t file_bytes) const;
  void parse_header(const std::string& text, int64_t file_bytes);
  void read_at(int64_t offset, std::span<std::byte> to) const;

  std::string path_;
  FileDescriptor file_;
  std::vector<TensorInfo> tensors_;
  std::map<std::string, int64_t> file_offsets_;
  TensorMetadata metadata_;
};

struct TensorToWrite {
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;
  std::span<const std::byte> data;
};

/// The file appears whole or not at all.
void write_safetensors(const std::string& path, const std::vector<TensorToWrite>& tensors,
                       const TensorMetadata& metadata = {});

}  // namespace fmha
