// What the CuTe DSL's compiled host code calls. The DSL's own library for this has NVIDIA's runtime linked into it, so
// the Python hook puts this one before it. aliases.ld has the calls that are the runtime's under another name.
#include <mutex>

#include "standin/runtime/runtime.hpp"

extern "C" {

cudaError_t _cudaLaunchKernel(const void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                              unsigned block_y, unsigned block_z, void** arguments, size_t shared_bytes,
                              cudaStream_t stream) {
  return cudaLaunchKernel(kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, arguments, shared_bytes,
                          stream);
}

/// A function that was compiled for TVM-FFI calls this first, with the two halves of its module's loader.
cudaError_t cuda_dialect_init_library_once(cudaLibrary_t* library, cudaError_t (*load)(cudaLibrary_t*),
                                           cudaError_t (*find_kernels)(cudaLibrary_t*, int device),
                                           void (*raise)(const char* kind, const char* message)) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (*library != nullptr) return cudaSuccess;
  cudaLibrary_t loaded = nullptr;
  cudaError_t error = load(&loaded);
  if (error == cudaSuccess) error = find_kernels(&loaded, 0);
  if (error == cudaSuccess)
    *library = loaded;
  else
    raise("RuntimeError", cudaGetErrorString(error));
  return error;
}

void cuda_dialect_unload_library_once(cudaLibrary_t* library) {
  if (*library != nullptr) cudaLibraryUnload(*library);
  *library = nullptr;
}

}  // extern "C"
