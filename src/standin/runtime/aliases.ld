/* The CuTe DSL's names for functions of the runtime. See cute_api.cpp. */
_cudaLaunchKernelEx = cudaLaunchKernelExC;
_cudaDeviceGetAttribute = cudaDeviceGetAttribute;
_cudaDeviceSynchronize = cudaDeviceSynchronize;
_cudaEventCreate = cudaEventCreate;
_cudaEventDestroy = cudaEventDestroy;
_cudaEventElapsedTime = cudaEventElapsedTime;
_cudaEventRecord = cudaEventRecord;
_cudaFree = cudaFree;
_cudaFreeAsync = cudaFreeAsync;
_cudaFreeHost = cudaFreeHost;
_cudaFuncSetAttribute = cudaFuncSetAttribute;
_cudaGetDevice = cudaGetDevice;
_cudaGetDeviceCount = cudaGetDeviceCount;
_cudaGraphCreate = cudaGraphCreate;
_cudaGraphDestroy = cudaGraphDestroy;
_cudaGraphExecDestroy = cudaGraphExecDestroy;
_cudaGraphInstantiate = cudaGraphInstantiate;
_cudaGraphLaunch = cudaGraphLaunch;
_cudaKernelSetAttributeForDevice = cudaKernelSetAttributeForDevice;
_cudaLibraryGetGlobal = cudaLibraryGetGlobal;
_cudaLibraryGetKernel = cudaLibraryGetKernel;
_cudaLibraryGetKernelCount = cudaLibraryGetKernelCount;
_cudaLibraryLoadData = cudaLibraryLoadData;
_cudaLibraryLoadFromFile = cudaLibraryLoadFromFile;
_cudaLibraryUnload = cudaLibraryUnload;
_cudaMalloc = cudaMalloc;
_cudaMallocAsync = cudaMallocAsync;
_cudaMallocHost = cudaMallocHost;
_cudaMallocManaged = cudaMallocManaged;
_cudaMemcpy = cudaMemcpy;
_cudaMemcpyAsync = cudaMemcpyAsync;
_cudaMemset = cudaMemset;
_cudaMemsetAsync = cudaMemsetAsync;
_cudaOccupancyMaxActiveBlocksPerMultiprocessor = cudaOccupancyMaxActiveBlocksPerMultiprocessor;
_cudaSetDevice = cudaSetDevice;
_cudaStreamBeginCapture = cudaStreamBeginCapture;
_cudaStreamCreate = cudaStreamCreate;
_cudaStreamDestroy = cudaStreamDestroy;
_cudaStreamEndCapture = cudaStreamEndCapture;
_cudaStreamSynchronize = cudaStreamSynchronize;
_cudaStreamWaitEvent = cudaStreamWaitEvent;

/* CUDA 13 gave the third version the plain name, which CUDA 12's headers declare otherwise. */
cudaStreamGetCaptureInfo = cudaStreamGetCaptureInfo_v3;

/* These only bear on speed, or on a profiler. */
cudaCtxResetPersistingL2Cache = fmhaIgnoreHint;
cudaDeviceSetCacheConfig = fmhaIgnoreHint;
cudaFuncSetCacheConfig = fmhaIgnoreHint;
cudaMemAdvise = fmhaIgnoreHint;
cudaMemAdvise_v2 = fmhaIgnoreHint;
cudaMemPrefetchAsync = fmhaIgnoreHint;
cudaMemPrefetchAsync_v2 = fmhaIgnoreHint;
cudaProfilerStart = fmhaIgnoreHint;
cudaProfilerStop = fmhaIgnoreHint;
cudaStreamSetAttribute = fmhaIgnoreHint;
