#include "sweep/report_lock.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

namespace fmha {

ReportLock::ReportLock(const std::string& report_file) {
  if (report_file.empty()) return;
  std::filesystem::path path = std::filesystem::weakly_canonical(report_file);
  path_ = path.replace_filename("." + path.filename().string() + ".lock");
  struct stat held{}, named{};
  // The last holder unlinks the file, which may fall between this run's open and its lock.
  do {
    file_ = FileDescriptor(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!file_) throw WriteError("cannot write {}: {}", path_, last_system_error());
    // A lock of this kind is not passed on to workers, and ends with the process. A file system may have none.
    if (lockf(file_.get(), F_TLOCK, 0) != 0 && (errno == EAGAIN || errno == EACCES))
      throw InputError("another run is writing {}: wait for it, or choose another --json file", report_file);
    fstat(file_.get(), &held);
  } while (stat(path_.c_str(), &named) != 0 || named.st_ino != held.st_ino);
}

ReportLock::~ReportLock() {
  if (file_) unlink(path_.c_str());
}

}  // namespace fmha
