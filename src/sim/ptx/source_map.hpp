#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace fmha::sim::ptx {

struct SourceLine {
  std::string file;
  int line = 0;
};

/// What the `.file` and `.loc` directives say: the source line of each instruction, and the calls that inlined it.
class SourceMap {
 public:
  using Id = uint32_t;
  static constexpr Id kNowhere = 0;

  struct Position {
    uint64_t file = 0;
    int line = 0;
    uint64_t column = 0;

    auto operator<=>(const Position&) const = default;
  };

  void name_file(uint64_t index, std::string name) { files_[index] = std::move(name); }
  Id add(const Position& position, const std::optional<Position>& inlined_at);

  /// The instruction's own line, then each call that it was inlined through.
  std::vector<SourceLine> stack(Id id) const;
  /// The line to show a kernel's author: the innermost one that is not in a short wrapper.
  std::optional<SourceLine> kernel_line(Id id) const;

 private:
  struct Location {
    Position position;
    Id caller = kNowhere;
    std::set<int> callee_lines;  ///< of the function inlined here
    std::set<int> callee_calls;  ///< those of its lines that inline a further function
  };

  Id intern(const Position& position, Id caller);
  SourceLine line_of(Id id) const;
  bool is_in_wrapper(Id id, bool is_call, bool in_header) const;

  std::map<uint64_t, std::string> files_;
  std::vector<Location> locations_{1};
  std::map<std::pair<Position, Id>, Id> ids_;
  std::map<Position, Id> latest_;  ///< `inlined_at` names a position, and means its latest `.loc`
};

}  // namespace fmha::sim::ptx
