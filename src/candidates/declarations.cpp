#include "candidates/declarations.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace fmha {
namespace {

/// A word of --declare, and the declaration that it turns from its default.
struct DeclarationWord {
  const char* word;
  bool Declarations::* field;
};

constexpr std::array kDeclarationWords{DeclarationWord{"prescaled-q", &Declarations::prescales_q},
                                       DeclarationWord{"nondeterministic", &Declarations::deterministic},
                                       DeclarationWord{"reads-unseen-keys", &Declarations::tolerates_unseen_nan},
                                       DeclarationWord{"lse-without-sink", &Declarations::lse_without_sink}};

}  // namespace

Declarations declarations_of(const Setting& list) {
  std::vector<std::string> known(kDeclarationWords.size());
  std::ranges::transform(kDeclarationWords, known.begin(), &DeclarationWord::word);
  Declarations declares;
  for (const std::string& word : list.words()) {
    const auto field = kDeclarationWords.at(list.parse_choice(word, known)).field;
    declares.*field = !(Declarations{}.*field);
  }
  return declares;
}

std::string words_of(const Declarations& declares) {
  std::vector<std::string> words;
  for (const auto& [word, field] : kDeclarationWords)
    if (declares.*field != Declarations{}.*field) words.emplace_back(word);
  return join(words, ",");
}

Declarations combined(const Declarations& one, const Declarations& other) {
  Declarations both = one;
  for (const auto& [word, field] : kDeclarationWords)
    if (other.*field != Declarations{}.*field) both.*field = other.*field;
  return both;
}

}  // namespace fmha
