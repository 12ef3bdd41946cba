// Every other function of NVIDIA's header, so that a program which links one still starts, and fails by name if it
// calls it. This file must not see their declarations.
#include "standin/driver/missing.hpp"

#include "runtime_functions.inc"

FMHA_FUNCTION(__cudaRegisterManagedVar)
FMHA_FUNCTION(_cudaGraphAddKernelNodeManual)  // the CuTe DSL's
