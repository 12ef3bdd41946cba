#include "cli/sweep.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

#include "cli/console.hpp"
#include "cli/options.hpp"
#include "core/parallel.hpp"
#include "results/merge.hpp"
#include "results/store.hpp"
#include "run/estimate.hpp"
#include "run/lineup.hpp"

namespace fmha {
namespace {

/// Each entrant's share of its batch's estimated time, by id.
std::map<std::string, double> seconds_of(const std::vector<Batch>& batches, const RunOptions& options,
                                         const DeviceSpec& device) {
  constexpr double kLeastSeconds = 1e-3;
  std::map<std::string, double> seconds;
  for (const Batch& batch : batches) {
    const double whole = batch.front().problem ? estimate_job(job_of(batch), options, device).seconds : 0;
    for (const Result& blank : batch) seconds[blank.id] = kLeastSeconds + whole / static_cast<double>(batch.size());
  }
  return seconds;
}

bool exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

}  // namespace

SourceFiles kernel_sources(const Arguments& arguments) {
  const Setting* folder = arguments.find("kernel-dir");
  if (folder == nullptr) return embedded_sources();
  SourceFiles sources = sources_from(folder->only());
  for (const auto& [path, text] : embedded_sources())
    if (path.starts_with("abi/") && sources.at(path) != text)
      note(fmt::format(
          "--kernel-dir: {} is not the one that this program was built with, and it plans launches by its own", path));
  return sources;
}

void precompile(const std::vector<KernelSource>& sources, int arch, const SourceFiles& files) {
  Progress progress("compiling", std::ssize(sources), static_cast<double>(sources.size()));
  parallel_for(std::ssize(sources), [&](int64_t i) {
    try {
      compile(sources[i], arch, files);
      progress.advance(1);
    } catch (const CompileError&) {
      progress.advance(1, true);
    }
  });
}

std::vector<Result> read_finished(const std::string& report_file, const Report& report) {
  const std::string journal = Journal::path_for(report_file);
  const std::string path = exists(journal) ? journal : report_file;
  if (!exists(path)) return {};
  NamedReport earlier{path, read_report(path)};
  require_same_conditions(earlier, {"this run", report});
  return std::move(earlier.report.results);
}

bool run_sweep(Session& session, std::vector<Batch> batches, const RunOptions& options, Report& report,
               const std::string& report_file) {
  const std::map<std::string, double> seconds = seconds_of(batches, options, session.device());
  double total_seconds = 0;
  for (const auto& [id, share] : seconds) total_seconds += share;
  std::optional<Journal> journal;
  if (!report_file.empty()) journal.emplace(Journal::path_for(report_file), report);

  Progress progress("running", std::ssize(seconds), total_seconds);
  const InterruptWatch interrupt;
  const auto finished = [&](Result result) {
    if (journal) journal->append(result);
    progress.advance(seconds.at(result.id), is_failure(result.status));
    report.results.push_back(std::move(result));
  };
  const auto tick = [&] {
    progress.refresh();
    return !interrupt.has_fired();
  };
  session.run(std::move(batches), {finished, tick});
  std::ranges::stable_sort(report.results, {}, [](const Result& result) { return result.request.position; });
  return !interrupt.has_fired();
}

std::vector<Batch> named_batches(const std::string& command, const std::vector<std::string>& names,
                                 const std::string& device, const Method& method) {
  std::vector<Batch> batches(names.size());
  for (int64_t i = 0; i < std::ssize(names); ++i)
    batches[i] = {{.id = names[i],
                   .kernel = names[i],
                   .request = {.kernel = names[i], .position = i},
                   .device = device,
                   .repro = command_line({command, names[i], "--device", device}, method)}};
  return batches;
}

void set_journal_aside(const std::string& report_file) {
  const std::string journal = Journal::path_for(report_file);
  if (report_file.empty() || !exists(journal)) return;
  std::filesystem::rename(journal, journal + ".old");
  note(fmt::format("an unfinished run's results are now in {0}.old; to go on with them, rename it {0} and add --resume",
                   journal));
}

void discard_journal(const std::string& report_file) {
  std::error_code ignored;
  if (!report_file.empty()) std::filesystem::remove(Journal::path_for(report_file), ignored);
}

}  // namespace fmha
