// Stands for NVRTC or for the driver of one release, which MAJOR and MINOR give. It compiles nothing.
int nvrtcVersion(int* major, int* minor) {
  *major = MAJOR;
  *minor = MINOR;
  return 0;
}

int cuDriverGetVersion(int* version) {
  *version = MAJOR * 1000 + MINOR * 10;
  return 0;
}

#define UNUSED(name) \
  int name(void) { return 1; }
UNUSED(nvrtcGetErrorString)
UNUSED(nvrtcCreateProgram)
UNUSED(nvrtcDestroyProgram)
UNUSED(nvrtcCompileProgram)
UNUSED(nvrtcGetProgramLogSize)
UNUSED(nvrtcGetProgramLog)
UNUSED(nvrtcGetPTXSize)
UNUSED(nvrtcGetPTX)
UNUSED(nvrtcGetCUBINSize)
UNUSED(nvrtcGetCUBIN)
