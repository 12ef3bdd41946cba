// A driver for CUDA 12.4, which has none of the newer functions.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int cuDriverGetVersion(int* version) {
  *version = 12040;
  return 0;
}
