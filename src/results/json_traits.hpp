#pragma once

#include <concepts>
#include <limits>
#include <ranges>
#include <string>

namespace fmha {

/// JSON has no infinity, and an infinite error ratio must still compare as large.
inline constexpr double kJsonInfinity = std::numeric_limits<double>::max();

template <class T>
concept Optional = requires(T value) { value.has_value(); };

template <class T>
concept Mapping = requires { typename T::mapped_type; };

template <class T>
concept ListLike = std::ranges::range<T> && !Mapping<T> && !std::same_as<T, std::string>;

}  // namespace fmha
