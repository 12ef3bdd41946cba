#include "core/process.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

namespace fmha {
namespace {

TEST(Process, GetsItsWordsAndVariablesAsTheyAre) {
  EXPECT_EQ(output_of({"echo", "a  b", "$HOME"}), "a  b $HOME\n");
  const Invocation invocation{.words = {"sh", "-c", "exit $HOME"}, .environment = {{"HOME", "7"}}};
  EXPECT_EQ(Process::spawn(invocation).wait().exit_code, 7);
}

TEST(Process, SaysWhyAProgramDoesNotStart) {
  EXPECT_THAT([] { output_of({"/no/such/program"}); },
              testing::ThrowsMessage<SpawnError>(testing::HasSubstr("No such file")));
}

TEST(Process, IsKilledOnlyAfterItsGrace) {
  EXPECT_EQ(Process::fork([] { _exit(3); }).stop(std::chrono::seconds(60)).exit_code, 3);
  EXPECT_EQ(Process::fork([] { pause(); }).stop(std::chrono::milliseconds(5)).signal, SIGKILL);
}

}  // namespace
}  // namespace fmha
