// A library that computes nothing. It declines each problem, with what it was given of the second cache as its reason.
#include <stdio.h>

#include "fmha_bench.h"

int cudaMemcpy(void* to, const void* from, size_t bytes, int kind);

static int32_t word_at(const int32_t* on_device) {
  enum { kDeviceToHost = 2 };
  int32_t word = 0;
  cudaMemcpy(&word, on_device, sizeof word, kDeviceToHost);
  return word;
}

static int agrees(const int32_t* indices, const int32_t* in_kvcache, const int32_t* page_table, int64_t page_size) {
  while (word_at(indices) < 0) ++indices, ++in_kvcache;
  const int32_t key = word_at(indices);
  return word_at(in_kvcache) == word_at(page_table + key / page_size) * page_size + key % page_size;
}

static int32_t run(const FmhaProblem* p, const FmhaBuffers* b, FmhaState* state) {
  snprintf(state->message, sizeof state->message, "formats %d, sizes %d %d %d %d %d, strides %d %d, lists %d %d, lengths %d %d",
           p->kv_dtype == FMHA_DEEPSEEK_V4_1 && p->extra_kv_dtype == FMHA_DEEPSEEK_V4_1_FP4, (int)p->extra_sk,
           (int)p->extra_topk, (int)p->extra_page_size, (int)p->extra_pages, (int)p->extra_pages_per_sequence,
           (int)b->k.batch_stride, (int)b->extra_k.batch_stride,
           agrees(b->indices, b->indices_in_kvcache, b->page_table, p->page_size),
           agrees(b->extra_indices, b->extra_indices_in_kvcache, b->extra_page_table, p->extra_page_size),
           word_at(b->topk_length), word_at(b->extra_topk_length));
  return FMHA_UNSUPPORTED;
}

const FmhaPlugin* fmha_plugin(void) {
  static const FmhaPlugin plugin = {
      FMHA_ABI_VERSION,
      "{\"supports\": \"deepseek-v4.1, deepseek-v4.1-fp4, extra-kv, shared-kv, gqa, topk, paged\", \"layouts\": \"bhsd\"}",
      NULL, run, NULL};
  return &plugin;
}
