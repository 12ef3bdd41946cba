#include "candidates/library/candidate.hpp"

#include <dlfcn.h>

#include <utility>

#include "candidates/library/prepared_library.hpp"
#include "candidates/plugin/code_plugin.hpp"
#include "candidates/plugin/loading.hpp"
#include "candidates/plugin/staging.hpp"
#include "sim/simulated_device.hpp"

namespace fmha {
namespace {

class LibraryCandidate final : public CodePlugin {
 public:
  LibraryCandidate(std::string request, std::string path, double load_timeout_s)
      : CodePlugin(std::move(request), load_timeout_s), path_(std::move(path)) {}

 private:
  std::optional<Unsupported> attach(Device& device) const override {
    if (auto* simulator = dynamic_cast<sim::SimulatedDevice*>(&device)) stand_in_for_cuda(*simulator);
    return std::nullopt;
  }

  OrUnsupported<Alternatives> prepare_supported(const Problem& problem, const Tuning& requested,
                                                const Declarations& added, Device& device) const override {
    const OrUnsupported<Fit> fitted = fit(traits(), problem, requested, device.spec());
    if (!fitted) return fitted.why();
    const auto prepared = std::make_shared<PreparedLibrary>(library(), problem, *fitted, device);
    auto bind = [prepared](const Bindings& buffers) -> Call {
      return [prepared, described = prepared->describe(buffers)] { prepared->run(described); };
    };
    return Alternatives{with_traits({.workspaces = prepared->workspaces(), .bind = std::move(bind)}, traits(), added,
                                    *fitted, problem, device)};
  }

  decltype(&fmha_plugin) entry_point() const {
    void* const address = dlsym(load_library(path_, RTLD_LOCAL).handle(), "fmha_plugin");
    if (address == nullptr) throw Error("{} does not define fmha_plugin(): see fmha_bench.h", path_);
    return reinterpret_cast<decltype(&fmha_plugin)>(address);
  }

  const FmhaPlugin& library() const {
    const FmhaPlugin* plugin = entry_point()();
    if (plugin == nullptr || plugin->abi_version < 1) throw Error("{}: set abi_version to FMHA_ABI_VERSION", path_);
    if (plugin->abi_version > FMHA_ABI_VERSION)
      throw Error("{} is for version {} of fmha_bench.h and this program has {}: use a newer fmha-bench", path_,
                  plugin->abi_version, FMHA_ABI_VERSION);
    if (plugin->run == nullptr) throw Error("{} has no run()", path_);
    return *plugin;
  }

  const Traits& traits() const override {
    if (traits_) return *traits_;
    const char* text = library().traits;
    const JsonNode object = parse_json(text != nullptr ? text : "{}", fmt::format("the traits of {}", path_));
    object.allow_only(Traits::keys());
    return traits_.emplace(Traits::read(object));
  }

  /// Where NVIDIA's runtime is not on the loader's path, the library may still be meant for the simulator.
  const Traits& traits_with_no_device() const override {
    if (dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) stand_in_for_cuda();
    return traits();
  }

  std::string path_;
  mutable std::optional<Traits> traits_;
};

}  // namespace

std::shared_ptr<const Candidate> library_candidate(std::string request, const std::string& path,
                                                   double load_timeout_s) {
  return std::make_shared<LibraryCandidate>(std::move(request), path, load_timeout_s);
}

}  // namespace fmha
