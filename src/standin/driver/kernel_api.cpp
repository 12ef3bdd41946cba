// Launches, and the calls that describe a kernel.
#include <algorithm>

#include "sim/launch/shape.hpp"
#include "standin/driver/card.hpp"
#include "standin/driver/launch.hpp"

using namespace fmha;
using namespace fmha::driver;

namespace {

constexpr int kMaxRegistersPerThread = 255;

int64_t attribute_of(Card& card, Kernel& kernel, CUfunction_attribute attribute) {
  const sim::Program& program = kernel.program();
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return static_cast<int64_t>(sim::max_threads_of(program));
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return program.static_shared_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return program.local_bytes;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return kernel.module().ptx_arch();
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return card.device().spec().arch;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return kernel.dynamic_shared_limit();
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return kernel.attributes().shared_carveout;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH: return kernel.required_cluster()[0];
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT: return kernel.required_cluster()[1];
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH: return kernel.required_cluster()[2];
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: return kernel.attributes().allows_large_clusters ? 1 : 0;
    // Only ptxas knows, but programs divide by it. This is the most that lets the largest CTA run.
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return std::min<int64_t>(kMaxRegistersPerThread, kRegistersPerSm / sim::max_threads_of(program));
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
    case CU_FUNC_ATTRIBUTE_CACHE_MODE_CA:
    case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET:
    case CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE: return 0;
    default: throw InputError("a kernel has no attribute {}", static_cast<int>(attribute));
  }
}

void set_attribute(Card& card, Kernel& kernel, CUfunction_attribute attribute, int value) {
  const sim::Program& program = kernel.program();
  KernelAttributes& attributes = kernel.attributes();
  const auto require_cluster = [&](size_t axis) {
    if (!program.required_cluster.empty())
      throw DriverError(CUDA_ERROR_NOT_PERMITTED, "the kernel's cluster size was fixed when it was compiled");
    if (value < 0) throw InputError("a cluster cannot have a side of {}", value);
    attributes.required_cluster[axis] = value;
  };
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: {
      const int64_t max_bytes = card.device().spec().shared_bytes_per_block - program.static_shared_bytes;
      if (value < 0 || value > max_bytes)
        throw InputError("{} bytes of dynamic shared memory; this kernel can have {}", value, max_bytes);
      attributes.dynamic_shared_limit = value;
      break;
    }
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH: require_cluster(0); break;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT: require_cluster(1); break;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH: require_cluster(2); break;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: attributes.allows_large_clusters = value != 0; break;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: attributes.shared_carveout = value; break;
    default: break;  // hints
  }
}

CUresult with_kernel(const void* kernel, const std::function<void(Card&, Kernel&)>& body) {
  return call([&](Card& card) { body(card, *card.kernels.at(kernel)); });
}

CUfunction as_function(CUkernel kernel) { return reinterpret_cast<CUfunction>(kernel); }

}  // namespace

extern "C" {

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction kernel, void** arguments, void** extra) {
  ask_for_tensors();
  return submit(config != nullptr ? config->hStream : nullptr,
                [&](Card& card) { return launch_task(card, kernel, required(config), arguments, extra); });
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** arguments,
                        void** extra) {
  const CUlaunchConfig config{grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream};
  return cuLaunchKernelEx(&config, kernel, arguments, extra);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return with_kernel(function, [&](Card& card, Kernel& kernel) { give(value, attribute_of(card, kernel, attribute)); });
}
CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel kernel, CUdevice) {
  return cuFuncGetAttribute(value, attribute, as_function(kernel));
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return with_kernel(function, [&](Card& card, Kernel& kernel) { set_attribute(card, kernel, attribute, value); });
}
CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice) {
  return cuFuncSetAttribute(as_function(kernel), attribute, value);
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache) {
  return with_kernel(function, [](Card&, Kernel&) {});
}
CUresult cuFuncLoad(CUfunction function) {
  return with_kernel(function, [](Card&, Kernel& kernel) { kernel.handle(); });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* bytes) {
  bool exists = false;  // callers count the parameters by asking until it fails, so that prints nothing
  const CUresult result = with_kernel(function, [&](Card& card, Kernel& kernel) {
    const std::vector<sim::Symbol>& parameters = card.device().program(kernel.handle()).parameters;
    exists = index < parameters.size();
    if (!exists) return;
    give(offset, parameters[index].offset);
    offer(bytes, parameters[index].bytes);
  });
  return result != CUDA_SUCCESS || exists ? result : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* bytes) {
  return cuFuncGetParamInfo(as_function(kernel), index, offset, bytes);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* ctas, CUfunction function, int threads, size_t shared_bytes) {
  return with_kernel(function, [&](Card&, Kernel& kernel) { give(ctas, kernel.ctas_per_sm(threads, shared_bytes)); });
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* ctas, CUfunction function, int threads,
                                                              size_t shared_bytes, unsigned) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessor(ctas, function, threads, shared_bytes);
}

CUresult cuOccupancyAvailableDynamicSMemPerBlock(size_t* bytes, CUfunction function, int ctas, int threads) {
  constexpr int kStepBytes = 128;
  return with_kernel(function, [&](Card&, Kernel& kernel) {
    int most = kernel.dynamic_shared_limit();
    while (most > 0 && kernel.ctas_per_sm(threads, most) < ctas) most -= kStepBytes;
    give(bytes, std::max(most, 0));
  });
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction function, const CUlaunchConfig* config) {
  return with_kernel(function, [&](Card& card, Kernel& kernel) {
    const LaunchShape shape = shape_of(required(config));
    const int ctas = card.device().spec().sm_count * kernel.ctas_per_sm(sim::volume(shape.block), shape.shared_bytes);
    give(clusters, ctas / sim::volume(kernel.cluster_for(shape.cluster)));
  });
}

}  // extern "C"
