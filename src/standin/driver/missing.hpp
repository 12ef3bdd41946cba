#pragma once

extern "C" int fmhaRefuseMissing(const char* function);

/// A definition elsewhere in the library takes the place of this one.
#define FMHA_FUNCTION(name) \
  extern "C" __attribute__((weak)) int name() { return fmhaRefuseMissing(#name); }
