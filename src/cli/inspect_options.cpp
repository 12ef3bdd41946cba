#include "cli/inspect_options.hpp"

#include <charconv>
#include <limits>

#include "core/text.hpp"

namespace fmha {
namespace {

std::array<uint32_t, 3> block_of(const Setting& setting) {
  const std::vector<std::string> parts = split(setting.only(), ',');
  std::array<uint32_t, 3> block{};
  if (parts.size() > block.size()) setting.fail("a block is X, X,Y or X,Y,Z");
  for (size_t i = 0; i < parts.size(); ++i)
    block[i] =
        static_cast<uint32_t>(Setting{setting.origin, {parts[i]}}.integer(0, std::numeric_limits<int32_t>::max()));
  return block;
}

}  // namespace

Flags inspect_flags() {
  const std::string group = "Inspection, on the simulator";
  return {{"inspect", "FILE:LINE", "Show what a block holds after this line: its memories, barriers and MMA", group},
          {"inspect-block", "X[,Y[,Z]]", "The block to inspect [the first that gets there]", group},
          {"inspect-warp", "N", "The warp whose visits count [the lowest that gets there]", group},
          {"inspect-visit", "N", "Inspect the N-th time that the warp executes the line [1]", group},
          {"inspect-launch", "N", "Inspect the N-th launch whose kernel has the line [1]", group},
          {"inspect-dump", "FILE", "Write the inspected matrices as safetensors", group}};
}

std::optional<InspectRequest> inspect_request(const Arguments& arguments) {
  constexpr int64_t kLastWarp = 31;
  const Setting* place = arguments.find("inspect");
  if (place == nullptr) {
    for (const Flag& flag : inspect_flags())
      if (const Setting* setting = arguments.find(flag.name)) setting->fail("needs --inspect FILE:LINE");
    return std::nullopt;
  }
  const std::string text = place->only();
  const size_t colon = text.rfind(':');
  InspectRequest request{.file = text.substr(0, colon)};
  const char* end = text.data() + text.size();
  if (colon == std::string::npos || colon == 0 || std::from_chars(&text[colon] + 1, end, request.line).ptr != end ||
      request.line <= 0)
    place->fail("it needs a file and a line, as in kernel.cu:120");
  if (const size_t last = request.file.find_last_not_of("0123456789");
      last != std::string::npos && last + 1 < request.file.size() && request.file[last] == ':')
    place->fail("it takes a file and a line, with no column");
  if (const Setting* block = arguments.find("inspect-block")) request.block = block_of(*block);
  if (const Setting* warp = arguments.find("inspect-warp"))
    request.warp = static_cast<int>(warp->integer(0, kLastWarp));
  if (const Setting* visit = arguments.find("inspect-visit")) request.visit = visit->integer(1);
  if (const Setting* launch = arguments.find("inspect-launch")) request.launch = launch->integer(1);
  return request;
}

}  // namespace fmha
