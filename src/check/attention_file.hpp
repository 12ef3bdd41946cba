#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/safetensors.hpp"

namespace fmha {

struct Problem;

/// The order of the tokens and the heads in a file's Q, K, V and O.
enum class FileLayout : uint8_t { kBshd, kBhsd };

constexpr std::string_view name_of(FileLayout layout) {
  switch (layout) {
    case FileLayout::kBshd: return "bshd";
    case FileLayout::kBhsd: return "bhsd";
  }
  return "";
}

/// A safetensors file, seen with the operation's own names and order of dimensions, whichever it was saved with.
class AttentionFile {
 public:
  /// Throws InputError.
  explicit AttentionFile(std::string path, FileLayout layout = FileLayout::kBshd);

  const SafetensorsFile& stored() const { return file_; }
  const std::string& path() const { return file_.path(); }
  FileLayout layout() const { return layout_; }

  /// From now on the tensors end with this problem's longest sequence. A KV cache usually has room to spare.
  void cut_padding(const Problem& problem);

  /// Under this name or another usual one. Null if there is none.
  const TensorInfo* find(std::string_view name) const;
  void read(const TensorInfo& tensor, std::span<std::byte> to) const;

  /// The file's tensors that mean nothing here.
  const std::vector<std::string>& ignored() const { return ignored_; }

  /// For messages: a tensor's shape, or the names of its dimensions, in the file's own order.
  std::string shape_as_stored(std::string_view name, std::vector<int64_t> shape) const;
  std::string dimensions_as_stored(std::string_view name) const;

 private:
  bool is_transposed(std::string_view name, size_t rank) const;

  SafetensorsFile file_;
  FileLayout layout_;
  std::map<std::string, TensorInfo, std::less<>> tensors_;
  std::map<std::string, std::string> stored_names_;
  std::vector<std::string> ignored_;
};

}  // namespace fmha
