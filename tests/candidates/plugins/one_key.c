// A library for problems with one key, where O is V. The tuning axis "fault" picks what it does wrong.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fmha_bench.h"

int cudaMemcpy(void* to, const void* from, size_t bytes, int kind);

enum { kDeviceToDevice = 3 };
enum { kNone = 1, kRefuses, kFails, kCrashes, kHangs, kCopiesKeys, kReleaseHangs, kReleaseCrashes };

static int32_t prepare(const FmhaProblem* problem, FmhaState* state) {
  if (fmha_tuning(problem, "fault") == kRefuses) {
    snprintf(state->message, sizeof state->message, "not on sm_%d", problem->arch);
    return FMHA_UNSUPPORTED;
  }
  state->workspace_bytes = 2 * problem->batch * problem->heads * problem->hdv;
  state->data = malloc(1);
  *(char*)state->data = (char)fmha_tuning(problem, "fault");
  return FMHA_OK;
}

static int32_t run(const FmhaProblem* problem, const FmhaBuffers* buffers, FmhaState* state) {
  const int64_t fault = fmha_tuning(problem, "fault");
  if (fault == kFails || state->data == NULL) return FMHA_ERROR;
  if (fault == kCrashes) abort();
  if (fault == kHangs) pause();
  const FmhaTensor* from = fault == kCopiesKeys ? &buffers->k : &buffers->v;
  const size_t bytes = 2 * problem->batch * from->batch_stride;
  return cudaMemcpy(buffers->workspace, from->data, bytes, kDeviceToDevice) ||
                 cudaMemcpy(buffers->o.data, buffers->workspace, bytes, kDeviceToDevice)
             ? FMHA_ERROR
             : FMHA_OK;
}

static void release(FmhaState* state) {
  if (*(char*)state->data == kReleaseHangs) pause();
  if (*(char*)state->data == kReleaseCrashes) abort();
  puts("released\n::error::\033[2J");
  free(state->data);
}

__attribute__((destructor)) static void unload(void) { puts("unloaded"); }

const FmhaPlugin* fmha_plugin(void) {
  static const FmhaPlugin plugin = {VERSION, "{\"requires\": \"sk == 1\", \"lse\": \"none\", \"tuning\": {\"fault\": 1}}",
                                    prepare, run, release};
  return &plugin;
}
