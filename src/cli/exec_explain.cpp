#include "cli/exec_explain.hpp"

#include <algorithm>

#include "core/console.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace fmha {

Flags explain_flags() {
  const std::string group = "Explaining an attention kernel";
  return {{"explain", "", "Find the first stage of each attention kernel that is wrong, and its line", group},
          {"tensors", "q=NAME,k=NAME,v=NAME,o=NAME", "The script's variables [recognised by their values]", group},
          {"scale", "X", "The softmax scale [the one that P shows]", group},
          {"softcap", "X", "The cap of the logits [off]", group},
          {"mask", "none|causal|causal-top-left", "The mask [the one that P shows]", group},
          {"window", "N", "Under a causal mask, the keys that a query sees", group}};
}

std::optional<explaining::ScriptFacts> script_facts(const Arguments& arguments) {
  if (!arguments.is_on("explain")) {
    for (const Flag& flag : explain_flags())
      if (const Setting* setting = arguments.find(flag.name); setting != nullptr && flag.name != "explain")
        setting->fail("this describes a kernel to --explain: add that");
    return std::nullopt;
  }
  constexpr double kMaxFactor = 1e6;
  explaining::ScriptFacts facts;
  if (const Setting* scale = arguments.find("scale")) facts.scale = scale->number(-kMaxFactor, kMaxFactor);
  if (const Setting* cap = arguments.find("softcap")) facts.softcap = cap->number(1 / kMaxFactor, kMaxFactor);
  if (const Setting* mask = arguments.find("mask")) facts.mask = mask->parse_enum<Mask>(mask->only());
  if (const Setting* window = arguments.find("window")) {
    if (facts.mask == Mask::kNone) window->fail("a window needs a causal mask");
    facts.window = window->integer(1);
  }
  if (const Setting* tensors = arguments.find("tensors")) {
    try {
      facts.tensors = explaining::parse_tensor_names(join(tensors->texts, ","));
    } catch (const InputError& error) {
      tensors->fail(error.what());
    }
  }
  return facts;
}

void remark_on_explanations(const std::vector<Result>& results, const std::optional<explaining::ScriptFacts>& facts) {
  if (!facts) {
    const auto has_mmas = [](const Result& result) {
      return result.counters.contains("mma_flops") && result.counters.at("mma_flops") > 0;
    };
    if (results.back().status == Status::kFail && std::ranges::any_of(results, has_mmas))
      note("if an attention kernel gave a wrong result, add --explain to find the first stage that is wrong");
    return;
  }
  if (std::ranges::none_of(results, [](const Result& result) { return result.explanation.has_value(); }))
    return note("--explain had nothing to follow: no launch executed an MMA");
  const auto has_tensors = [&](const Result& result) {
    if (!result.explanation || result.explanation->inputs.empty()) return false;
    return !facts->tensors.contains("o") || result.explanation->inputs.ends_with(",o=" + facts->tensors.at("o"));
  };
  if (!facts->tensors.empty() && std::ranges::none_of(results, has_tensors))
    throw InputError("--tensors: no launch had {} as its tensors", printable(explaining::text_of(facts->tensors)));
}

}  // namespace fmha
