#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "problem/axes.hpp"

namespace fmha {

/// A set of the feature words that the axes define: what a problem needs, or what a kernel takes.
class Features {
 public:
  Features() = default;
  /// Throws std::logic_error for a word that no axis has.
  Features(std::initializer_list<std::string_view> words);

  static Features all();
  /// Throws std::logic_error for a value that the table has no word for, which every kernel would seem to take.
  static Features of(const Problem& problem);

  void add(std::string_view word);
  bool contains(std::string_view word) const { return words_.contains(word); }
  bool empty() const { return words_.empty(); }

  /// Both are in the order of the axes.
  std::vector<std::string> words() const;
  std::vector<std::string> phrases() const;

  friend Features operator+(Features first, const Features& second);
  friend Features operator-(Features first, const Features& second);
  bool operator==(const Features&) const = default;

 private:
  std::vector<std::string> texts(std::string_view FeatureWord::* text) const;

  std::set<std::string_view> words_;  ///< these point into the table of axes
};

/// 16-bit attention under any causal mask, with any ratio of heads and of head dims.
Features basic_features();

/// Every packed cache, and a second one.
Features packed_features();

/// All that a backward problem can have.
Features backward_features();

}  // namespace fmha
