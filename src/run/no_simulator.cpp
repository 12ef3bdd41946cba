#ifdef FMHA_NO_SIMULATOR
#include "core/error.hpp"
#include "sim/simulator.hpp"

namespace fmha {

DeviceSpec simulator_spec(int arch) {
  return {.id = "sim:sm90",
          .name = "no simulator",
          .simulated = true,
          .arch = arch,
          .sm_count = 132,
          .shared_bytes_per_block = 232448};
}

std::unique_ptr<Device> make_simulator(const SimOptions& /*options*/) {
  throw EnvironmentError("this build has no simulator");
}

}  // namespace fmha
#endif
