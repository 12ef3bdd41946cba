#include "check/explain/recognition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <set>

#include "check/explain/row_finder.hpp"
#include "core/text.hpp"

namespace fmha::explaining {
namespace {

/// Larger than any tensor whose MMAs could be recorded.
constexpr int64_t kMaxElements = int64_t{1} << 25;
constexpr std::string_view kAdvice = "Name the variables, as in --tensors q=query,k=key,v=value.";

/// A tensor that the launch read.
struct Source {
  Source(TensorView its_view, sim::GlobalMemory& memory)
      : view(std::move(its_view)), values(view.read(memory)), finder(values) {}

  bool has_runs_of(const Operand& operand) const {
    return finder.count_runs(operand.rows()) + finder.count_runs(operand.rows().transposed()) > 0;
  }

  TensorView view;
  FloatMatrix values;
  RowFinder finder;
};

/// The sources of A and B in an MMA that multiplies rows by rows.
struct SourcePair {
  Source* a = nullptr;
  Source* b = nullptr;

  bool operator==(const SourcePair&) const = default;
};

bool is_same_view(const ScriptTensor& a, const ScriptTensor& b) {
  return a.address == b.address && a.dtype == b.dtype && a.elements() == b.elements() && a.end() == b.end() &&
         TensorView::of(a).columns() == TensorView::of(b).columns();
}

class Recognition {
 public:
  Recognition(const Recording& recording, const std::vector<ScriptTensor>& tensors, const TensorNames& names,
              sim::GlobalMemory& memory)
      : recording_(recording), tensors_(tensors), names_(names), memory_(memory) {
    std::set<std::pair<const sim::Program*, uint32_t>> seen;
    for (const Mma& mma : recording.mmas)
      if (!mma.a.rows().is_zero() && !mma.b.rows().is_zero() && seen.emplace(mma.where.program, mma.where.pc).second)
        samples_.push_back(&mma);
  }

  std::variant<Recognised, std::string> run() {
    if (tensors_.empty())
      return "It was not launched from Python with PyTorch tensors, so its Q, K and V are not known.";
    for (const auto& [role, name] : names_)
      if (role != "o" && named(name) == nullptr)
        return fmt::format("It read no tensor called '{}'. It read: {}.", name, names_read());
    add_sources();
    find_scores();
    Source* v = find_values();
    if (is_backward_) return "It looks like a backward pass, and only a forward pass can be explained.";
    if (pairs_.empty() && q_ != nullptr && k_ != nullptr) pairs_.push_back({q_, k_});
    if (pairs_.empty() || (pairs_[0].a == pairs_[0].b && q_ == nullptr))
      return fmt::format("No MMA multiplies one of the script's tensors by another. It read: {}. {}", names_read(),
                         kAdvice);
    if (v == nullptr)
      return fmt::format("It multiplies {} by {}, but no V was found. {}", pairs_[0].a->view.tensor->name,
                         pairs_[0].b->view.tensor->name, kAdvice);
    return arrange(*v);
  }

 private:
  bool was_read(const ScriptTensor& tensor) const {
    return tensor.shape.size() >= 2 && tensor.elements() > 0 && tensor.elements() <= kMaxElements &&
           recording_.has_read(tensor.address, tensor.end());
  }

  const ScriptTensor* named(std::string_view name) const {
    const auto found = std::ranges::find_if(
        tensors_, [&](const ScriptTensor& tensor) { return tensor.name == name && was_read(tensor); });
    return found != tensors_.end() ? &*found : nullptr;
  }

  std::string names_read() const {
    std::set<std::string> names;
    for (const ScriptTensor& tensor : tensors_)
      if (was_read(tensor)) names.insert(tensor.name);
    return names.empty() ? "none" : join({names.begin(), names.end()}, ", ");
  }

  Source* source_of(const ScriptTensor& tensor) {
    for (Source& source : sources_)
      if (is_same_view(*source.view.tensor, tensor)) return &source;
    return &sources_.emplace_back(TensorView::of(tensor), memory_);
  }

  Source* source_for(const std::string& role) {
    const auto name = names_.find(role);
    return name != names_.end() ? source_of(*named(name->second)) : nullptr;
  }

  /// The first that fits is taken. So the named ones lead, and a part of a fused tensor comes before the whole.
  void add_sources() {
    q_ = source_for("q");
    k_ = source_for("k");
    v_ = source_for("v");
    std::vector<const ScriptTensor*> read;
    for (const ScriptTensor& tensor : tensors_)
      if (was_read(tensor)) read.push_back(&tensor);
    std::ranges::stable_sort(read, {}, [](const ScriptTensor* tensor) {
      return std::pair(tensor->elements(), TensorView::of(*tensor).columns());
    });
    for (const ScriptTensor* tensor : read) source_of(*tensor);
  }

  template <class Test>
  Source* first_source(Test test) {
    const auto found = std::ranges::find_if(sources_, test);
    return found != sources_.end() ? &*found : nullptr;
  }

  Source* source_with(const Lines& lines, Search search) {
    return first_source([&](Source& source) { return source.finder.find(lines, search).has_value(); });
  }

  /// However wrongly it is read.
  Source* likeliest_source(const Operand& operand) {
    Source* found = first_source([&](const Source& source) { return source.has_runs_of(operand); });
    for (const Search search : {Search::kScaled, Search::kAnyOrder})
      if (found == nullptr) found = source_with(operand.rows(), search);
    return found;
  }

  void find_scores() {
    if (samples_.empty()) return;
    if (const SourcePair first{likeliest_source(samples_[0]->a), likeliest_source(samples_[0]->b)};
        first.a != nullptr && first.b != nullptr)
      pairs_.push_back(first);
    for (const Mma* mma : samples_) {
      const SourcePair pair{source_with(mma->a.rows(), Search::kExact), source_with(mma->b.rows(), Search::kExact)};
      if (pair.a != nullptr && pair.b != nullptr && std::ranges::count(pairs_, pair) == 0) pairs_.push_back(pair);
    }
  }

  bool is_in_scores(const Source& source) const {
    return std::ranges::any_of(pairs_, [&](const SourcePair& pair) { return pair.a == &source || pair.b == &source; });
  }

  Source* find_values() {
    std::set<Source*> summed_over_rows;
    Source* other = nullptr;
    for (const Mma* mma : samples_) {
      for (const Operand* operand : {&mma->b, &mma->a}) {
        Source* source = source_with(operand->rows().transposed(), Search::kExact);
        if (source != nullptr) summed_over_rows.insert(source);
        if (other != nullptr) continue;
        // The first, since a fused tensor has the runs of Q and K too.
        other = first_source([&](const Source& one) { return one.has_runs_of(*operand); });
        if (other != nullptr && is_in_scores(*other)) other = nullptr;
        if (source != nullptr || other != nullptr) has_v_in_a_ = operand == &mma->a;
      }
    }
    is_backward_ = summed_over_rows.size() > 1 && pairs_.size() > 1;
    if (v_ != nullptr || other != nullptr) return v_ != nullptr ? v_ : other;
    if (summed_over_rows.size() == 1 && is_in_scores(**summed_over_rows.begin())) return *summed_over_rows.begin();
    // V is read in an unusual order, or not at all. It is then the only other tensor that has K's size.
    return first_source([&](const Source& one) {
      return !pairs_.empty() && !is_in_scores(one) && one.view.tensor->dtype == pairs_[0].b->view.tensor->dtype &&
             !TensorView::like(pairs_[0].b->view, *one.view.tensor).empty();
    });
  }

  bool has_k_in_a(const Source& v) const {
    const auto [a, b] = pairs_[0];
    if (a == k_ || b == q_ || a == q_ || b == k_) return a != b && (a == k_ || b == q_);
    const bool a_fits = !TensorView::like(a->view, *v.view.tensor).empty();
    const bool b_fits = !TensorView::like(b->view, *v.view.tensor).empty();
    return a_fits != b_fits ? a_fits : has_v_in_a_;
  }

  /// How many of K's columns serve as V. None if V lies in other rows, as in a tensor that packs both.
  int64_t columns_summed(Source& k) const {
    std::set<int> scored;
    int64_t columns = 0;
    bool has_same_rows = false;
    for (const Mma& mma : recording_.mmas) {
      for (const Operand* operand : {&mma.a, &mma.b}) {
        if (const auto match = k.finder.find(operand->rows(), Search::kExact))
          scored.insert(match->rows.begin(), match->rows.end());
        if (const auto match = k.finder.find(operand->rows().transposed(), Search::kExact)) {
          columns = std::max<int64_t>(columns, std::ranges::max(match->columns) + 1);
          has_same_rows |= scored.contains(std::ranges::max(match->rows));
        }
      }
    }
    return has_same_rows ? columns : 0;
  }

  std::variant<Recognised, std::string> arrange(Source& v) {
    if (has_k_in_a(v))
      for (SourcePair& pair : pairs_) std::swap(pair.a, pair.b);
    TensorView q = (q_ != nullptr ? q_ : pairs_[0].a)->view;
    TensorView k = (k_ != nullptr ? k_ : pairs_[0].b)->view;
    // There are nearly always more keys than heads or sequences, and Q has its tokens where K has.
    const auto largest = [](const std::vector<int64_t>& shape) {
      return static_cast<size_t>(std::ranges::max_element(shape) - shape.begin());
    };
    const size_t tokens = largest(k.row_shape());
    q.move_inward(q.row_dimensions.size() == k.row_dimensions.size() ? tokens : largest(q.row_shape()));
    k.move_inward(tokens);

    const std::vector<TensorView> values = TensorView::like(k, *v.view.tensor);
    const int64_t v_columns = values.empty() ? 0 : is_in_scores(v) ? columns_summed(v) : values[0].columns();
    if (q.columns() != k.columns() || v_columns == 0)
      return fmt::format("The tensors {}, {} and {} do not have the shapes of a Q, a K and a V. {}", q.tensor->name,
                         k.tensor->name, v.view.tensor->name, kAdvice);
    Recognised found{{q}, {k}, values[0], v_columns};
    for (const SourcePair& pair : pairs_) {
      const std::vector<TensorView> more_q = TensorView::like(q, *pair.a->view.tensor);
      const std::vector<TensorView> more_k = TensorView::like(k, *pair.b->view.tensor);
      if (pair.a->view.tensor == q.tensor || pair.b->view.tensor == k.tensor || more_q.empty() || more_k.empty() ||
          more_q[0].columns() != more_k[0].columns())
        continue;
      found.q.push_back(more_q[0]);
      found.k.push_back(more_k[0]);
    }
    return found;
  }

  const Recording& recording_;
  const std::vector<ScriptTensor>& tensors_;
  const TensorNames& names_;
  sim::GlobalMemory& memory_;
  std::vector<const Mma*> samples_;  ///< one of each instruction
  std::list<Source> sources_;
  Source* q_ = nullptr;  ///< where it was named
  Source* k_ = nullptr;
  Source* v_ = nullptr;
  std::vector<SourcePair> pairs_;
  bool has_v_in_a_ = false;
  bool is_backward_ = false;
};

}  // namespace

std::variant<Recognised, std::string> recognise(const Recording& recording, const std::vector<ScriptTensor>& tensors,
                                                const TensorNames& names, sim::GlobalMemory& memory) {
  return Recognition(recording, tensors, names, memory).run();
}

}  // namespace fmha::explaining
