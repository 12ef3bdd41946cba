#include "sim/isa/lanewise.hpp"

namespace fmha::sim {

void keep_halves_apart(Decoder& decoder) {
  DataFlow& flow = decoder.instruction.flow;
  flow.rule = [sources = flow.sources, width = flow.destinations.size()](const Warp& warp, size_t n) {
    Taint taint;
    for (size_t i = n; i < sources.size(); i += width) taint = taint | warp.shadow.taint({sources[i]});
    return taint;
  };
}

}  // namespace fmha::sim
