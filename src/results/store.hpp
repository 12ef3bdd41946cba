#pragma once

#include <string>

#include "core/file.hpp"
#include "results/report.hpp"

namespace fmha {

inline constexpr int64_t kMaxReportBytes = int64_t{1} << 30;

/// Reads a report, or the journal of a run that never finished. Throws InputError.
Report read_report(const std::string& path);

/// The runs of a baseline. A copy of a run is left out, since it would make that run seem to repeat exactly.
std::vector<Report> read_distinct_reports(const std::vector<std::string>& paths);

/// Keeps results on disk as they finish, one a line, so that no way of ending the run loses one.
class Journal {
 public:
  /// Where the journal of this report lies.
  static std::string path_for(const std::string& report_path);

  /// Starts with all that `report` holds so far.
  Journal(std::string path, const Report& report);

  /// Throws EnvironmentError if the disk is full.
  void append(const Result& result);

 private:
  std::string path_;
  FileDescriptor file_;
};

}  // namespace fmha
