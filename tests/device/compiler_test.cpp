#include "device/compile/compiler.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/text.hpp"
#include "device/compile/ptxas_report.hpp"
#include "support/temp_dir.hpp"

namespace fmha {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Compiler : public testing::Test {
 protected:
  void SetUp() override { setenv("XDG_CACHE_HOME", folder.path().c_str(), 1); }

  std::vector<fs::path> entries() const {
    return {fs::directory_iterator(folder / "fmha-bench"), fs::directory_iterator()};
  }

  TempDir folder;
  KernelSource source{.path = "store.cu", .entry = "store", .defines = {{"OFFSET", "1000"}}};
  SourceFiles files{
      {"store.cu", "#include \"a/value.cuh\"\nextern \"C\" __global__ void store(int* x) { *x = kValue + OFFSET; }\n"},
      {"a/value.cuh", "constexpr int kValue = 234;\n"},
      {"unrelated.cuh", ""}};
};

TEST_F(Compiler, GivesPtxCubinAndResources) {
  const CompiledKernel kernel = compile(source, 90, files);
  EXPECT_THAT(kernel.ptx, testing::AllOf(HasSubstr(".target sm_90a"), HasSubstr("1234"), HasSubstr(".loc")));
  EXPECT_THAT(kernel.cubin, testing::StartsWith("\177ELF"));
  EXPECT_GT(kernel.counters.at("registers"), 0);
  EXPECT_EQ(kernel.counters.at("spill_bytes"), 0);
}

TEST_F(Compiler, RecompilesOnlyWhenSomethingThatItReadsChanges) {
  compile(source, 90, files);
  files["unrelated.cuh"] = "// edited";
  compile(source, 90, files);
  EXPECT_EQ(entries().size(), 1);

  files["a/value.cuh"] = "constexpr int kValue = 567;\n";
  EXPECT_THAT(compile(source, 90, files).ptx, HasSubstr("1567"));
  source.defines["OFFSET"] = "2000";
  EXPECT_THAT(compile(source, 90, files).ptx, HasSubstr("2567"));
  EXPECT_THAT(compile(source, 80, files).ptx, HasSubstr(".target sm_80"));
}

TEST_F(Compiler, RebuildsADamagedEntry) {
  const CompiledKernel first = compile(source, 90, files);
  const fs::path entry = entries().at(0);
  const auto bytes = fs::file_size(entry);

  std::fstream(entry, std::ios::in | std::ios::out).seekp(200) << "damage";
  EXPECT_EQ(compile(source, 90, files).ptx, first.ptx);
  fs::resize_file(entry, bytes / 2);
  EXPECT_EQ(compile(source, 90, files).cubin, first.cubin);
  EXPECT_GT(fs::file_size(entry), bytes / 2);
}

TEST_F(Compiler, CompilesOnceWithAnUnwritableCacheAndSaysSo) {
  setenv("XDG_CACHE_HOME", "/dev/null/cache", 1);
  files["a/value.cuh"] += "\n// used by no other test";
  testing::internal::CaptureStderr();
  EXPECT_THAT(compile(source, 90, files).ptx, HasSubstr("1234"));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("/dev/null/cache/fmha-bench cannot be written"));

  setenv("XDG_CACHE_HOME", folder.path().c_str(), 1);
  EXPECT_THAT(compile(source, 90, files).ptx, HasSubstr("1234"));
  EXPECT_FALSE(fs::exists(folder / "fmha-bench")) << "a second compilation would have been stored";
}

constexpr const char* kStoresValue = "\nextern \"C\" __global__ void k(int* x) { *x = value(); }\n";
std::string header_with(int value) { return fmt::format("__device__ int value() {{ return {}; }}\n", value); }

TEST_F(Compiler, SeesAChangedHeaderHoweverItIsIncluded) {
  const KernelSource mine{.path = folder / "mine.cu", .entry = "k"};
  for (const char* line : {"/* x */ #include \"f.cuh\"", "/* #1 */ #include \"f.cuh\"", "#/**/include/**/\"f.cuh\"",
                           "#inc\\\nlude <f.cuh>", "%:include \"f.cuh\"", "#define F \"f.cuh\"\n#include F"})
    for (const int value : {1234, 4321}) {
      std::ofstream(mine.path) << line << kStoresValue;
      std::ofstream(folder / "f.cuh") << header_with(value);
      EXPECT_THAT(compile(mine, 90).ptx, HasSubstr(std::to_string(value))) << line;
    }
  EXPECT_EQ(entries().size(), 8) << "the last two spellings are not cached";
}

TEST_F(Compiler, TakesByteOrderMarksAndQuotesInPaths) {
  for (const auto& [name, mark] : {std::pair("plain", "\xef\xbb\xbf"), std::pair("a\"b", "")}) {
    const fs::path home = folder / name;
    fs::create_directories(home / "inner");
    std::ofstream(home / "mine.cu") << mark << "#include \"inner/a.cuh\"" << kStoresValue;
    std::ofstream(home / "inner/a.cuh") << mark << "#include \"b.cuh\"\n";
    std::ofstream(home / "inner/b.cuh") << mark << header_with(1234);
    const KernelSource mine{.path = home / "mine.cu", .entry = "k"};
    EXPECT_THAT(compile(mine, 90).ptx,
                testing::AllOf(HasSubstr("1234"), HasSubstr('"' + replace_all(mine.path, "\"", "\\042"))));

    std::ofstream(home / "inner/b.cuh") << mark << "\noops;\n";
    EXPECT_THAT([&] { compile(mine, 90); },
                ThrowsMessage<CompileError>(HasSubstr("\n" + (home / "inner/b.cuh(2)").string())));
  }
}

TEST_F(Compiler, WorksFromAFolderWithAQuoteInItsName) {
  const fs::path before = fs::current_path();
  fs::create_directories(folder / "a\"b");
  fs::current_path(folder / "a\"b");
  files["a/value.cuh"] = "\xef\xbb\xbf" + header_with(1234);
  files["store.cu"] = std::string("#include \"a/value.cuh\"") + kStoresValue;
  EXPECT_THAT(compile(source, 90, files).ptx, HasSubstr(" \"store.cu\""));
  fs::current_path(before);
}

TEST_F(Compiler, MessagesCannotDriveATerminalOrACiRunner) {
  files["store.cu"] = "::error::\x1b[2J\n";
  EXPECT_THAT([&] { compile(source, 90, files); }, ThrowsMessage<CompileError>(HasSubstr(": :error::?[2J")));
}

TEST_F(Compiler, NamesTheLineOfAnErrorInAUsersFile) {
  std::ofstream(folder / "mine.cu") << "\n__global__ void mine() { oops; }\n";
  EXPECT_THAT([&] { compile({.path = folder / "mine.cu", .entry = "mine"}, 90); },
              ThrowsMessage<CompileError>(HasSubstr("mine.cu(2)")));
}

TEST(PtxasReport, ReadsTheNamedEntryAndItsWarnings) {
  const std::string_view log =
      "ptxas info    : (C7513) Potential Performance Loss: wgmma.mma_async instructions are serialized\n"
      "ptxas info    : Function properties for first\n"
      "    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n"
      "ptxas info    : Used 12 registers, used 0 barriers\n"
      "ptxas info    : Function properties for second\n"
      "    48 bytes stack frame, 40 bytes spill stores, 44 bytes spill loads\n"
      "ptxas info    : Used 168 registers, used 16 barriers\n";
  EXPECT_EQ(resource_counters(log, "second"), (Counters{{"registers", 168}, {"spill_bytes", 40}, {"stack_bytes", 48}}));
  EXPECT_EQ(resource_counters(log, "first").at("registers"), 12);
  EXPECT_THAT(performance_warnings(log), testing::ElementsAre(HasSubstr("C7513")));
}

}  // namespace
}  // namespace fmha
