#include <filesystem>

#include "check/backward/checker.hpp"
#include "check/tensor_file.hpp"
#include "check/trial.hpp"
#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "config/expand.hpp"
#include "core/console.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "problem/axes.hpp"

namespace fmha {
namespace {

/// Many frameworks keep heads before tokens. Such a file may have valid shapes, and show only as a wrong answer.
std::string layout_hint(const AttentionFile& file, const Problem& problem, const Verdict& verdict) {
  constexpr double kUnrelatedCosine = 0.9;
  const std::string doubt = layout_doubt(file, problem);
  return verdict.cosine > kUnrelatedCosine || doubt.empty() ? "" : "\n" + doubt;
}

bool has_gradients(const AttentionFile& file) {
  return std::ranges::any_of(backward_pass().tensors, [&](const TensorKind& tensor) {
    return tensor.role == Role::kOutput && file.find(tensor.name) != nullptr;
  });
}

/// The forward pass if the file has its output, and the backward pass if it has gradients.
std::vector<Problem> passes_in(const AttentionFile& file, Problem problem) {
  std::vector<Problem> passes;
  if (file.find("o") != nullptr || !has_gradients(file)) passes.push_back(problem);
  if (!has_gradients(file)) return passes;
  problem.op = Op::kBackward;
  if (const std::optional<Conflict> conflict = conflict_in(problem)) {
    if (passes.empty()) throw InputError("{}: {}", file.path(), conflict->reason);
    note(fmt::format("the gradients are not checked, as {}", conflict->reason));
  } else {
    passes.push_back(problem);
  }
  return passes;
}

/// What a pass does not cover.
std::vector<std::string> notes_on(const AttentionFile& file, const Problem& problem) {
  std::vector<std::string> notes;
  if (!problem.is_backward() && file.find("lse") == nullptr)
    notes.emplace_back("the file has no 'lse', so only O is checked");
  if (!problem.is_backward() && file.find("do") != nullptr && !has_gradients(file))
    notes.emplace_back("the file has 'do' and no 'dq', 'dk' or 'dv', so no gradient is checked");
  for (const TensorSpec& tensor : tensors_of(problem))
    if (problem.is_backward() && tensor.is_output() && file.find(tensor.name) == nullptr)
      notes.push_back(fmt::format("the file has no '{}', so that is not checked", tensor.name));
  if (const std::string remark = note_on_ignored(file, {&problem, 1}); !remark.empty()) notes.push_back(remark);
  return notes;
}

/// The flags that decide the verdict, as they were given or recorded.
Method method_of_check(const Settings& settings) {
  Method method;
  std::vector<std::string> names = metadata_flags();
  names.insert(names.end(), {"layout", "min-cosine", "seed", "declare"});
  for (const std::string& name : names)
    if (const Setting* setting = settings.find(name)) method[name] = join(setting->words(), ",");
  return method;
}

std::string command_to_check(const std::string& path, const Method& method) {
  std::string command = "fmha-bench check " + shell_quote(path);
  for (const auto& [name, value] : method)
    command += fmt::format(" --{}{}{}", name, find_key(name)->value_name.empty() ? "=" : " ", shell_quote(value));
  return command;
}

/// Every row is compared, however long that takes, unless a sample was asked for.
double budget_for(const Problem& problem, const Arguments& arguments) {
  constexpr double kLongSeconds = 5;
  if (arguments.is_on("sample")) return kPatternBudget;
  const double cost = full_reference_cost(problem);
  if (const double seconds = reference_seconds(cost); seconds > kLongSeconds)
    note(fmt::format("comparing every row takes about {:.0f} s; --sample compares only some", seconds));
  return cost;
}

Verdict judge_file(const AttentionFile& file, const Problem& problem, const Settings& settings,
                   const Arguments& arguments) {
  const RunOptions options = run_options(settings, arguments);
  if (problem.is_backward())
    return judge_gradient_file(
        file, problem, {.prescaled_q = options.declares.prescales_q},
        settings.find("min-cosine") != nullptr ? std::optional(options.min_cosine) : std::nullopt);
  Outputs outputs = read_outputs(file, problem);
  outputs.lse_without_sink = options.declares.lse_without_sink;
  Inputs inputs(problem);
  read_inputs(file, problem, inputs);
  Trial trial = Trial::of_file(problem, {.seed = options.seed}, inputs, budget_for(problem, arguments));
  if (settings.find("min-cosine") != nullptr) trial.require_cosine(options.min_cosine);
  Verdict verdict;
  trial.judge_into(verdict, outputs, options.declares.prescales_q);
  return verdict;
}

Exit check(const Arguments& arguments) {
  const std::string& path = arguments.operands.front();
  AttentionFile file(path, run_options(settings_of(arguments), arguments).layout);
  const Settings settings = settings_in(file.stored()).overridden_by(settings_of(arguments));
  const std::vector<Problem> problems = expand({settings}, problem_in(file)).front().problems;
  if (problems.size() != 1) throw InputError("a file holds one output: give each flag one value");
  file.cut_padding(problems.front());
  const Destinations destinations(arguments, {path});

  const std::vector<Problem> passes = passes_in(file, problems.front());
  const std::string name = std::filesystem::path(path).stem();
  Report report{.environment = host_environment(),
                .method = method_of_check(settings),
                .coverage = {.total = std::ssize(passes), .planned = std::ssize(passes)}};
  for (const Problem& problem : passes) {
    const Verdict verdict = judge_file(file, problem, settings, arguments);
    const Comparison& comparison = verdict.comparisons.front();
    report.results.push_back(
        {.id = result_id(problem, "file", {}),
         .problem = problem,
         .kernel = name,
         .request = {.kernel = name},
         .device = "file",
         .status = comparison.passed ? Status::kPass : Status::kFail,
         .reason = comparison.passed ? "" : comparison.reason + layout_hint(file, problem, verdict),
         .repro = command_to_check(path, report.method) + (arguments.is_on("sample") ? " --sample" : ""),
         .notes = notes_on(file, problem),
         .check = verdict,
         .work = work_of(problem)});
  }
  destinations.publish(report);
  return exit_for(report);
}

}  // namespace

Command check_command() {
  const Flags own{{"min-cosine", "X", "Also require this cosine with the reference [none]", "Check"},
                  {"sample", "", "In a large file, compare some rows and require the rest to be finite", "Check"},
                  {"declare", "LIST", "What the kernel may do: prescaled-q, lse-without-sink", "Check"}};
  return {.name = "check",
          .summary = "Judge and diagnose an output that was computed elsewhere",
          .operands = "FILE.safetensors",
          .min_operands = 1,
          .max_operands = 1,
          .flags = key_flags(metadata_flags()) + key_flags({"causal", "seed", "layout"}) + own + Destinations::flags(),
          .examples =
              "  fmha-bench check out.safetensors --mask causal\n\n"
              "The file holds q [batch, sq, heads, hd], k [batch, sk, kv_heads, hd], v [batch, sk, kv_heads, hdv],\n"
              "o [batch, sq, heads, hdv] and, if there is one, lse [batch, heads, sq] (fp32, natural log).\n"
              "Where it has do and any of dq, dk, dv and dsinks, those gradients are judged too.",
          .run = check};
}

}  // namespace fmha
