#pragma once

#include <string>

#include "core/file.hpp"

namespace fmha {

/// While this lives, no other run can take the same report file, and so neither can replace the other's journal.
class ReportLock {
 public:
  /// Throws InputError if another run has the file. An empty name locks nothing.
  explicit ReportLock(const std::string& report_file);
  ReportLock(const ReportLock&) = delete;
  ReportLock& operator=(const ReportLock&) = delete;
  ~ReportLock();

 private:
  std::string path_;
  FileDescriptor file_;
};

}  // namespace fmha
