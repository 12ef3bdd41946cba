#include "core/file.hpp"

#include <gmock/gmock.h>

#include <filesystem>

#include "support/temp_dir.hpp"

namespace fmha {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(AtomicFile, LeavesTheOldFileAndNoDraftUnlessCommitted) {
  const TempDir dir;
  const std::string path = dir.write("report.json", "old");
  AtomicFile(path).write("half of the new");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(dir.path()), {}), 1);
}

TEST(AtomicFile, WritesThroughALink) {
  const TempDir dir;
  std::filesystem::create_symlink(dir.write("target", "old"), dir / "link");
  write_file_atomically(dir / "link", "new");
  EXPECT_EQ(read_file(dir / "target"), "new");
}

TEST(RequireWritable, NamesTheCauseAndCreatesNothing) {
  const TempDir dir;
  EXPECT_THAT([&] { require_writable(dir / "no/file"); }, ThrowsMessage<InputError>(HasSubstr("does not exist")));
  EXPECT_THAT([&] { require_writable(dir.path()); }, ThrowsMessage<InputError>(HasSubstr("is a directory")));
  require_writable(dir / "file");
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

TEST(ReadFile, RefusesPastItsLimit) {
  const TempDir dir;
  EXPECT_EQ(read_file(dir.write("four", "1234"), 4), "1234");
  EXPECT_THAT([&] { read_file(dir / "four", 3); }, ThrowsMessage<InputError>(HasSubstr("limit of 3 B")));
}

}  // namespace
}  // namespace fmha
