#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "device/compile/compiler.hpp"
#include "results/report.hpp"
#include "run/session.hpp"

namespace fmha {

/// The built-in sources, or those of --kernel-dir over them.
SourceFiles kernel_sources(const Arguments& arguments);

/// Fills the kernel cache on all cores, before any GPU is taken. A source that does not compile is left for its
/// entrants to report.
void precompile(const std::vector<KernelSource>& sources, int arch, const SourceFiles& files);

/// What an earlier run with this report file finished. Throws InputError if it ran under other conditions than
/// `report`.
std::vector<Result> read_finished(const std::string& report_file, const Report& report);

/// Runs the batches with a progress bar, and adds their results to `report` in the sweep's order. With a report file,
/// each result is also in its journal as soon as it is known. False if the user stopped the run.
bool run_sweep(Session& session, std::vector<Batch> batches, const RunOptions& options, Report& report,
               const std::string& report_file);

/// For a command that runs things by name: a batch for each, whose repro is that command with the name.
std::vector<Batch> named_batches(const std::string& command, const std::vector<std::string>& names,
                                 const std::string& device, const Method& method);

/// For a run that starts afresh: an unfinished run's journal is renamed, in case --resume was forgotten.
void set_journal_aside(const std::string& report_file);

/// Once the report file itself is whole.
void discard_journal(const std::string& report_file);

}  // namespace fmha
