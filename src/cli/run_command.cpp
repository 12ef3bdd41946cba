#include <algorithm>
#include <exception>
#include <filesystem>
#include <set>

#include "check/tensor_file.hpp"
#include "cli/command.hpp"
#include "cli/console.hpp"
#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "cli/shrinking.hpp"
#include "cli/sweep.hpp"
#include "cli/table_choice.hpp"
#include "config/config_file.hpp"
#include "config/expand.hpp"
#include "config/kernel_file.hpp"
#include "core/file.hpp"
#include "core/text.hpp"
#include "device/compile/compiler.hpp"
#include "plugins/naming.hpp"
#include "report/terminal.hpp"
#include "results/store.hpp"
#include "run/lineup.hpp"
#include "run/selection.hpp"

namespace fmha {
namespace {

constexpr std::string_view kExamples =
    R"(  fmha-bench --hd 128 --sk 512                  one query on 512 keys
  fmha-bench --hd 64,128 --seqlen 1k:16k:x2 --heads 16 --causal --kernel auto,cudnn
  fmha-bench --hd 128 --seqlen 4k --heads 16 --tile-n 64,128 --stages 2,3
  fmha-bench smoke --device sim:sm90 --schedules 4
  fmha-bench sweep.json --json new.json --baseline old.json)";

/// The command line and the config, read and checked. Nothing here needs a device.
struct SweepRequest {
  std::vector<Product> products;
  RunOptions run;
  SessionOptions session;
  SourceFiles sources;
  Plugins plugins;
  std::vector<TuningTable> tables;
  std::vector<std::string> filters;
  int64_t shard = 1;
  int64_t shards = 1;
  std::optional<Report> baseline;
  GateOptions gate;
};

void read_shard(const Setting& shard, SweepRequest& request) {
  const std::vector<std::string> parts = split(shard.only(), '/');
  if (parts.size() != 2 || trim(parts[0]) == "0") shard.fail("expected I/N with I from 1 to N, such as 1/4");
  request.shards = shard.parse_integer(parts[1], 1, kMaxShards);
  request.shard = shard.parse_integer(parts[0], 1, request.shards);
}

/// Only a sweep with tunings loads them this early.
void note_unloaded_plugins(const SweepRequest& request) {
  std::set<std::string> tuned;
  for (const Product& product : request.products)
    if (!std::ranges::all_of(product.tunings, &Tuning::empty))
      for (const std::string& kernel : product.kernels.words()) tuned.insert(kernel);
  for (const auto& [name, plugin] : request.plugins)
    if (const std::string why = tuned.contains(name) ? plugin->tuning_axes().why_not_loaded : ""; !why.empty())
      note(fmt::format("{} could not be loaded to learn its tuning axes: {}", name, why));
}

/// Also finds out whether the peer is wanted, and whether there can be several dumps.
void check_candidates(const std::vector<Settings>& sources, SweepRequest& request) {
  for (const Settings& settings : sources)
    for (const auto& [name, setting] : settings.tuning())
      require_tuning_axis(name, setting, request.products, request.plugins);
  size_t results = 0;
  for (const Product& product : request.products) {
    const std::vector<std::string> kernels = kernels_named(product.kernels, request.plugins);
    request.session.wants_peer |= std::ranges::find(kernels, kPeerKernel) != kernels.end();
    results += product.problems.size() * kernels.size() * product.tunings.size();
  }
  request.run.dump_per_result = results > 1;
  for (const auto& [name, plugin] : request.plugins) request.session.starts_slowly |= plugin->starts_slowly();
}

SweepRequest read_request(const Arguments& arguments) {
  const Config config = config_of(arguments);
  const Settings flags = settings_of(arguments);
  const Settings shared = config.shared.overridden_by(flags);
  SweepRequest request{.run = run_options(shared, arguments),
                       .session = session_options(shared, arguments),
                       .gate = gate_options(arguments)};

  std::vector<Settings> sources = config.products(flags);
  std::optional<Problem> loaded;
  if (!request.run.load_path.empty()) {
    if (arguments.is_on("shrink")) throw InputError("--shrink changes the shapes, which --load fixes: keep one");
    const SafetensorsFile file(request.run.load_path);
    loaded = problem_in(file);
    const Settings recorded = settings_in(file);
    for (Settings& settings : sources) settings = recorded.overridden_by(settings);
  }
  request.products = expand(sources, loaded);
  request.plugins = take_plugins(request.products, request.session.timeout_s.value_or(kSlowStartTimeoutSeconds));
  note_unloaded_plugins(request);
  // A built-in suite is for any kernel: one that lacks a case's tuning axis runs the case without it.
  check_candidates(config.is_builtin ? std::vector{flags} : sources, request);

  request.sources = kernel_sources(arguments);
  request.tables = read_tables(arguments.text("tuning-table"));
  if (const Setting* filters = arguments.find("filter")) request.filters = filters->words();
  if (const Setting* shard = arguments.find("shard")) read_shard(*shard, request);
  if (const Setting* baseline = arguments.find("baseline")) request.baseline = read_report(baseline->only());
  for (const Flag& flag : gate_flags())
    if (const Setting* setting = arguments.find(flag.name); setting != nullptr && !request.baseline)
      setting->fail("needs --baseline FILE");
  if (request.baseline && request.shards > 1)
    throw InputError("--baseline would find the other shards' cases missing: merge them with 'report', then 'compare'");
  return request;
}

/// A peer that was named is never quietly left out on a GPU. "all" and globs take what there is.
void require_peer(const SweepRequest& request, const Session& session) {
  if (session.device().simulated || session.why_no_peer().empty()) return;
  for (const Product& product : request.products)
    for (const std::string& word : product.kernels.words())
      if (to_lower(word) == kPeerKernel)
        throw EnvironmentError("{} cannot run: {}", kPeerKernel, session.why_no_peer());
}

std::vector<Batch> select_batches(const SweepRequest& request, const Session& session, Report& report) {
  std::vector<Batch> batches =
      line_up(request.products, session.device(), session.why_no_peer(), request.plugins, request.tables);
  const std::string example = batches.front().front().id;
  filter(batches, request.filters);
  if (batches.empty()) throw InputError("--filter matches no id; ids look like {}", example);
  report.coverage = take_shard(batches, request.shard, request.shards);
  for (Batch& batch : batches)
    for (Result& blank : batch) blank.repro = repro_command(blank, report.method);
  require_memory(batches, request.run, session.device(), host_memory_bytes());
  return batches;
}

void print_plan(const std::vector<Batch>& batches, const Report& report) {
  Grid grid{.columns = {{"id"}, {"tuning"}}};
  for (const Batch& batch : batches) {
    for (const Result& blank : batch) {
      grid.columns[0].cells.push_back(blank.id);
      grid.columns[1].cells.push_back(blank.status == Status::kUnsupported ? "unsupported: " + blank.reason
                                                                           : describe(blank.tuning));
    }
  }
  print(render(grid));
  note(fmt::format("{} results planned on {}; nothing was run", report.coverage.planned, report.device_name()));
}

void resume(std::vector<Batch>& batches, Report& report, const std::string& report_file) {
  if (report_file.empty()) throw InputError("--resume needs --json FILE, the report to go on with");
  const std::vector<Result> finished = read_finished(report_file, report);
  if (const Result* stranger = first_stranger(finished, batches))
    throw InputError(
        "--resume: {} holds {}{}, which is not part of this sweep and would be lost: choose another --json file",
        report_file, stranger->id,
        KernelFile::parse(stranger->request.kernel) ? " of " + stranger->request.kernel : "");
  report.results = take_finished(batches, finished);
  note(fmt::format("resuming with {} of {} results", report.results.size(), report.coverage.planned));
}

Exit conclude(const Report& report, const SweepRequest& request, const Destinations& destinations) {
  std::optional<Gate> gate;
  std::exception_ptr refusal;
  try {
    if (request.baseline) gate = compare(*request.baseline, report, request.gate);
  } catch (const InputError&) {
    refusal = std::current_exception();  // the run itself is still worth keeping
  }
  destinations.publish(report, gate);
  discard_journal(destinations.report_file());
  if (refusal) std::rethrow_exception(refusal);
  return exit_for(report, gate);
}

Exit run(const Arguments& arguments) {
  const SweepRequest request = read_request(arguments);
  std::vector<std::string> other_files = arguments.operands;
  other_files.insert(other_files.end(),
                     {request.run.load_path, request.run.dump_path, request.session.simulator.trace_path,
                      arguments.text("baseline"), arguments.text("tuning-table")});
  for (const auto& [name, plugin] : request.plugins)
    if (const std::optional<KernelFile> file = KernelFile::parse(plugin->request())) other_files.push_back(file->path);
  const Destinations destinations(arguments, other_files);

  Session session(request.session, [&](std::shared_ptr<Device> device) {
    return attention_runner(std::move(device), request.run, request.sources, request.plugins);
  });
  announce(session, request.session);
  require_peer(request, session);
  Report report{.environment = session.environment(), .method = method_of(request.run, session.device().simulated)};
  if (const Setting* folder = arguments.find("kernel-dir"))
    report.method["kernel-dir"] = std::filesystem::absolute(folder->only());
  record_table(arguments.text("tuning-table"), request.tables, report);
  if (session.device().simulated) add_simulator_flags(arguments, report.method);
  if (request.baseline) require_comparable(*request.baseline, report, request.gate);

  std::vector<Batch> batches = select_batches(request, session, report);
  note_unused_entries(arguments.text("tuning-table"), request.tables, batches, session.device());
  if (arguments.is_on("resume")) resume(batches, report, destinations.report_file());
  if (arguments.is_on("dry-run")) {
    print_plan(batches, report);
    return Exit::kPassed;
  }
  std::ranges::move(take_unsupported(batches), std::back_inserter(report.results));
  const std::vector<KernelSource> sources = sources_of(batches, session.device(), request.plugins);
  if (!sources.empty()) report.environment.nvrtc_version = nvrtc_version();
  precompile(sources, session.device().arch, request.sources);

  if (!arguments.is_on("resume")) set_journal_aside(destinations.report_file());
  if (run_sweep(session, std::move(batches), request.run, report, destinations.report_file())) {
    if (arguments.is_on("shrink"))
      shrink_failures(report, request.run, request.session, request.sources, request.plugins);
    return conclude(report, request, destinations);
  }
  destinations.publish(report);
  note(destinations.report_file().empty() ? "interrupted" : "interrupted: add --resume to go on");
  return Exit::kInterrupted;
}

}  // namespace

Command run_command() {
  const std::string group = "Execution";
  const Flags own{
      {"kernel-dir", "DIR", "Compile the built-in kernels from an edited copy of kernels/", "Kernels"},
      {"tuning-table", "FILE|none", "A table from 'tune' to use before the built-in ones, or no table at all",
       "Kernels"},
      {"dump", "FILE", "Write the inputs and outputs as safetensors", "Check"},
      {"shrink", "", "Reduce a failure to the smallest case that still fails, and print its command", "Check"},
      {"profile", "", "Launch once, inside the NVTX range 'fmha-bench', for Nsight", group},
      {"dry-run", "", "List what would run", group},
      {"filter", "LIST", "Run only the ids that hold one of these texts or globs", group},
      {"shard", "I/N", "Run the I-th of N parts, counting from 1; 'report' merges them", group},
      {"resume", "", "Keep what an earlier run with this --json file finished", group},
      {"baseline", "FILE", "Compare with this report afterwards", "Regression gate"},
  };
  return {.summary = "Run, check and time fused attention kernels, on a GPU or on the simulator.",
          .operands = "[CONFIG]",
          .most_operands = 1,
          .flags = key_flags() + own + session_flags() + gate_flags() + Destinations::flags(),
          .examples = std::string(kExamples),
          .run = run};
}

}  // namespace fmha
