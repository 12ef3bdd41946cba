#include "core/safetensors.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "core/error.hpp"
#include "core/math.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

using Json = nlohmann::json;

constexpr int64_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr const char* kMetadataKey = "__metadata__";

constexpr auto kBitsByDtype = std::to_array<std::pair<std::string_view, int64_t>>({
    {"BOOL", 8},    {"F4", 4},      {"F6_E2M3", 6}, {"F6_E3M2", 6},     {"U8", 8},          {"I8", 8},
    {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"I16", 16},
    {"U16", 16},    {"F16", 16},    {"BF16", 16},   {"I32", 32},        {"U32", 32},        {"F32", 32},
    {"I64", 64},    {"U64", 64},    {"F64", 64},    {"C64", 64},
});

struct Entry {
  TensorInfo info;
  int64_t data_offset;
};

std::vector<int64_t> counts_at(const Json& entry, const char* key) {
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && std::in_range<int64_t>(value.get<uint64_t>());
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count))
    throw InputError("'{}' must be a list of whole numbers, none negative", key);
  return list->get<std::vector<int64_t>>();
}

int64_t bytes_needed(const TensorInfo& info) {
  const auto* known = std::ranges::find(kBitsByDtype, info.dtype, [](const auto& pair) { return pair.first; });
  if (known == kBitsByDtype.end()) throw InputError("'{}' is not a safetensors dtype", printable(info.dtype));
  int64_t bits = known->second;
  for (const int64_t size : info.shape)
    if (__builtin_mul_overflow(bits, size, &bits)) throw InputError("its shape is too large");
  return bits / 8;
}

Entry parse_entry(const std::string& name, const Json& entry) try {
  if (!entry.contains("dtype") || !entry["dtype"].is_string()) throw InputError("it has no dtype");
  TensorInfo info{.name = name, .dtype = entry["dtype"].get<std::string>(), .shape = counts_at(entry, "shape")};
  info.bytes = bytes_needed(info);
  const std::vector<int64_t> offsets = counts_at(entry, "data_offsets");
  if (offsets.size() != 2) throw InputError("'data_offsets' must be a start and an end");
  if (offsets[1] - offsets[0] != info.bytes)
    throw InputError("{} {} takes {} bytes, but its offsets span {}", info.dtype, shape_text(info.shape), info.bytes,
                     offsets[1] - offsets[0]);
  return {std::move(info), offsets[0]};
} catch (const InputError& error) {
  throw InputError("tensor '{}': {}", printable(name), error.what());
}

TensorMetadata parse_metadata(const Json& object) {
  TensorMetadata metadata;
  if (!object.is_object()) return metadata;
  for (const auto& [key, value] : object.items())
    if (value.is_string()) metadata[key] = value.get<std::string>();
  return metadata;
}

/// Advice for the files that are most often mistaken for safetensors.
std::string_view hint_for(std::string_view start) {
  if (start.starts_with("PK")) return " (it is a zip archive, as torch.save and numpy.savez write: use save_file)";
  if (start.starts_with("\x93NUMPY")) return " (it is a .npy file: use safetensors.numpy.save_file)";
  if (start.starts_with("version ")) return " (it looks like a Git LFS pointer: run git lfs pull)";
  return "";
}

}  // namespace

std::string_view safetensors_dtype(DType dtype) {
  switch (dtype) {
    case DType::kBf16: return "BF16";
    case DType::kFp16: return "F16";
    case DType::kFp8: return "F8_E4M3";
    case DType::kFp32: break;
  }
  return "F32";
}

std::optional<DType> dtype_from_safetensors(std::string_view dtype) {
  for (const DType ours : {DType::kBf16, DType::kFp16, DType::kFp8, DType::kFp32})
    if (safetensors_dtype(ours) == dtype) return ours;
  return std::nullopt;
}

std::string shape_text(const std::vector<int64_t>& shape) {
  std::vector<std::string> sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), [](int64_t size) { return std::to_string(size); });
  return fmt::format("[{}]", join(sizes, ", "));
}

SafetensorsFile::SafetensorsFile(std::string path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  file_ = FileDescriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file_ || fstat(file_.get(), &status) != 0) throw InputError("cannot read {}: {}", path_, last_system_error());
  if (!S_ISREG(status.st_mode)) throw InputError("cannot read {}: it is not a regular file", path_);
  const std::string header = read_header(status.st_size);
  try {
    parse_header(header, status.st_size);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path_, error.what());
  }
}

std::string SafetensorsFile::read_header(int64_t file_bytes) const {
  if (file_bytes < kLengthBytes)
    throw InputError("{} is truncated: it has {} bytes, too few for a safetensors header", path_, file_bytes);
  std::array<char, kLengthBytes> start{};
  read_at(0, std::as_writable_bytes(std::span(start)));
  const auto length = std::bit_cast<uint64_t>(start);
  if (length > kMaxHeaderBytes)
    throw InputError("{} is not a safetensors file{}", path_, hint_for({start.data(), start.size()}));
  if (std::cmp_greater(length, file_bytes - kLengthBytes))
    throw InputError("{} is truncated: its header alone takes {} bytes, and it has {}", path_, length, file_bytes);
  std::string text(length, ' ');
  read_at(kLengthBytes, std::as_writable_bytes(std::span(text)));
  return text;
}

void SafetensorsFile::parse_header(const std::string& text, int64_t file_bytes) {
  const Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) throw InputError("its header is not a JSON object, so it is not a safetensors file");
  std::vector<Entry> entries;
  for (const auto& [name, value] : header.items()) {
    if (name == kMetadataKey)
      metadata_ = parse_metadata(value);
    else
      entries.push_back(parse_entry(name, value));
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::tuple(entry.data_offset, entry.info.bytes); });

  const int64_t data_start = kLengthBytes + std::ssize(text);
  int64_t previous_end = 0;
  for (Entry& entry : entries) {
    const std::string name = printable(entry.info.name);
    if (entry.data_offset < previous_end) throw InputError("tensor '{}' overlaps the one before it", name);
    previous_end = entry.data_offset + entry.info.bytes;
    if (previous_end > file_bytes - data_start)
      throw InputError("the file is truncated: tensor '{}' ends {} bytes past its end", name,
                       previous_end - (file_bytes - data_start));
    file_offsets_[entry.info.name] = data_start + entry.data_offset;
    tensors_.push_back(std::move(entry.info));
  }
}

const TensorInfo* SafetensorsFile::find(std::string_view name) const {
  const auto found = std::ranges::find(tensors_, name, &TensorInfo::name);
  return found == tensors_.end() ? nullptr : &*found;
}

void SafetensorsFile::read(const TensorInfo& tensor, std::span<std::byte> to) const {
  read_at(file_offsets_.at(tensor.name), to);
}

void SafetensorsFile::read_at(int64_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const ssize_t count = pread(file_.get(), to.data(), to.size(), offset);
    if (count <= 0) throw InputError("cannot read {}: {}", path_, count < 0 ? last_system_error() : "it has shrunk");
    to = to.subspan(count);
    offset += count;
  }
}

void write_safetensors(const std::string& path, const std::vector<TensorToWrite>& tensors,
                       const TensorMetadata& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  size_t offset = 0;
  for (const TensorToWrite& tensor : tensors) {
    const size_t end = offset + tensor.data.size();
    header[tensor.name] = {{"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize(round_up(text.size(), kLengthBytes), ' ');  // readers map the data in place

  AtomicFile file(path);
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{text.size()});
  file.write({length.data(), length.size()});
  file.write(text);
  for (const TensorToWrite& tensor : tensors)
    file.write({reinterpret_cast<const char*>(tensor.data.data()), tensor.data.size()});
  file.commit();
}

}  // namespace fmha
