#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "config/expand.hpp"
#include "device/compile/compiler.hpp"
#include "device/device.hpp"
#include "run/batch.hpp"
#include "run/plugin.hpp"
#include "tuning/table.hpp"

namespace fmha {

/// The kernels that these names and globs stand for: families, "auto", the peer and plug-ins. Throws InputError.
std::vector<std::string> kernels_named(const Setting& names, const Plugins& plugins = {});

/// The families and the peer.
std::vector<std::string> builtin_kernels();

/// The tuning axes that any family has.
std::set<std::string> family_axes();

/// Throws InputError, with the nearest name, if no kernel that the products may run has this tuning axis.
void require_tuning_axis(const std::string& name, const Setting& setting, const std::vector<Product>& products,
                         const Plugins& plugins);

/// One batch for each distinct problem, with one blank for each distinct kernel and tuning, and "auto" resolved. What
/// cannot run is there too, already marked unsupported. `why_no_peer` is empty if the peer can run.
std::vector<Batch> line_up(const std::vector<Product>& products, const DeviceSpec& device,
                           const std::string& why_no_peer, const Plugins& plugins = {},
                           const std::vector<TuningTable>& tables = {});

/// The batch's entrants, less those that are unsupported.
Job job_of(const Batch& batch);

/// Throws InputError if a problem that is to run would not fit the device or the host.
void require_memory(const std::vector<Batch>& batches, const RunOptions& options, const DeviceSpec& device,
                    int64_t host_bytes);

/// Each distinct source that the batches will launch.
std::vector<KernelSource> sources_of(const std::vector<Batch>& batches, const DeviceSpec& device,
                                     const Plugins& plugins);

/// The built-in sources, with those of this folder in their place. Throws InputError.
SourceFiles sources_from(const std::string& folder);

/// Runs attention batches on this device, with the built-in families compiled from `sources`.
BatchRunner attention_runner(std::shared_ptr<Device> device, const RunOptions& options, const SourceFiles& sources,
                             const Plugins& plugins = {});

}  // namespace fmha
