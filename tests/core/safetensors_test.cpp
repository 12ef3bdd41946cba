#include "core/safetensors.hpp"

#include <gmock/gmock.h>

#include <array>
#include <bit>

#include "core/random.hpp"
#include "support/temp_dir.hpp"

namespace fmha {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string file_of(const std::string& header, size_t data_bytes) {
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
  return std::string(length.begin(), length.end()) + header + std::string(data_bytes, 'x');
}

TEST(Safetensors, ReadsBackWhatItWrote) {
  const TempDir folder;
  const std::array<int32_t, 6> values = {1, 2, 3, 4, 5, -6};
  write_safetensors(folder / "t",
                    {{"z \"quoted\"", "I32", {2, 3}, std::as_bytes(std::span(values))}, {"empty", "F16", {0}}},
                    {{"mask", "causal"}});
  const SafetensorsFile file(folder / "t");
  EXPECT_EQ(file.metadata().at("mask"), "causal");
  EXPECT_EQ(file.find("empty")->bytes, 0);
  EXPECT_EQ(file.find("absent"), nullptr);
  const TensorInfo& tensor = *file.find("z \"quoted\"");
  EXPECT_THAT(tensor.shape, testing::ElementsAre(2, 3));
  std::array<int32_t, 6> read{};
  file.read(tensor, std::as_writable_bytes(std::span(read)));
  EXPECT_EQ(read, values);
}

TEST(Safetensors, NamesWhatIsWrongWithAFile) {
  const auto entry = [](const char* dtype, const char* shape, const char* offsets) {
    return fmt::format(R"({{"dtype":"{}","shape":{},"data_offsets":{}}})", dtype, shape, offsets);
  };
  const auto one = [](const std::string& tensor) { return file_of(R"({"q":)" + tensor + "}", 8); };
  const std::string good = entry("F32", "[2]", "[0,8]");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "truncated"},
      {one(good).substr(0, 20), "truncated: its header"},
      {one(entry("F32", "[3]", "[0,12]")), "'q' ends 4 bytes past"},
      {"PK\3\4 and so on", "torch.save"},
      {file_of("[1]", 0), "not a JSON object"},
      {file_of(std::string(200'000, '['), 0), "not a JSON object"},
      {one("7"), "no dtype"},
      {one(entry("F31", "[2]", "[0,8]")), "'F31' is not a safetensors dtype"},
      {one(entry("F32", "[-2]", "[0,8]")), "'shape' must be"},
      {one(entry("F32", "[4294967296,4294967296]", "[0,0]")), "too large"},
      {one(entry("F32", "[2]", "[0,4]")), "takes 8 bytes, but its offsets span 4"},
      {one(good + R"(,"k":)" + good), "overlaps"},
  };
  const TempDir folder;
  for (const auto& [bytes, words] : cases) {
    const std::string path = folder.write("bad", bytes);
    EXPECT_THAT([&] { SafetensorsFile{path}; },
                ThrowsMessage<InputError>(testing::AllOf(HasSubstr(path), HasSubstr(words))));
  }
  EXPECT_THAT([&] { SafetensorsFile{folder.path()}; }, ThrowsMessage<InputError>(HasSubstr("not a regular file")));
}

TEST(Safetensors, ADamagedHeaderIsRefusedOrStaysInsideTheFile) {
  const std::string good =
      file_of(R"({"__metadata__":{"a":"b"},"q":{"dtype":"BF16","shape":[2,3],"data_offsets":[0,12]},)"
              R"("k":{"dtype":"U8","shape":[4],"data_offsets":[12,16]}})",
              16);
  const TempDir folder;
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string damaged = good;
    damaged[random.below(std::ssize(good))] = "0159-\"{}[],:e"[random.below(13)];
    try {
      const SafetensorsFile file(folder.write("damaged", damaged));
      for (const TensorInfo& tensor : file.tensors()) ASSERT_LE(tensor.bytes, 16);
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 150);
}

}  // namespace
}  // namespace fmha
