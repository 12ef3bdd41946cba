#include "config/expand.hpp"

#include <algorithm>
#include <functional>

#include "config/ragged_batch.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

/// The values of one axis, each as what it does to a problem or a tuning.
template <class T>
using Axis = std::vector<std::function<void(T&)>>;

/// A size of the problem. Axes apply in this order, so one may follow an earlier one.
struct SizeAxis {
  std::string_view name;
  int64_t Problem::* field;
  std::string_view fallback;
  std::string_view leader_name = {};  ///< the word that makes it follow another size
  int64_t Problem::* leader = nullptr;
};

constexpr std::array<SizeAxis, 7> kSizeAxes{{
    {"hd", &Problem::hd, "64"},
    {"hdv", &Problem::hdv, "hd", "hd", &Problem::hd},
    {"batch", &Problem::batch, "1"},
    {"heads", &Problem::heads, "1"},
    {"kv-heads", &Problem::kv_heads, "heads", "heads", &Problem::heads},
    {"sk", &Problem::sk, "128,256,384,512"},
    {"sq", &Problem::sq, "1", "sk", &Problem::sk},
}};

Setting setting_or(const Settings& settings, std::string_view name, std::string_view fallback) {
  const Setting* given = settings.find(name);
  return given != nullptr ? *given : Setting{fmt::format("--{}", name), {std::string(fallback)}};
}

template <class T>
void require_within_limit(const Axis<T>& axis, const Setting& setting) {
  if (std::ssize(axis) > kMaxResults) setting.fail(fmt::format("has more values than the limit of {}", kMaxResults));
}

Axis<Problem> size_axis(const SizeAxis& size, const Setting& setting) {
  Axis<Problem> axis;
  for (const std::string& word : setting.words()) {
    if (size.leader != nullptr && replace_all(plain_name(word), "-", "") == size.leader_name) {
      axis.emplace_back([&size](Problem& problem) { problem.*size.field = problem.*size.leader; });
      continue;
    }
    for (const int64_t value : setting.parse_range(word, 1))
      axis.emplace_back([&size, value](Problem& problem) { problem.*size.field = value; });
    require_within_limit(axis, setting);
  }
  return axis;
}

template <class Value>
Axis<Problem> word_axis(Value Problem::* field, const Setting& setting,
                        Value (*parse)(const Setting&, std::string_view)) {
  Axis<Problem> axis;
  for (const std::string& word : setting.words())
    axis.emplace_back([field, value = parse(setting, word)](Problem& problem) { problem.*field = value; });
  return axis;
}

template <class Enum>
Enum parse_enum(const Setting& setting, std::string_view word) {
  return setting.parse_enum<Enum>(word);
}

DType parse_dtype(const Setting& setting, std::string_view word) {
  std::vector<std::string> names = enum_names<DType>();
  std::erase(names, name_of(DType::kFp32));  // only the LSE has it
  return *enum_named<DType>(names[setting.parse_choice(word, names)]);
}

std::optional<double> parse_scale(const Setting& setting, std::string_view word) {
  if (to_lower(word) == "auto") return std::nullopt;
  const double scale = setting.parse_number(word);
  if (scale <= 0) setting.fail(fmt::format("must be above 0, not {}", word));
  return scale;
}

bool means_off(std::string_view word) {
  const std::string lower = to_lower(word);
  return lower == "off" || lower == "none" || lower == "auto" || lower == "false";
}

std::optional<double> parse_softcap(const Setting& setting, std::string_view word) {
  constexpr double kLeast = 1e-3, kMost = 1e4;
  if (means_off(word) || setting.parse_number(word) == 0) return std::nullopt;
  return Setting{setting.origin, {std::string(word)}}.number(kLeast, kMost);
}

bool parse_switch(const Setting& setting, std::string_view word) { return setting.parse_switch(word); }

/// Sizes and ranges of them, among which "off" stands for the field's default.
template <class Value>
Axis<Problem> optional_size_axis(Value Problem::* field, const Setting& setting) {
  Axis<Problem> axis;
  for (const std::string& word : setting.words()) {
    if (means_off(word)) {
      axis.emplace_back([field](Problem& problem) { problem.*field = {}; });
      continue;
    }
    for (const int64_t value : setting.parse_range(word, 1))
      axis.emplace_back([field, value](Problem& problem) { problem.*field = value; });
    require_within_limit(axis, setting);
  }
  return axis;
}

/// It comes after the dtype's axis.
Axis<Problem> kv_dtype_axis(const Setting& setting) {
  Axis<Problem> axis;
  for (const std::string& word : setting.words()) {
    const bool follows = means_off(word) || to_lower(word) == "dtype";
    axis.emplace_back(
        [setting, own = follows ? std::nullopt : std::optional(parse_dtype(setting, word))](Problem& problem) {
          problem.fp8_cache = own.value_or(problem.dtype) != problem.dtype;
          if (problem.fp8_cache && own != DType::kFp8)
            setting.fail(fmt::format("K and V under {} queries have that type or fp8: write 'dtype' for the first",
                                     name_of(problem.dtype)));
        });
  }
  return axis;
}

/// A tensor file's value takes the place of the default, and the user may only repeat it.
template <class Value>
void require_as_loaded(const Axis<Problem>& axis, const Setting& setting, const Problem& loaded, Value Problem::* field,
                       std::string_view text) {
  for (const auto& apply : axis) {
    Problem changed = loaded;
    apply(changed);
    if (changed.*field != loaded.*field) setting.fail(fmt::format("the file of --load has {}: leave this out", text));
  }
}

/// The axes that a tensor file decides, apart from the sizes.
std::vector<Axis<Problem>> stored_axes(const Settings& settings, const std::optional<Problem>& loaded) {
  const Problem usual = loaded.value_or(Problem{});
  const Setting dtype = setting_or(settings, "dtype", name_of(usual.dtype));
  const Setting kv_dtype = setting_or(settings, "kv-dtype", usual.fp8_cache ? "fp8" : "dtype");
  const Setting sinks = setting_or(settings, "sinks", usual.sinks ? "true" : "false");
  const Setting topk = setting_or(settings, "topk", usual.has_lists() ? std::to_string(usual.topk) : "off");
  std::vector<Axis<Problem>> axes;
  const auto add = [&](Axis<Problem> axis, const Setting& setting, auto field, const std::string& in_file) {
    if (loaded) require_as_loaded(axis, setting, *loaded, field, in_file);
    axes.push_back(std::move(axis));
  };
  add(word_axis(&Problem::dtype, dtype, parse_dtype), dtype, &Problem::dtype, std::string(name_of(usual.dtype)));
  add(kv_dtype_axis(kv_dtype), kv_dtype, &Problem::fp8_cache, std::string(name_of(usual.kv_dtype())));
  add(word_axis(&Problem::sinks, sinks, parse_switch), sinks, &Problem::sinks, usual.sinks ? "sinks" : "no sinks");
  add(optional_size_axis(&Problem::topk, topk), topk, &Problem::topk,
      usual.has_lists() ? fmt::format("lists of {}", usual.topk) : "no indices");
  return axes;
}

std::vector<Axis<Problem>> problem_axes(const Settings& settings, const std::optional<Problem>& loaded) {
  const std::optional<RaggedBatch> ragged = RaggedBatch::from(settings);
  std::vector<Axis<Problem>> axes = stored_axes(settings, loaded);
  axes.insert(axes.end(),
              {
                  word_axis(&Problem::mask, setting_or(settings, "mask", "none"), parse_enum<Mask>),
                  word_axis(&Problem::v_layout, setting_or(settings, "v-layout", "row"), parse_enum<VLayout>),
                  word_axis(&Problem::scale, setting_or(settings, "scale", "auto"), parse_scale),
                  optional_size_axis(&Problem::window, setting_or(settings, "window", "off")),
                  word_axis(&Problem::softcap, setting_or(settings, "softcap", "off"), parse_softcap),
                  optional_size_axis(&Problem::page_size, setting_or(settings, "page-size", "off")),
                  word_axis(&Problem::shared_kv, setting_or(settings, "shared-kv", "false"), parse_switch),
              });
  for (const SizeAxis& size : kSizeAxes) {
    if (ragged && ragged->decides(size.name)) continue;
    const std::string fallback = loaded ? std::to_string(*loaded.*size.field) : std::string(size.fallback);
    const Setting setting = setting_or(settings, size.name, fallback);
    axes.push_back(size_axis(size, setting));
    if (loaded) require_as_loaded(axes.back(), setting, *loaded, size.field, fallback);
  }
  if (ragged) axes.push_back({[ragged, loaded](Problem& problem) { ragged->apply(problem, loaded); }});
  return axes;
}

std::vector<Axis<Tuning>> tuning_axes(const Settings& settings) {
  std::vector<Axis<Tuning>> axes;
  for (const auto& [name, setting] : settings.tuning()) {
    Axis<Tuning>& axis = axes.emplace_back();
    for (const std::string& word : setting.words()) {
      if (to_lower(word) == "auto") {
        axis.emplace_back([](Tuning&) {});
        continue;
      }
      for (const int64_t value : setting.parse_range(word, has_own_flag(name) ? 1 : 0))
        axis.emplace_back([key = name, value](Tuning& tuning) { tuning[key] = value; });
      require_within_limit(axis, setting);
    }
  }
  return axes;
}

template <class T>
double product_size(const std::vector<Axis<T>>& axes) {
  double size = 1;
  for (const Axis<T>& axis : axes) size *= static_cast<double>(axis.size());
  return size;
}

template <class T>
std::vector<T> cross(const std::vector<Axis<T>>& axes) {
  std::vector<T> all(1);
  for (const Axis<T>& axis : axes) {
    std::vector<T> next;
    for (const T& partial : all)
      for (const auto& apply : axis) apply(next.emplace_back(partial));
    all = std::move(next);
  }
  return all;
}

void require_possible(const Problem& problem, const Settings& settings) {
  if (problem.heads % problem.kv_heads != 0)
    setting_or(settings, "kv-heads", "")
        .fail(fmt::format("heads ({}) must be a multiple of kv-heads ({}): change --heads or --kv-heads", problem.heads,
                          problem.kv_heads));
  if (problem.window && problem.mask == Mask::kNone)
    settings.find("window")->fail("a window needs a causal mask: add --mask causal, or --window off");
  if (problem.is_paged() && problem.v_layout != VLayout::kRow)
    settings.find("page-size")->fail("pages hold V by rows: leave out --v-layout transposed");
  if (problem.shared_kv && problem.v_layout != VLayout::kRow)
    settings.find("shared-kv")->fail("V is a part of K's rows: leave out --v-layout transposed");
  if (problem.shared_kv && problem.hdv > problem.hd)
    settings.find("shared-kv")
        ->fail(fmt::format("V is a part of K's {} columns: lower --hdv from {}", problem.hd, problem.hdv));

  // In floating point, since all later counts of bytes and FLOPs are 64-bit integers.
  const double head_elements =
      static_cast<double>(problem.batch * problem.heads) * static_cast<double>(problem.hd + problem.hdv);
  if (head_elements * static_cast<double>(problem.sq * std::max(problem.sk, problem.topk)) > 0x1p58)
    throw InputError("{} is too large for any memory: lower --batch, --heads, --sq or --sk", id_of(problem));
}

}  // namespace

std::vector<Product> expand(const std::vector<Settings>& sources, const std::optional<Problem>& loaded) {
  std::vector<Product> products;
  double cases = 0;
  for (const Settings& settings : sources) {
    const std::vector<Axis<Problem>> problems = problem_axes(settings, loaded);
    const std::vector<Axis<Tuning>> tunings = tuning_axes(settings);
    cases += product_size(problems) * product_size(tunings);
    if (cases > kMaxResults)
      throw InputError("the sweep has {:.0f} cases or more, past the limit of {}: shorten an axis", cases, kMaxResults);

    products.push_back({cross(problems), setting_or(settings, "kernel", "auto"), cross(tunings)});
    for (const Problem& problem : products.back().problems) require_possible(problem, settings);
  }
  return products;
}

std::vector<std::string> flags_for(const Problem& problem) {
  std::vector<std::string> flags;
  const auto add = [&](std::string_view name, std::string_view value) {
    flags.insert(flags.end(), {fmt::format("--{}", name), std::string(value)});
  };
  for (const SizeAxis& size : kSizeAxes) {
    const int64_t value = problem.*size.field;
    if (problem.is_ragged() && (size.name == "batch" || size.name == "sq" || size.name == "sk")) continue;
    const bool follows = size.fallback == size.leader_name;
    if (follows ? value != problem.*size.leader : value != 1 || size.fallback != "1")
      add(size.name, std::to_string(value));
  }
  const Problem usual;
  if (problem.dtype != usual.dtype) add("dtype", name_of(problem.dtype));
  if (problem.fp8_cache) add("kv-dtype", name_of(problem.kv_dtype()));
  if (problem.mask != usual.mask) add("mask", name_of(problem.mask));
  if (problem.v_layout != usual.v_layout) add("v-layout", name_of(problem.v_layout));
  if (problem.scale) add("scale", fmt::format("{}", *problem.scale));
  if (problem.window) add("window", std::to_string(*problem.window));
  if (problem.softcap) add("softcap", fmt::format("{}", *problem.softcap));
  if (problem.sinks) flags.emplace_back("--sinks");
  if (problem.is_paged()) add("page-size", std::to_string(problem.page_size));
  if (problem.shared_kv) flags.emplace_back("--shared-kv");
  if (problem.has_lists()) add("topk", std::to_string(problem.topk));
  if (problem.is_ragged()) {
    add("q-lens", comma_list(problem.q_lens));
    add("kv-lens", comma_list(problem.kv_lens));
  }
  return flags;
}

std::vector<std::string> flags_for(const Tuning& tuning) {
  std::vector<std::string> flags;
  for (const auto& [name, value] : tuning) {
    if (has_own_flag(name))
      flags.insert(flags.end(), {"--" + plain_name(name), std::to_string(value)});
    else
      flags.insert(flags.end(), {"--tuning", fmt::format("{}={}", name, value)});
  }
  return flags;
}

}  // namespace fmha
