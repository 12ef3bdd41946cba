/* The CuTe DSL's names for functions of the driver. See runtime/cute_api.cpp. */
_cuDeviceGet = cuDeviceGet;
_cuGraphKernelNodeGetParams = cuGraphKernelNodeGetParams_v2;
_cuKernelGetAttribute = cuKernelGetAttribute;
_cuLibraryGetGlobal = cuLibraryGetGlobal;
_cuLibraryGetKernel = cuLibraryGetKernel;
_cuLibraryGetKernelCount = cuLibraryGetKernelCount;
_cuLibraryGetManaged = cuLibraryGetManaged;
_cuLibraryGetModule = cuLibraryGetModule;
_cuLibraryGetUnifiedFunction = cuLibraryGetUnifiedFunction;
_cuLibraryLoadData = cuLibraryLoadData;
_cuLibraryLoadFromFile = cuLibraryLoadFromFile;
_cuLibraryUnload = cuLibraryUnload;
_cuTensorMapEncodeIm2col = cuTensorMapEncodeIm2col;
_cuTensorMapEncodeIm2colWide = cuTensorMapEncodeIm2colWide;
_cuTensorMapEncodeTiled = cuTensorMapEncodeTiled;
_cuTensorMapReplaceAddress = cuTensorMapReplaceAddress;
