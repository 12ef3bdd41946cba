#include "results/store.hpp"

#include <fcntl.h>

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "results/json.hpp"

namespace fmha {
namespace {

/// A journal is this line, a report on one line, then one result a line.
constexpr std::string_view kJournalMark = "{\"journal\":1}\n";

Report parse_journal(std::string_view text, const std::string& path) {
  std::vector<std::string> lines = split(text.substr(kJournalMark.size()), '\n');
  if (lines.size() > 1) lines.pop_back();  // empty, or cut short by the end of the run
  Report report = report_from_json(lines.front(), path);

  std::map<std::string, size_t> places;
  for (size_t i = 0; i < report.results.size(); ++i) places[report.results[i].id] = i;
  for (size_t i = 1; i < lines.size(); ++i) {
    try {
      Result result = result_from_json(lines[i]);
      const auto [place, is_new] = places.emplace(result.id, report.results.size());
      (is_new ? report.results.emplace_back() : report.results[place->second]) = std::move(result);
    } catch (const InputError& error) {
      throw InputError("{}: line {}: {}", path, i + 2, error.what());
    }
  }
  std::ranges::stable_sort(report.results, {}, [](const Result& result) { return result.request.position; });
  return report;
}

}  // namespace

Report read_report(const std::string& path) {
  const std::string text = read_file(path, kMaxReportBytes);
  return text.starts_with(kJournalMark) ? parse_journal(text, path) : report_from_json(text, path);
}

std::vector<Report> read_distinct_reports(const std::vector<std::string>& paths) {
  std::vector<Report> reports;
  for (const std::string& path : paths)
    if (Report report = read_report(path); std::ranges::count(reports, report.results, &Report::results) == 0)
      reports.push_back(std::move(report));
  return reports;
}

std::string Journal::path_for(const std::string& report_path) { return report_path + ".partial"; }

Journal::Journal(std::string path, const Report& report) : path_(std::move(path)) {
  write_file_atomically(path_, fmt::format("{}{}\n", kJournalMark, to_json_line(report)));
  file_ = FileDescriptor(open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file_) throw EnvironmentError("cannot write {}: {}", path_, last_system_error());
}

void Journal::append(const Result& result) {
  if (!file_.write_all(to_json_line(result) + '\n'))
    throw EnvironmentError("cannot write {}: {}. The results before this one are in it: make room, then add --resume",
                           path_, last_system_error());
}

}  // namespace fmha
