#include "config/keys.hpp"

#include <algorithm>

#include "config/setting.hpp"

namespace fmha {

const std::vector<Key>& keys() {
  using enum Key::Group;
  // clang-format off
  static const std::vector<Key> kKeys{
      {"model", kProblem, "LIST", "Presets ('list models'), or the path of a Hugging Face config.json"},
      {"tp", kProblem, "LIST", "With --model: one GPU's share of the heads, among so many [1]"},
      {"phase", kProblem, "LIST", "With --model: prefill, decode [both]"},
      {"hd", kProblem, "LIST", "Head dim of Q and K [64]", {"head-dim", "headdim"}},
      {"hdv", kProblem, "LIST", "Head dim of V [hd]", {"head-dim-v", "headdim-v"}},
      {"sk", kProblem, "LIST", "Keys [128,256,384,512]", {"s-k", "seqlen-k"}},
      {"kv-tiles", kProblem, "LIST", "Keys, in tiles of 128"},
      {"sq", kProblem, "LIST", "Queries; 'sk' follows --sk [1]", {"s-q", "seqlen-q"}},
      {"seqlen", kProblem, "LIST", "Queries and keys alike"},
      {"batch", kProblem, "LIST", "Sequences [1]", {"batch-size"}},
      {"heads", kProblem, "LIST", "Query heads [1]", {"nheads", "num-heads"}},
      {"kv-heads", kProblem, "LIST", "Key and value heads [heads]", {"nheads-kv", "num-kv-heads"}},
      {"dtype", kProblem, "LIST", "bf16, fp16, fp8 (e4m3 in, bf16 out) [bf16]"},
      {"kv-dtype", kProblem, "LIST", "fp8 for such a KV cache under 16-bit queries [dtype]", {"kv-cache-dtype"}},
      {"mask", kProblem, "LIST", "none, causal (aligned bottom right), causal-top-left [none]"},
      {"causal", kProblem, "", "The same as --mask causal"},
      {"scale", kProblem, "LIST", "Softmax scale [1/sqrt(hd)]"},
      {"window", kProblem, "LIST", "With a causal mask: the last so many keys, the query's own included [off]"},
      {"softcap", kProblem, "LIST", "Logits become CAP tanh(logit / CAP) [off]"},
      {"sinks", kProblem, "", "One more logit for each head joins the softmax's sum"},
      {"v-layout", kProblem, "LIST", "row, transposed [row]"},
      {"page-size", kProblem, "LIST", "Keys in a page of a paged KV cache [off]"},
      {"shared-kv", kProblem, "", "V is the first hdv columns of K"},
      {"topk", kProblem, "LIST", "Each query sees a list of so many keys, and its window if there is one [off]", {"top-k"}},
      {"q-lens", kProblem, "N,N,...", "One ragged batch: the queries of each sequence [sq each]"},
      {"kv-lens", kProblem, "N,N,...", "And their keys [--q-lens]"},

      {"kernel", kCandidate, "LIST", "Names, globs, auto, all, cudnn, or your own: FILE.json, FILE.so, FILE.py:NAME [auto]", {"kernels"}},
      {"tile-m", kCandidate, "LIST", "Query rows in a tile [tuned]"},
      {"tile-n", kCandidate, "LIST", "Keys in a tile [tuned]"},
      {"stages", kCandidate, "LIST", "Pipeline stages [tuned]"},
      {"splits", kCandidate, "LIST", "Parts that the keys are split into [tuned]"},
      {"tuning", kCandidate, "NAME=LIST", "Any tuning axis that 'list kernels' shows; repeatable"},

      {"inputs", kCheck, "LIST", "Input patterns ('list inputs'), or all [all but classic and flat]"},
      {"seed", kCheck, "N", "Seed of the inputs [1]"},
      {"min-cosine", kCheck, "X", "Least cosine with the reference [0.999]"},
      {"declare", kCheck, "LIST", "What your kernel may do: prescaled-q, nondeterministic, reads-unseen-keys"},
      {"schedules", kCheck, "N", "Orders of execution to try on the simulator [1]"},
      {"schedule-seed", kCheck, "N", "Seed of the first of those [0]"},
      {"load", kCheck, "FILE", "Take the inputs from a safetensors file; 'burst' or 'sustained' sets --duty"},

      {"no-timing", kTiming, "", "Check only"},
      {"cache", kTiming, "MODE", "cold, warm [cold]"},
      {"duty", kTiming, "MODE", "burst (with rests), sustained (at the power limit) [burst]"},
      {"precision", kTiming, "PERCENT", "Stop when the median's 95% interval is this close [0.5]"},
      {"max-time", kTiming, "SECONDS", "Or after this long for each result [1]"},

      {"device", kExecution, "NAME", "auto, cuda[:N], cuda:all, sim:sm80, sim:sm90, sim:sm100 [auto]"},
      {"jobs", kExecution, "N", "Cases to run at once on the simulator [1]"},
      {"timeout", kExecution, "SECONDS", "A launch that takes longer is a hang [GPU 30, with Python 300, simulator 3600]"},
  };
  // clang-format on
  return kKeys;
}

const Key* find_key(std::string_view name) {
  const std::string plain = plain_name(name);
  for (const Key& key : keys())
    if (key.name == plain || std::ranges::find(key.aliases, plain) != key.aliases.end()) return &key;
  return nullptr;
}

bool has_own_flag(std::string_view tuning_name) {
  const Key* key = find_key(tuning_name);
  return key != nullptr && key->group == Key::Group::kCandidate && key->name != "kernel" && key->name != "tuning";
}

}  // namespace fmha
