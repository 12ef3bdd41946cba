/* The C interface of a library that `fmha-bench --kernel libmine.so` runs. See docs/your-kernel.md.
 *
 * Later versions only add fields at the ends of structs, and values to enumerations. The program loads a library of
 * its own version or any earlier one, and never gives it a problem with a feature that its traits do not name. */
#ifndef FMHA_BENCH_H
#define FMHA_BENCH_H

#include <stdint.h>
#include <string.h>

#define FMHA_ABI_VERSION 1
#define FMHA_MESSAGE_BYTES 1024

#ifdef __cplusplus
extern "C" {
#endif

enum { FMHA_OK = 0, FMHA_UNSUPPORTED = 1, FMHA_ERROR = 2 };
enum { FMHA_BF16 = 0, FMHA_FP16 = 1, FMHA_FP8_E4M3 = 2, FMHA_FP32 = 3 };
/* Further values of `kv_dtype`: packed caches, which docs/deepseek.md lays out. The strides of K then count bytes. */
enum { FMHA_DEEPSEEK_V3_2 = 32, FMHA_DEEPSEEK_V4 = 33, FMHA_DEEPSEEK_V4_1 = 34, FMHA_DEEPSEEK_V4_1_FP4 = 35 };
/* With this `kv_dtype` too they count bytes, each of which holds two e2m1 codes. */
enum { FMHA_NVFP4 = 36 };
/* Of `dtype` and `kv_dtype` together: e4m3, with an e8m0 scale for each 32 elements. */
enum { FMHA_MXFP8 = 37 };
enum { FMHA_MASK_NONE = 0, FMHA_MASK_CAUSAL = 1 /* aligned bottom right */, FMHA_MASK_CAUSAL_TOP_LEFT = 2 };
enum { FMHA_STRIDES_DENSE = 0, FMHA_STRIDES_PADDED = 1, FMHA_STRIDES_FUSED = 2 };
enum { FMHA_FORWARD = 0, FMHA_BACKWARD = 1 };

typedef struct FmhaTuning {
  const char* name;
  int64_t value;
} FmhaTuning;

/* What to compute, and where. It stays valid, with all that it points to, until `release`. */
typedef struct FmhaProblem {
  int64_t batch, heads, kv_heads;
  int64_t sq, sk; /* the longest, in a ragged batch */
  int64_t hd, hdv;
  int32_t dtype, kv_dtype; /* of Q, and of K and V. O has Q's type, or bf16 for fp8. */
  int32_t mask;
  int32_t has_sinks;
  int64_t diagonal; /* in an even batch, query i sees the keys up to i + diagonal: all of them, with no mask */
  int64_t window;   /* the last so many of those, or 0 */
  double scale;
  double softcap;         /* or 0 */
  const int32_t* q_lens;  /* on the host, [batch]; null unless the batch is ragged */
  const int32_t* kv_lens; /* likewise */
  int64_t page_size;      /* or 0. K and V are then [pages][page_size][kv_heads][columns]. */
  int64_t pages, pages_per_sequence;
  int64_t topk;      /* or 0 */
  int32_t shared_kv; /* V is the first `hdv` columns of K */
  int32_t arch;      /* the device's compute capability, times ten */
  int32_t sm_count;
  int32_t tuning_count;
  const FmhaTuning* tuning; /* every axis of the traits */
  int32_t op;               /* FMHA_BACKWARD only if the traits support "backward" */
  int32_t deterministic;    /* a backward pass must repeat bit for bit */
  /* A second packed cache, whose indexed keys join the same softmax. All are 0 without one. */
  int64_t extra_sk, extra_topk;
  int64_t extra_page_size, extra_pages, extra_pages_per_sequence; /* 0 without pages */
  int32_t extra_kv_dtype;
  int32_t strides; /* the tensors have the numbers */
  /* A query sees so many keys before and after its position, or all where one is -1. `diagonal` counts the right side. */
  int64_t window_left, window_right;
  int64_t chunk; /* it sees only its position's chunk of so many keys; or 0 */
  const char* mask_expr;  /* as the user wrote it, or null. The buffer `mask` has its values. */
  const char* score_expr; /* likewise. A library compares it with those that it implements. */
  int32_t mask_tensor;    /* a tensor file's mask is in that buffer too */
  int32_t alibi;
  int64_t mask_batches, mask_heads; /* 1 where all sequences, or all heads, share the mask */
} FmhaProblem;

/* This struct never grows. Strides count elements. */
typedef struct FmhaTensor {
  void* data;
  int64_t batch_stride, token_stride, head_stride, column_stride;
} FmhaTensor;

/* One set of buffers, all on the device. Those of a feature that is off are null. */
typedef struct FmhaBuffers {
  FmhaTensor q, k, v, o;
  FmhaTensor lse;            /* fp32 */
  const int32_t* q_lens;     /* [batch], also in an even batch */
  const int32_t* kv_lens;    /* likewise */
  const float* sinks;        /* [heads] */
  const float* scales;       /* [3]: Q, K and V stand for their stored values times these */
  const int32_t* page_table; /* [batch][pages_per_sequence] */
  const int32_t* indices;    /* [batch][sq][topk], in which -1 names no key */
  void* workspace;           /* may hold anything */
  void* zeroed_workspace;    /* zeroed once, before the first call */
  void* stream;              /* a cudaStream_t */
  /* The backward pass reads `d_o`, `o` and `lse`, and writes the rest. */
  FmhaTensor d_o, dq, dk, dv;
  float* dsinks; /* [heads] */
  /* With a packed cache: `indices` again, as page * page_size + the place in the page. Without pages, a sequence is one. */
  const int32_t* indices_in_kvcache;
  /* Of the second cache. */
  FmhaTensor extra_k;
  const int32_t* extra_page_table;         /* [batch][extra_pages_per_sequence] */
  const int32_t* extra_indices;            /* [batch][sq][extra_topk] */
  const int32_t* extra_indices_in_kvcache; /* likewise */
  FmhaTensor k_block_scale, v_block_scale; /* with NVFP4: an e4m3 for each 16 columns of K and of V */
  /* With MXFP8, this and those two are [batch][heads][tiles][512], and the token stride is that of a tile. */
  FmhaTensor q_block_scale;
  const uint8_t* mask;       /* [mask_batches][mask_heads][sq][sk]: 1 where a query sees a key, under every mask */
  const float* alibi_slopes; /* [heads] */
  /* With a packed cache, [batch]: past so many entries, each list of the sequence holds only -1. */
  const int32_t* topk_length;
  const int32_t* extra_topk_length;
} FmhaBuffers;

/* The library's own, for one problem. It starts as zeros. */
typedef struct FmhaState {
  void* data;
  int64_t workspace_bytes;
  int64_t zeroed_workspace_bytes;
  char message[FMHA_MESSAGE_BYTES]; /* the reason, for any result but FMHA_OK */
} FmhaState;

typedef struct FmhaPlugin {
  int32_t abi_version; /* FMHA_ABI_VERSION */
  /* A JSON object with a manifest's "supports", "requires", "tuning", "layouts", "lse" and so on; or null. */
  const char* traits;
  /* Called once for each problem, untimed. May be null. */
  int32_t (*prepare)(const FmhaProblem* problem, FmhaState* state);
  /* Enqueues one call on the stream. It is captured in a CUDA graph, so it must not wait for the device. */
  int32_t (*run)(const FmhaProblem* problem, const FmhaBuffers* buffers, FmhaState* state);
  /* Called once after each `prepare` that gave FMHA_OK. May be null. */
  void (*release)(FmhaState* state);
} FmhaPlugin;

/* The one function that the library defines. */
__attribute__((visibility("default"))) const FmhaPlugin* fmha_plugin(void);

/* The value of a tuning axis, or -1 if the traits have none of this name. */
static inline int64_t fmha_tuning(const FmhaProblem* problem, const char* name) {
  for (int32_t i = 0; i < problem->tuning_count; ++i)
    if (strcmp(problem->tuning[i].name, name) == 0) return problem->tuning[i].value;
  return -1;
}

#ifdef __cplusplus
}
#endif

#endif /* FMHA_BENCH_H */
