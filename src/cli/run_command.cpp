#include "check/tensor_file.hpp"
#include "cli/inspect_options.hpp"
#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "config/kernel_file.hpp"
#include "core/console.hpp"
#include "core/text.hpp"
#include "report/terminal.hpp"
#include "results/store.hpp"
#include "sweep/report_lock.hpp"
#include "sweep/resume.hpp"
#include "sweep/sweep.hpp"

namespace fmha {
namespace {

constexpr std::string_view kExamples =
    R"(  fmha-bench --hd 128 --sk 512                  one query on 512 keys
  fmha-bench --hd 64,128 --seqlen 1k:16k:x2 --heads 16 --causal --kernel auto,cudnn
  fmha-bench --hd 128 --seqlen 4k --heads 16 --tile-n 64,128 --stages 2,3
  fmha-bench smoke --device sim:sm90 --schedules 4
  fmha-bench sweep.json --json new.json --baseline old.json)";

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
  for (const auto& [name, candidate] : request.registry.candidates())
    if (const std::string why = tuned.contains(name) ? candidate->tuning_axes().why_not_loaded : ""; !why.empty())
      note(fmt::format("{} could not be loaded to learn its tuning axes: {}", name, why));
}

SweepRequest read_request(const Arguments& arguments, const Config& config) {
  const Settings flags = settings_of(arguments);
  const Settings shared = config.shared.overridden_by(flags);
  SweepRequest request{.registry = Registry(kernel_sources(arguments)),
                       .run = run_options(shared, arguments),
                       .session = session_options(shared, arguments),
                       .kernel_dir = arguments.text("kernel-dir"),
                       .tables = TableChoice(arguments.text("tuning-table"))};

  std::vector<Settings> sources = config.products(flags);
  if (!request.run.load_path.empty()) {
    if (arguments.is_on("shrink")) throw InputError("--shrink changes the shapes, which --load fixes: keep one");
    const AttentionFile file(request.run.load_path, request.run.layout);
    const Problem loaded = problem_in(file);
    const Settings recorded = settings_in(file.stored());
    for (Settings& settings : sources) settings = recorded.overridden_by(settings);
    // Decoding has more heads than queries, but seldom more KV heads than keys.
    const bool is_odd = shared.find("layout") == nullptr && loaded.kv_heads > loaded.sk;
    if (const std::string doubt = is_odd ? layout_doubt(file, loaded) : ""; !doubt.empty()) note(doubt);
    request.products = expand(sources, loaded);
    std::vector<Problem> problems;
    for (const Product& product : request.products)
      problems.insert(problems.end(), product.problems.begin(), product.problems.end());
    if (const std::string remark = note_on_ignored(file, problems); !remark.empty()) note(remark);
  } else if (const Setting* layout = shared.find("layout")) {
    layout->fail("this is the layout of a tensor file: add --load FILE");
  } else {
    request.products = expand(sources, std::nullopt);
  }
  request.registry.add_plugins(request.products, request.session.timeout_s.value_or(kSlowStartTimeoutSeconds));
  note_unloaded_plugins(request);
  // A built-in suite is for any kernel: one that lacks a case's tuning axis runs the case without it.
  request.registry.require_tuning_axes(config.is_builtin ? std::vector{flags} : sources, request.products);

  if (const Setting* filters = arguments.find("filter")) request.filters = filters->words();
  if (const Setting* shard = arguments.find("shard")) read_shard(*shard, request);
  return request;
}

std::vector<std::string> baseline_files(const Arguments& arguments) {
  const Setting* paths = arguments.find("baseline");
  return paths != nullptr ? paths->texts : std::vector<std::string>();
}

std::vector<Report> read_baselines(const Arguments& arguments, const SweepRequest& request) {
  const std::vector<std::string> paths = baseline_files(arguments);
  for (const Flag& flag : gate_flags())
    if (const Setting* setting = arguments.find(flag.name); setting != nullptr && paths.empty())
      setting->fail("needs --baseline FILE");
  if (!paths.empty() && request.shards > 1)
    throw InputError("--baseline would find the other shards' cases missing: merge them with 'report', then 'compare'");
  return read_distinct_reports(paths);
}

/// The files that the run reads, and those that it writes beside its reports. Throws InputError if one is both.
std::vector<std::string> other_files(const Arguments& arguments, const SweepRequest& request,
                                     std::vector<std::string> files) {
  files.insert(files.end(), arguments.operands.begin(), arguments.operands.end());
  std::ranges::copy(baseline_files(arguments), std::back_inserter(files));
  files.insert(files.end(), {request.run.load_path, arguments.text("tuning-table"), arguments.text("calibration")});
  for (const auto& [name, candidate] : request.registry.candidates())
    if (const std::optional<KernelFile> file = KernelFile::parse(candidate->request())) files.push_back(file->path);
  for (const char* flag : {"dump", "trace", "inspect-dump"})
    if (const Setting* output = arguments.find(flag)) {
      require_output_path(*output, files);
      files.push_back(output->only());
    }
  return files;
}

void print_plan(const Sweep& sweep) {
  Grid grid{.columns = {{"id"}, {"tuning"}}};
  for (const CaseGroup& group : sweep.groups())
    for (const Case& one : group)
      grid.add_row({one.id, one.refusal ? "unsupported: " + one.refusal->reason : describe(one.tuning)});
  print(render(grid));
  note(fmt::format("{} results planned on {}; nothing was run", sweep.report().coverage.planned,
                   sweep.report().device_name()));
}

Exit conclude(const Report& report, const std::vector<Report>& baselines, const GateOptions& options,
              const Destinations& destinations) {
  std::optional<Gate> gate;
  std::exception_ptr refusal;
  try {
    if (!baselines.empty()) gate = compare(baselines, report, options);
  } catch (const InputError&) {
    refusal = std::current_exception();  // the run itself is still worth keeping
  }
  keep_fuller_report(destinations.report_file(), report);
  destinations.publish(report, gate);
  discard_journal(destinations.report_file());
  if (refusal) std::rethrow_exception(refusal);
  return exit_for(report, gate);
}

Exit run(const Arguments& arguments) {
  const Config config = config_of(arguments);
  SweepRequest request = read_request(arguments, config);
  const GateOptions gate = gate_options(arguments);
  const std::vector<Report> baselines = read_baselines(arguments, request);
  const Destinations destinations(arguments,
                                  other_files(arguments, request, config.model_files(settings_of(arguments))));
  const ReportLock lock(arguments.is_on("dry-run") ? "" : destinations.report_file());

  Sweep sweep(std::move(request));
  for (const Report& baseline : baselines) require_comparable(baseline, sweep.report(), gate);
  sweep.select();
  if (arguments.is_on("resume")) sweep.resume(destinations.report_file());
  if (arguments.is_on("dry-run")) {
    print_plan(sweep);
    return Exit::kPassed;
  }
  if (sweep.run(destinations.report_file())) {
    if (arguments.is_on("shrink")) sweep.shrink();
    return conclude(sweep.report(), baselines, gate, destinations);
  }
  const Exit exit = destinations.publish_interrupted(sweep.report());
  note(destinations.report_file().empty() ? "interrupted" : "interrupted: add --resume to go on");
  return exit;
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
      {"explain", "", "On a simulator: find the first stage of a kernel that is wrong, and its line", "Check"},
      {"profile", "", "Launch once, inside the NVTX range 'fmha-bench', for Nsight", group},
      {"dry-run", "", "List what would run", group},
      {"filter", "LIST", "Run only the ids that hold one of these texts or globs", group},
      {"shard", "I/N", "Run the I-th of N parts, counting from 1; 'report' merges them", group},
      {"resume", "", "Keep what an earlier run with this --json file finished", group},
      {"baseline", "FILE", "Compare with this report afterwards; repeat it for several runs of the baseline",
       "Regression gate"},
  };
  return {.summary = "Run, check and time fused attention kernels, on a GPU or on the simulator.",
          .operands = "[CONFIG]",
          .max_operands = 1,
          .flags = key_flags() + own + session_flags() + inspect_flags() + gate_flags() + Destinations::flags(),
          .examples = std::string(kExamples),
          .run = run};
}

}  // namespace fmha
