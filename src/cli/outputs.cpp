#include "cli/outputs.hpp"

#include <unistd.h>

#include <algorithm>
#include <exception>
#include <filesystem>
#include <set>

#include "core/console.hpp"
#include "core/file.hpp"
#include "core/text.hpp"
#include "device/compile/compiler.hpp"
#include "report/inspection_view.hpp"
#include "report/terminal.hpp"
#include "results/json.hpp"
#include "results/store.hpp"

namespace fmha {
namespace {

namespace fs = std::filesystem;

bool is_stdout(std::string_view path) { return path == "-" || path == "/dev/stdout"; }

bool is_same_file(const std::string& first, const std::string& second) {
  std::error_code failure;
  if (fs::is_other(first, failure)) return false;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(first, failure), failure);
  return !failure && resolved == fs::weakly_canonical(fs::absolute(second, failure), failure);
}

/// Kernels include and import files that nothing names beforehand, so no output may replace any such file.
bool is_source_file(const std::string& path) {
  static const std::set<std::string> kExtensions{".c",   ".cc",  ".cpp", ".cu",  ".cuh",   ".h",
                                                 ".hpp", ".inc", ".py",  ".ptx", ".cubin", ".so"};
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && kExtensions.contains(fs::canonical(path, ignored).extension());
}

/// Whether the file is a report of an unfinished run, all of whose cases `report` has too.
bool is_earlier_stage(const std::string& path, const Report& report) {
  try {
    const Report earlier = read_report(path);
    std::set<std::string> ids;
    for (const Result& result : report.results) ids.insert(result.id);
    return !earlier.is_complete() &&
           std::ranges::all_of(earlier.results, [&](const Result& result) { return ids.contains(result.id); });
  } catch (const InputError&) {
    return false;
  }
}

/// From a built-in kernel, or from a user's source file.
std::string source_line(const Method& method, const std::string& name, int line) {
  std::string text;
  std::error_code ignored;
  const std::string edited = method.contains("kernel-dir") ? fs::path(method.at("kernel-dir")) / name : "";
  const std::string file = fs::exists(edited, ignored) ? edited : name;
  const std::string extension = fs::path(file).extension();
  const bool is_source =
      extension.starts_with(".c") || extension.starts_with(".h") || extension == ".ptx" || extension == ".py";
  if (const auto embedded = embedded_sources().find(file); embedded != embedded_sources().end())
    text = embedded->second;
  else if (is_source && fs::is_regular_file(file, ignored) && access(file.c_str(), R_OK) == 0)
    text = read_file(file);
  const std::vector<std::string> lines = split(text, '\n');
  return line >= 1 && line <= std::ssize(lines) ? lines[line - 1] : "";
}

}  // namespace

void require_output_path(const Setting& path, const std::vector<std::string>& inputs) {
  const std::string& name = path.only();
  if (name == "-") path.fail("needs a file's name, not standard output");
  for (const std::string& input : inputs)
    if (!input.empty() && is_same_file(name, input))
      path.fail(fmt::format("this command also uses {}, and would overwrite it: choose another name", name));
  if (is_source_file(name))
    path.fail(fmt::format("this would overwrite the source file {}: choose another name", name));
  try {
    require_writable(name);
  } catch (const InputError& error) {
    path.fail(error.what());
  }
}

Flags Destinations::flags() {
  Flags all;
  for (const Format& format : formats())
    all.push_back({std::string(format.name), "FILE", std::string(format.summary), "Output ('-' is standard output)"});
  return all;
}

Destinations::Destinations(const Arguments& arguments, const std::vector<std::string>& inputs) {
  std::vector<std::string> taken = inputs;
  for (const Format& format : formats()) {
    const Setting* path = arguments.find(format.name);
    if (path == nullptr) continue;
    if (!is_stdout(path->only()))
      require_output_path(*path, taken);
    else if (takes_stdout())
      path->fail("only one format can go to standard output");
    destinations_.push_back({&format, path->only()});
    taken.push_back(path->only());
    if (format.name == "json") taken.push_back(Journal::path_for(path->only()));
  }
}

std::string Destinations::report_file() const {
  std::error_code ignored;
  for (const auto& [format, path] : destinations_)
    if (format->name == "json" && !is_stdout(path) && !fs::is_other(path, ignored)) return path;
  return "";
}

void Destinations::publish(const Report& report, const std::optional<Gate>& gate) const {
  std::FILE* const stream = table_stream();
  const TerminalStyle style{wants_colour(stream), std::bind_front(source_line, report.method)};
  // The table first, and never at the files' expense: either may be all that survives a full disk.
  std::fputs((render(report, style) + (gate ? '\n' + render(*gate, style) : "")).c_str(), stream);
  std::fflush(stream);
  if (is_piped()) print(report_to_json(report, gate));
  write(report, gate);
}

Exit Destinations::publish_interrupted(const Report& report) const {
  Destinations harmless = *this;
  if (report_file().empty() || !is_earlier_stage(report_file(), report))
    for (Destination& destination : harmless.destinations_) {
      if (std::error_code ignored; is_stdout(destination.path) || !fs::is_regular_file(destination.path, ignored) ||
                                   fs::is_empty(destination.path, ignored))
        continue;
      note(fmt::format("{} is left as it was, since this run did not finish", destination.path));
      destination.path = "/dev/null";
    }
  harmless.publish(report);
  return Exit::kInterrupted;
}

void Destinations::publish_comparison(const Report& report, const Gate& gate) const {
  write(report, gate);
  std::FILE* const stream = takes_stdout() ? stderr : stdout;
  print(render(gate, {.colour = wants_colour(stream)}), stream);
}

std::FILE* Destinations::table_stream() const { return is_piped() || takes_stdout() ? stderr : stdout; }

bool Destinations::is_piped() const { return destinations_.empty() && !is_terminal(stdout); }

bool Destinations::takes_stdout() const { return std::ranges::any_of(destinations_, is_stdout, &Destination::path); }

void Destinations::write(const Report& report, const std::optional<Gate>& gate) const {
  std::exception_ptr first_failure;
  for (const auto& [format, path] : destinations_) {
    try {
      const std::string text = format->write(report, gate);
      is_stdout(path) ? print(text) : write_file_atomically(path, text);
    } catch (const Error&) {
      if (!first_failure) first_failure = std::current_exception();  // the other files may be on other disks
    }
  }
  if (first_failure) std::rethrow_exception(first_failure);
}

Exit exit_for(const Report& report, const std::optional<Gate>& gate) {
  const Summary summary = summarize(report.results);
  if (summary.failures() > 0 || (gate && gate->count(Change::kMissing) > 0)) return Exit::kFailed;
  if (summary.count(Status::kPass) + summary.count(Status::kUnchecked) == 0 && report.coverage.shards == 1)
    return Exit::kUnavailable;
  if (gate && gate->count(Change::kSlower) > 0) return Exit::kSlower;
  if (gate && gate->strict && gate->count(Change::kNoisy) > 0) return Exit::kTooNoisy;
  const std::vector<const Result*> inspected = inspected_results(report.results);
  return inspected.empty() || inspected.front()->inspection->is_recorded() ? Exit::kPassed : Exit::kBadInput;
}

}  // namespace fmha
