#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "report/formats.hpp"

namespace fmha {

/// Where a command's results go: --json, --csv and the rest, and the terminal.
class Destinations {
 public:
  static Flags flags();

  /// Throws InputError for a path that cannot be written, that is named twice, or that is one of `inputs`.
  explicit Destinations(const Arguments& arguments, const std::vector<std::string>& inputs = {});

  /// The regular file that --json names, or "".
  std::string report_file() const;

  /// The files, and the table. With no output flag and standard output redirected, the report goes there.
  void publish(const Report& report, const std::optional<Gate>& gate = std::nullopt) const;
  /// The same for a run that was stopped. It replaces a file only where that loses no result.
  Exit publish_interrupted(const Report& report) const;
  /// The files, and the table of the comparison alone.
  void publish_comparison(const Report& report, const Gate& gate) const;
  /// Where `publish` puts what is meant for people.
  std::FILE* table_stream() const;

 private:
  struct Destination {
    const Format* format;
    std::string path;  ///< "-" for standard output
  };

  bool is_piped() const;
  bool takes_stdout() const;
  void write(const Report& report, const std::optional<Gate>& gate) const;

  std::vector<Destination> destinations_;
};

/// Throws InputError, naming the flag, if its path cannot be written is one of `inputs`, or is a source file.
void require_output_path(const Setting& path, const std::vector<std::string>& inputs);

Exit exit_for(const Report& report, const std::optional<Gate>& gate = std::nullopt);

}  // namespace fmha
