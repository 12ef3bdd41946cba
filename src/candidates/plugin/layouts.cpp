#include "candidates/plugin/layouts.hpp"

#include <algorithm>

namespace fmha {
namespace {

/// A strided tensor is a view, in whichever order its outer dimensions are named.
bool keeps_its_strides(const TensorSpec& tensor, std::string_view order) {
  using enum Placement;
  return tensor.placement == kTransposed || tensor.placement == kPacked || tensor.placement == kScaleTiles ||
         (tensor.placement == kStrided && order.ends_with('d'));
}

}  // namespace

std::vector<TensorSpec> tensors_in_layouts(const Problem& problem, const Layouts& layouts) {
  std::vector<TensorSpec> tensors = tensors_of(problem);
  for (TensorSpec& tensor : tensors) {
    if (tensor.placement == Placement::kAlias)
      tensor.strides = std::ranges::find(tensors, tensor.alias, &TensorSpec::name)->strides;
    else if (layouts.contains(tensor.name) && !keeps_its_strides(tensor, layouts.at(tensor.name)))
      tensor.lay_out(layouts.at(tensor.name));
  }
  return tensors;
}

}  // namespace fmha
