#include "candidates/library/prepared_library.hpp"

#include <algorithm>
#include <bit>

#include "candidates/prepared.hpp"
#include "gpu/gpu.hpp"
#include "problem/layout.hpp"
#include "problem/packed_cache.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {
namespace {

// The header's numbers are frozen, and the program's own enumerations are cast to them.
static_assert(FMHA_BF16 == static_cast<int>(DType::kBf16) && FMHA_FP16 == static_cast<int>(DType::kFp16) &&
              FMHA_FP8_E4M3 == static_cast<int>(DType::kFp8) && FMHA_FP32 == static_cast<int>(DType::kFp32));
static_assert(FMHA_MASK_NONE == static_cast<int>(Mask::kNone) && FMHA_MASK_CAUSAL == static_cast<int>(Mask::kCausal) &&
              FMHA_MASK_CAUSAL_TOP_LEFT == static_cast<int>(Mask::kCausalTopLeft));
static_assert(FMHA_STRIDES_PADDED == static_cast<int>(Strides::kPadded) &&
              FMHA_STRIDES_FUSED == static_cast<int>(Strides::kFused));

int32_t number_of(CacheFormat format) {
  switch (format) {
    case CacheFormat::kBf16: break;
    case CacheFormat::kFp16: return FMHA_FP16;
    case CacheFormat::kFp8: return FMHA_FP8_E4M3;
    case CacheFormat::kMxfp8: return FMHA_MXFP8;
    case CacheFormat::kNvfp4: return FMHA_NVFP4;
    case CacheFormat::kDeepSeekV32: return FMHA_DEEPSEEK_V3_2;
    case CacheFormat::kDeepSeekV4: return FMHA_DEEPSEEK_V4;
    case CacheFormat::kDeepSeekV41: return FMHA_DEEPSEEK_V4_1;
    case CacheFormat::kDeepSeekV41Fp4: return FMHA_DEEPSEEK_V4_1_FP4;
  }
  return FMHA_BF16;
}

FmhaProblem describe_problem(const Problem& problem, const DeviceSpec& device) {
  const PackedCache extra =
      problem.has_extra_cache() && problem.is_paged() ? packed_caches(problem).back() : PackedCache{};
  const std::shared_ptr<const PairRules> rules = PairRules::of(problem);
  return {.batch = problem.batch,
          .heads = problem.heads,
          .kv_heads = problem.kv_heads,
          .sq = problem.sq,
          .sk = problem.sk,
          .hd = problem.hd,
          .hdv = problem.hdv,
          .dtype = problem.mxfp8 ? FMHA_MXFP8 : static_cast<int32_t>(problem.dtype),
          .kv_dtype = number_of(problem.cache_format()),
          .mask = static_cast<int32_t>(problem.mask),
          .has_sinks = problem.sinks,
          .diagonal = problem.diagonal(),
          .window = problem.window.value_or(0),
          .scale = problem.softmax_scale(),
          .softcap = problem.softcap.value_or(0),
          .page_size = problem.page_size,
          .pages = problem.is_paged() ? pool_pages(problem) : 0,
          .pages_per_sequence = problem.is_paged() ? pages_per_sequence(problem) : 0,
          .topk = problem.topk,
          .shared_kv = problem.shared_kv,
          .arch = device.arch,
          .sm_count = device.sm_count,
          .op = problem.is_backward() ? FMHA_BACKWARD : FMHA_FORWARD,
          .deterministic = problem.deterministic,
          .extra_sk = problem.extra_sk,
          .extra_topk = problem.extra_topk,
          .extra_page_size = extra.page_keys,
          .extra_pages = extra.pages,
          .extra_pages_per_sequence = extra.pages_per_sequence,
          .extra_kv_dtype = problem.has_extra_cache() ? number_of(problem.extra_cache_format()) : 0,
          .strides = static_cast<int32_t>(problem.strides),
          .window_left = problem.window_left.value_or(-1),
          .window_right = problem.window_right.value_or(-1),
          .chunk = problem.chunk,
          .mask_tensor = problem.mask_tensor,
          .alibi = problem.alibi,
          .mask_batches = rules ? rules->mask_batches() : 1,
          .mask_heads = rules ? rules->mask_heads() : 1};
}

template <class T = void>
T* pointer_to(const char* name, const Bindings& buffers) {
  return buffers.contains(name) ? std::bit_cast<T*>(buffers.at(name)) : nullptr;
}

}  // namespace

PreparedLibrary::PreparedLibrary(const FmhaPlugin& library, const Problem& problem, const Fit& fit, Device& device)
    : library_(library),
      device_(device),
      tensors_(fit.tensors),
      tuning_(fit.tuning),
      q_lens_(problem.q_lens.begin(), problem.q_lens.end()),
      kv_lens_(problem.kv_lens.begin(), problem.kv_lens.end()),
      mask_expr_(problem.mask_expr),
      score_expr_(problem.score_expr),
      problem_(describe_problem(problem, device.spec())) {
  for (const auto& [name, value] : tuning_) axes_.push_back({name.c_str(), value});
  problem_.tuning = axes_.data();
  problem_.tuning_count = static_cast<int32_t>(axes_.size());
  problem_.q_lens = problem.is_ragged() ? q_lens_.data() : nullptr;
  problem_.kv_lens = problem.is_ragged() ? kv_lens_.data() : nullptr;
  problem_.mask_expr = mask_expr_.empty() ? nullptr : mask_expr_.c_str();
  problem_.score_expr = score_expr_.empty() ? nullptr : score_expr_.c_str();
  if (library.prepare != nullptr) call("prepare", [&] { return library.prepare(&problem_, &state_); });
}

PreparedLibrary::~PreparedLibrary() {
  if (library_.release != nullptr) library_.release(&state_);
}

std::vector<Workspace> PreparedLibrary::workspaces() const {
  if (state_.workspace_bytes < 0 || state_.zeroed_workspace_bytes < 0)
    throw Error("prepare() asks for a workspace of negative size");
  std::vector<Workspace> all{{"workspace", state_.workspace_bytes},
                             {"zeroed_workspace", state_.zeroed_workspace_bytes, Workspace::Start::kZero}};
  std::erase_if(all, [](const Workspace& workspace) { return workspace.bytes == 0; });
  return all;
}

FmhaBuffers PreparedLibrary::describe(const Bindings& buffers) const {
  const auto strided = [&](const char* name) {
    const auto found = std::ranges::find(tensors_, name, &TensorSpec::name);
    if (found == tensors_.end()) return FmhaTensor{};
    const TensorSpec& tensor = *found;
    return FmhaTensor{pointer_to(name, buffers), tensor.stride_of('b'), tensor.stride_of('s'), tensor.stride_of('h'),
                      tensor.stride_of('d')};
  };
  const auto* gpu = dynamic_cast<const Gpu*>(&device_);
  return {.q = strided("q"),
          .k = strided("k"),
          .v = strided("v"),
          .o = strided("o"),
          .lse = strided("lse"),
          .q_lens = pointer_to<int32_t>("q_lens", buffers),
          .kv_lens = pointer_to<int32_t>("kv_lens", buffers),
          .sinks = pointer_to<float>("sinks", buffers),
          .scales = pointer_to<float>("scales", buffers),
          .page_table = pointer_to<int32_t>("page_table", buffers),
          .indices = pointer_to<int32_t>("indices", buffers),
          .workspace = pointer_to("workspace", buffers),
          .zeroed_workspace = pointer_to("zeroed_workspace", buffers),
          .stream = gpu != nullptr ? gpu->stream() : nullptr,
          .d_o = strided("do"),
          .dq = strided("dq"),
          .dk = strided("dk"),
          .dv = strided("dv"),
          .dsinks = pointer_to<float>("dsinks", buffers),
          .indices_in_kvcache = pointer_to<int32_t>("indices_in_kvcache", buffers),
          .extra_k = strided("extra_k"),
          .extra_page_table = pointer_to<int32_t>("extra_page_table", buffers),
          .extra_indices = pointer_to<int32_t>("extra_indices", buffers),
          .extra_indices_in_kvcache = pointer_to<int32_t>("extra_indices_in_kvcache", buffers),
          .k_block_scale = strided("k_block_scale"),
          .v_block_scale = strided("v_block_scale"),
          .q_block_scale = strided("q_block_scale"),
          .mask = pointer_to<uint8_t>("mask", buffers),
          .alibi_slopes = pointer_to<float>("alibi_slopes", buffers),
          .topk_length = pointer_to<int32_t>("topk_length", buffers),
          .extra_topk_length = pointer_to<int32_t>("extra_topk_length", buffers)};
}

void PreparedLibrary::run(const FmhaBuffers& buffers) {
  call("run", [&] { return library_.run(&problem_, &buffers, &state_); });
}

void PreparedLibrary::call(std::string_view function, const std::function<int32_t()>& body) {
  state_.message[0] = '\0';
  int32_t status = FMHA_ERROR;
  try {
    status = body();
  } catch (const std::exception& error) {
    throw Error("{}() threw: {}", function, error.what());
  } catch (...) {
    throw Error("{}() threw an exception", function);
  }
  if (status == FMHA_OK) return;
  const std::string_view given(state_.message, strnlen(state_.message, FMHA_MESSAGE_BYTES));
  const std::string_view reason = given.empty() ? "it gives no reason" : given;
  if (status == FMHA_UNSUPPORTED) throw Refusal("{}", reason);
  throw Error("{}() failed: {}{}", function, reason,
              device_.spec().capabilities().runs_cubins
                  ? ""
                  : " (for the simulator, a library needs PTX, and `nvcc -cudart shared` if it is stripped)");
}

}  // namespace fmha
