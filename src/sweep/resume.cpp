#include "sweep/resume.hpp"

#include <filesystem>

#include "config/kernel_file.hpp"
#include "core/console.hpp"
#include "results/merge.hpp"
#include "results/store.hpp"
#include "sweep/selection.hpp"

namespace fmha {
namespace {

bool exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

std::string set_aside(const std::string& path) {
  std::string aside = path + ".old";
  for (int number = 2; exists(aside); ++number) aside = fmt::format("{}.old.{}", path, number);
  std::filesystem::rename(path, aside);
  return aside;
}

bool ran_nothing(const Report& report) {
  return std::ranges::count(report.results, Status::kUnsupported, &Result::status) == std::ssize(report.results);
}

std::vector<Result> read_finished(const std::string& report_file, const Report& report) {
  const std::string journal = Journal::path_for(report_file);
  const std::string path = exists(journal) ? journal : report_file;
  if (!exists(path)) return {};
  NamedReport earlier{path, read_report(path)};
  require_same_conditions(earlier, {"this run", report});
  return std::move(earlier.report.results);
}

}  // namespace

void resume(std::vector<CaseGroup>& groups, Report& report, const std::string& report_file) {
  if (report_file.empty()) throw InputError("--resume needs --json FILE, the report to go on with");
  const std::vector<Result> finished = read_finished(report_file, report);
  if (const Result* stranger = first_stranger(finished, groups))
    throw InputError(
        "--resume: {} holds {}{}, which is not part of this sweep and would be lost: choose another --json file",
        report_file, stranger->id,
        KernelFile::parse(stranger->request.kernel) ? " of " + stranger->request.kernel : "");
  report.results = take_finished(groups, finished);
  note(fmt::format("resuming with {} of {} results", report.results.size(), report.coverage.planned));
}

void set_journal_aside(const std::string& report_file) {
  const std::string journal = Journal::path_for(report_file);
  if (report_file.empty() || !exists(journal)) return;
  const std::string aside = set_aside(journal);
  note(fmt::format("an unfinished run's results are now in {}; to go on with them, rename it {} and add --resume",
                   aside, journal));
}

void keep_fuller_report(const std::string& report_file, const Report& report) {
  if (!ran_nothing(report) || !exists(report_file)) return;
  try {
    if (ran_nothing(read_report(report_file))) return;
  } catch (const InputError&) {
    return;  // it is no report
  }
  note(fmt::format("nothing ran, so the earlier report is kept as {}", set_aside(report_file)));
}

void discard_journal(const std::string& report_file) {
  std::error_code ignored;
  if (!report_file.empty()) std::filesystem::remove(Journal::path_for(report_file), ignored);
}

}  // namespace fmha
