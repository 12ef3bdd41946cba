#include "gpu/gpu.hpp"

#include <array>
#include <bit>
#include <map>

#include "core/text.hpp"
#include "gpu/driver.hpp"
#include "gpu/nvml.hpp"

namespace fmha {
namespace {

CUdevice device_at(int index) {
  int count = 0;
  check_cuda(driver().cuDeviceGetCount(&count), "count the GPUs");
  if (index < 0 || index >= count)
    throw EnvironmentError("there is no cuda:{}: this machine has {} GPUs", index, count);
  CUdevice device = 0;
  check_cuda(driver().cuDeviceGet(&device, index), "find the GPU");
  return device;
}

DeviceSpec spec_of(int index) {
  const CUdevice device = device_at(index);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check_cuda(driver().cuDeviceGetAttribute(&value, which, device), "read the GPU's attributes");
    return value;
  };
  std::array<char, 256> name{};
  size_t memory_bytes = 0;
  check_cuda(driver().cuDeviceGetName(name.data(), name.size(), device), "read the GPU's name");
  check_cuda(driver().cuDeviceTotalMem(&memory_bytes, device), "read the GPU's memory size");
  return {.id = fmt::format("cuda:{}", index),
          .name = name.data(),
          .arch = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                  attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .sm_count = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .shared_bytes_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
          .l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
          .memory_bytes = static_cast<int64_t>(memory_bytes)};
}

/// From the PTX, where there is any. The driver tells the count only by failing, which compute-sanitizer reports.
size_t parameter_count(const CompiledKernel& kernel) {
  const std::string_view ptx = kernel.ptx;
  const size_t begin = ptx.find(fmt::format(".entry {}(", kernel.entry));
  if (begin == std::string_view::npos) return SIZE_MAX;
  const std::string_view list = ptx.substr(begin, ptx.find('{', begin) - begin);
  size_t count = 0;
  for (size_t at = list.find(".param"); at != std::string_view::npos; at = list.find(".param", at + 1)) ++count;
  return count;
}

struct LoadedKernel {
  std::string entry;
  CUfunction function = nullptr;
  std::vector<size_t> parameter_bytes;

  void require_fitting(std::span<const std::vector<std::byte>> arguments) const {
    if (arguments.size() != parameter_bytes.size())
      throw InputError("{} takes {} arguments and was given {}", entry, parameter_bytes.size(), arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i)
      if (arguments[i].size() != parameter_bytes[i])
        throw InputError("argument {} of {} takes {} bytes and was given {}", i, entry, parameter_bytes[i],
                         arguments[i].size());
  }
};

class DriverGpu final : public Gpu {
 public:
  explicit DriverGpu(int index) : device_(device_at(index)), spec_(spec_of(index)) {
    // The primary context, which cuDNN shares. It lives as long as the process.
    CUcontext context = nullptr;
    check_cuda(api_.cuDevicePrimaryCtxRetain(&context, device_), "open " + spec_.id);
    check_cuda(api_.cuCtxSetCurrent(context), "open " + spec_.id);
    check_cuda(api_.cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "create a stream");
  }
  DriverGpu(const DriverGpu&) = delete;
  DriverGpu& operator=(const DriverGpu&) = delete;
  ~DriverGpu() override {
    for (const auto& [image, module] : modules_) api_.cuModuleUnload(module);
    api_.cuStreamDestroy(stream_);
  }

  const DeviceSpec& spec() const override { return spec_; }
  CUstream stream() const override { return stream_; }

  std::string pci_bus_id() const override {
    std::array<char, 32> id{};
    check_cuda(api_.cuDeviceGetPCIBusId(id.data(), id.size(), device_), "read the GPU's bus id");
    return id.data();
  }

  int64_t free_bytes() const override {
    size_t free = 0, total = 0;
    check_cuda(api_.cuMemGetInfo(&free, &total), "read the GPU's free memory");
    return static_cast<int64_t>(free);
  }

  DeviceAddress allocate(int64_t bytes, std::string_view name) override {
    CUdeviceptr address = 0;
    check_cuda(api_.cuMemAlloc(&address, std::max<int64_t>(bytes, 1)),
               fmt::format("allocate {} for {}", format_bytes(bytes), name));
    return address;
  }

  void release(DeviceAddress address) noexcept override { api_.cuMemFree(address); }

  void upload(DeviceAddress to, std::span<const std::byte> from) override {
    check_cuda(api_.cuMemcpyHtoDAsync(to, from.data(), from.size(), stream_), "copy to the GPU");
    check_cuda(api_.cuStreamSynchronize(stream_), "copy to the GPU");
  }

  void download(std::span<std::byte> to, DeviceAddress from) override {
    check_cuda(api_.cuMemcpyDtoHAsync(to.data(), from, to.size(), stream_), "copy from the GPU");
    check_cuda(api_.cuStreamSynchronize(stream_), "copy from the GPU");
  }

  void copy(DeviceAddress to, DeviceAddress from, int64_t bytes) override {
    check_cuda(api_.cuMemcpyDtoDAsync(to, from, bytes, stream_), "copy on the GPU");
  }

  void fill(DeviceAddress to, std::byte value, int64_t bytes) override {
    check_cuda(api_.cuMemsetD8Async(to, std::to_integer<unsigned char>(value), bytes, stream_), "fill GPU memory");
  }

  TensorMapBytes encode(const TensorMapShape& shape, DeviceAddress base) override {
    const size_t rank = shape.sizes.size();
    std::vector<uint32_t> element_strides = shape.element_strides;
    if (element_strides.empty()) element_strides.assign(rank, 1);
    if (shape.box.size() != rank || shape.strides_bytes.size() + 1 != rank || element_strides.size() != rank)
      throw InputError("a tensor map of {} sizes needs as many box sides, and one stride fewer", rank);
    std::vector<uint64_t> strides_bytes = shape.strides_bytes;
    strides_bytes.push_back(0);  // the driver refuses a null array, even at rank 1

    CUtensorMap map;
    const CUresult result = api_.cuTensorMapEncodeTiled(
        &map, static_cast<CUtensorMapDataType>(shape.element), rank, std::bit_cast<void*>(base), shape.sizes.data(),
        strides_bytes.data(), shape.box.data(), element_strides.data(),
        static_cast<CUtensorMapInterleave>(shape.interleave), static_cast<CUtensorMapSwizzle>(shape.swizzle),
        static_cast<CUtensorMapL2promotion>(shape.l2_promotion),
        shape.fill_with_nan ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result == CUDA_ERROR_INVALID_VALUE)
      throw InputError("the driver refused a tensor map; the simulator names the rule that it breaks");
    check_cuda(result, "encode a tensor map");
    return std::bit_cast<TensorMapBytes>(map);
  }

  KernelHandle load(const CompiledKernel& kernel) override {
    if (kernel.compiled_by) require_driver_for(*kernel.compiled_by, driver_cuda_version(api_.library));
    LoadedKernel loaded{.entry = kernel.entry};
    const CUresult found = api_.cuModuleGetFunction(&loaded.function, module_of(kernel), kernel.entry.c_str());
    if (found == CUDA_ERROR_NOT_FOUND)
      throw InputError("there is no kernel named '{}'; declare it extern \"C\"", kernel.entry);
    check_cuda(found, "load " + kernel.entry);
    lift_limits(loaded.function);
    const size_t most = parameter_count(kernel);
    for (size_t i = 0, offset = 0, bytes = 0;
         i < most && api_.cuFuncGetParamInfo(loaded.function, i, &offset, &bytes) == CUDA_SUCCESS; ++i)
      loaded.parameter_bytes.push_back(bytes);
    kernels_.push_back(std::move(loaded));
    return static_cast<KernelHandle>(kernels_.size() - 1);
  }

  void enqueue(KernelHandle handle, const LaunchShape& shape,
               std::span<const std::vector<std::byte>> arguments) override {
    const LoadedKernel& kernel = kernels_.at(static_cast<size_t>(handle));
    kernel.require_fitting(arguments);
    std::vector<void*> pointers;
    for (const std::vector<std::byte>& argument : arguments)
      pointers.push_back(const_cast<std::byte*>(argument.data()));

    std::vector<CUlaunchAttribute> attributes;
    if (shape.cluster != Dim3{1, 1, 1}) {
      attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION});
      attributes.back().value.clusterDim = {shape.cluster[0], shape.cluster[1], shape.cluster[2]};
    }
    if (shape.is_dependent) {
      attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION});
      attributes.back().value.programmaticStreamSerializationAllowed = 1;
    }
    const CUlaunchConfig config{.gridDimX = shape.grid[0],
                                .gridDimY = shape.grid[1],
                                .gridDimZ = shape.grid[2],
                                .blockDimX = shape.block[0],
                                .blockDimY = shape.block[1],
                                .blockDimZ = shape.block[2],
                                .sharedMemBytes = shape.shared_bytes,
                                .hStream = stream_,
                                .attrs = attributes.data(),
                                .numAttrs = static_cast<unsigned>(attributes.size())};
    const CUresult result = api_.cuLaunchKernelEx(&config, kernel.function, pointers.data(), nullptr);
    if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES ||
        result == CUDA_ERROR_INVALID_CLUSTER_SIZE)
      throw InputError("{} cannot run with this grid, block, cluster and shared memory: {}", kernel.entry,
                       api_.describe(result));
    check_cuda(result, "launch " + kernel.entry);
  }

  Outcome finish() override {
    const CUresult result = api_.cuStreamSynchronize(stream_);
    if (result == CUDA_SUCCESS) return {};
    return {.status = Outcome::Status::kFault, .reason = api_.describe(result)};
  }

 private:
  /// A sweep loads the same few kernels for case after case, so each image is loaded once.
  CUmodule module_of(const CompiledKernel& kernel) {
    const std::string& image = kernel.cubin.empty() ? kernel.ptx : kernel.cubin;
    if (const auto found = modules_.find(image); found != modules_.end()) return found->second;

    std::array<char, 8192> log{};
    std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    std::array values{static_cast<void*>(log.data()), std::bit_cast<void*>(log.size() - 1)};
    CUmodule module = nullptr;
    const CUresult result =
        api_.cuModuleLoadDataEx(&module, image.c_str(), options.size(), options.data(), values.data());
    if (result == CUDA_ERROR_INVALID_PTX)
      throw InputError("the PTX does not assemble:\n{}", printable_lines(log.data()));
    check_cuda(result, fmt::format("load {} (is the driver as new as the compiler?)", kernel.entry));
    return modules_[image] = module;
  }

  /// Shared memory past 48 KiB and clusters past 8 CTAs must be asked for.
  void lift_limits(CUfunction function) const {
    int static_bytes = 0;
    check_cuda(api_.cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function), "read a kernel");
    check_cuda(api_.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       static_cast<int>(spec_.shared_bytes_per_block) - static_bytes),
               "allow large shared memory");
    if (spec_.architecture().has_clusters)
      check_cuda(api_.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
                 "allow large clusters");
  }

  const Driver& api_ = driver();
  CUdevice device_;
  DeviceSpec spec_;
  CUstream stream_ = nullptr;
  std::map<std::string, CUmodule> modules_;
  std::vector<LoadedKernel> kernels_;
};

}  // namespace

GpuList list_gpus() {
  GpuList list;
  try {
    int count = 0;
    check_cuda(driver().cuDeviceGetCount(&count), "count the GPUs");
    for (int index = 0; index < count; ++index) list.gpus.push_back(spec_of(index));
    list.cuda_version = driver_cuda_version(driver().library).text();
    list.driver_version = nvml_driver_version();
    if (count == 0) list.why_none = "the NVIDIA driver found no card";
  } catch (const EnvironmentError& error) {
    list.why_none = error.what();
  }
  return list;
}

std::unique_ptr<Gpu> open_gpu(int index) { return std::make_unique<DriverGpu>(index); }

}  // namespace fmha
