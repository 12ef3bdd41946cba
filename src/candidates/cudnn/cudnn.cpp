#include "candidates/cudnn/cudnn.hpp"

#include <cudnn_frontend.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <map>
#include <set>

#include "core/shared_library.hpp"
#include "device/nvidia_wheels.hpp"
#include "problem/layout.hpp"

/// The front end looks up cuDNN's functions through this handle.
void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace fmha {
namespace {

namespace fe = cudnn_frontend;

enum TensorId : int64_t {
  kQ = 1,
  kK,
  kV,
  kO,
  kLse,
  kSinks,
  kQueryLengths,
  kKeyLengths,
  kKeyPages,
  kValuePages,
  kDo,
  kDq,
  kDk,
  kDv,
  kDsinks,
  kFirstScalar
};

/// Where a tensor is bound.
struct Place {
  std::string buffer;
  size_t offset_bytes = 0;
};
using Places = std::map<int64_t, Place>;
using Described = std::shared_ptr<fe::graph::Tensor_attributes>;

bool load_cudnn() {
  std::vector<std::string> folders = nvidia_wheel_folders("cudnn/lib");
  std::ranges::move(nvidia_wheel_folders("cu13/lib"), std::back_inserter(folders));
  folders.insert(folders.end(), {FMHA_CUDA_ROOT "/lib64", FMHA_CUDA_ROOT "/lib", "/usr/local/cuda/lib64",
                                 FMHA_DEPS_DIR "/nvidia/cudnn/lib"});
  const auto library = SharedLibrary::open({"libcudnn.so.9"}, folders);
  if (!library) return false;
  // The front end opens a runtime by its bare name, which finds a copy that is already loaded. Left to choose, it
  // would take CUDA 12's even for a cuDNN that was built for 13.
  const size_t cuda_major = library->function<size_t()>("cudnnGetCudartVersion")() / 1000;
  const std::string runtime = fmt::format("libcudart.so.{}", cuda_major);
  if (SharedLibrary::open({runtime}, folders))
    setenv("CUDNN_FRONTEND_CUDART_LIB_NAME", runtime.c_str(), 0);
  else
    SharedLibrary::open({"libcudart.so.13", "libcudart.so.12"}, folders);
  fe::cudnn_dlhandle = library->handle();
  return true;
}

/// One for the process: creating it takes a good part of a second.
cudnnHandle_t handle_on(Gpu& gpu) {
  static cudnnHandle_t handle = nullptr;
  if ((!handle && fe::detail::create_handle(&handle) != CUDNN_STATUS_SUCCESS) ||
      fe::detail::set_stream(handle, gpu.stream()) != CUDNN_STATUS_SUCCESS)
    throw EnvironmentError("cuDNN did not start: {}", fe::detail::get_last_error_string_());
  return handle;
}

/// cuDNN orders dimensions as batch, head, token, column.
std::vector<int64_t> strides_of(const TensorLayout& layout) {
  return {layout.batch_stride, layout.head_stride, layout.token_stride, layout.column_stride};
}

/// Each mask takes the simplest form that means the same, since cuDNN has faster engines for those.
template <class Attributes>
void describe_mask(Attributes& attention, const Problem& problem) {
  bool slides = false, hides_later_keys = false, starts_top_left = true;
  for (int64_t batch = 0; batch < problem.distinct_sequences(); ++batch) {
    const Sequence sequence = problem.sequence(batch);
    slides |= sequence.first_visible_key(sequence.sq - 1) > 0;
    hides_later_keys |= sequence.visible_keys(0) < sequence.sk;
    starts_top_left &= sequence.first_position == 0;
  }
  if (!slides && !hides_later_keys && !problem.alibi) return;
  const Sequence longest = problem.sequence_of(problem.sq, problem.sk);
  const int64_t right = longest.diagonal - longest.first_position;
  if (slides) attention.set_diagonal_band_left_bound(static_cast<int>(longest.window.value() - right));
  attention.set_diagonal_band_right_bound(static_cast<int>(right))
      .set_diagonal_alignment(starts_top_left ? fe::DiagonalAlignment_t::TOP_LEFT
                                              : fe::DiagonalAlignment_t::BOTTOM_RIGHT)
      .set_alibi_mask(problem.alibi);
}

/// A small tensor that is contiguous.
Described table_at(fe::graph::Graph& graph, Places& places, int64_t id, Place place, fe::DataType_t type,
                   int64_t batch = 1, int64_t heads = 1, int64_t rows = 1) {
  auto tensor = fe::graph::Tensor_attributes()
                    .set_name(fmt::format("{}_{}", place.buffer, id))
                    .set_uid(id)
                    .set_data_type(type)
                    .set_dim({batch, heads, rows, 1})
                    .set_stride({heads * rows, rows, 1, 1});
  if (place.offset_bytes > 0) tensor.set_alignment(sizeof(float));
  places[id] = std::move(place);
  return graph.tensor(tensor);
}

/// The sinks, the lengths and the page table.
void describe_tables(fe::graph::Graph& graph, fe::graph::SDPA_attributes& attention, const Problem& problem,
                     Places& places) {
  const auto table = [&](const char* buffer, TensorId id, fe::DataType_t type, int64_t batch, int64_t heads,
                         int64_t rows) { return table_at(graph, places, id, {buffer}, type, batch, heads, rows); };
  constexpr auto kInt = fe::DataType_t::INT32;
  if (problem.sinks) attention.set_sink_token(table("sinks", kSinks, fe::DataType_t::FLOAT, 1, problem.heads, 1));
  if (problem.is_ragged() || problem.is_paged())
    attention.set_padding_mask(true)
        .set_seq_len_q(table("q_lens", kQueryLengths, kInt, problem.batch, 1, 1))
        .set_seq_len_kv(table("kv_lens", kKeyLengths, kInt, problem.batch, 1, 1));
  if (!problem.is_paged()) return;
  const int64_t pages = pages_per_sequence(problem);
  attention.set_paged_attention_k_table(table("page_table", kKeyPages, kInt, problem.batch, 1, pages))
      .set_paged_attention_v_table(table("page_table", kValuePages, kInt, problem.batch, 1, pages))
      .set_paged_attention_max_seq_len_kv(static_cast<int>(pages * problem.page_size));
}

/// Returns O and the LSE.
std::array<Described, 2> attend_in_fp8(fe::graph::Graph& graph, Places& places, const std::array<Described, 3>& qkv,
                                       const fe::graph::SDPA_attributes& attention) {
  int64_t id = kFirstScalar;
  const auto scalar = [&](const char* buffer, size_t offset_bytes) {
    return table_at(graph, places, id++, {buffer, offset_bytes}, fe::DataType_t::FLOAT);
  };
  const auto of_input = [&](size_t index) { return scalar("scales", index * sizeof(float)); };
  const auto own = [&](size_t offset_bytes) { return scalar(CudnnScalars::kBuffer, offset_bytes); };
  const auto [o, lse, largest_p, largest_o] = graph.sdpa_fp8(
      qkv[0], qkv[1], qkv[2], of_input(0), of_input(1), of_input(2), own(offsetof(CudnnScalars, descale_p)),
      own(offsetof(CudnnScalars, scale_p)), own(offsetof(CudnnScalars, scale_o)), attention);
  for (const auto& [largest, buffer] :
       {std::pair(largest_p, CudnnScalars::kMaxima[0]), std::pair(largest_o, CudnnScalars::kMaxima[1])}) {
    places[id] = {buffer};
    largest->set_output(true).set_uid(id++).set_data_type(fe::DataType_t::FLOAT);
    largest->set_dim({1, 1, 1, 1}).set_stride({1, 1, 1, 1});
  }
  o->set_data_type(fe::DataType_t::BFLOAT16);
  return {o, lse};
}

Places describe_attention(fe::graph::Graph& graph, const Problem& problem) {
  Places places{{kQ, {"q"}}, {kK, {"k"}}, {kV, {"v"}}, {kO, {"o"}}, {kLse, {"lse"}}};
  const DeviceLayout layout = layout_of(problem);
  const auto input = [&](const char* name, TensorId id, int64_t heads, int64_t tokens, int64_t columns,
                         const TensorLayout& where) {
    const bool is_pool = id != kQ && problem.is_paged();
    return graph.tensor(fe::graph::Tensor_attributes()
                            .set_name(name)
                            .set_uid(id)
                            .set_dim({is_pool ? pool_pages(problem) : problem.batch, heads,
                                      is_pool ? problem.page_size : tokens, columns})
                            .set_stride(strides_of(where)));
  };

  auto attention = fe::graph::SDPA_attributes()
                       .set_name("attention")
                       .set_generate_stats(true)
                       .set_attn_scale(static_cast<float>(problem.softmax_scale()));
  describe_mask(attention, problem);
  describe_tables(graph, attention, problem, places);

  const std::array qkv{input("q", kQ, problem.heads, problem.sq, problem.hd, layout.q),
                       input("k", kK, problem.kv_heads, problem.sk, problem.hd, layout.k),
                       input("v", kV, problem.kv_heads, problem.sk, problem.hdv, layout.v)};
  const auto [o, lse] = problem.dtype == DType::kFp8 ? attend_in_fp8(graph, places, qkv, attention)
                                                     : graph.sdpa(qkv[0], qkv[1], qkv[2], attention);
  o->set_output(true)
      .set_uid(kO)
      .set_dim({problem.batch, problem.heads, problem.sq, problem.hdv})
      .set_stride(strides_of(layout.o));
  lse->set_output(true)
      .set_uid(kLse)
      .set_data_type(fe::DataType_t::FLOAT)
      .set_dim({problem.batch, problem.heads, problem.sq, 1})
      .set_stride({layout.lse.batch_stride, layout.lse.head_stride, 1, 1});
  return places;
}

Places describe_gradients(fe::graph::Graph& graph, const Problem& problem) {
  Places places;
  const auto describe = [&](fe::graph::Tensor_attributes& tensor, TensorId id, const char* name) -> auto& {
    const TensorSpec spec = backward_pass().tensor(name).spec(problem);
    std::vector<int64_t> sizes, strides;
    for (const char letter : std::string_view("bhsd")) {
      const size_t i = spec.letters.find(letter);
      sizes.push_back(i == std::string_view::npos ? 1 : spec.shape[i]);
      strides.push_back(i == std::string_view::npos ? 1 : spec.strides[i]);
    }
    places[id] = {name};
    if (id == kLse) tensor.set_data_type(fe::DataType_t::FLOAT);
    return tensor.set_name(name).set_uid(id).set_dim(sizes).set_stride(strides);
  };
  const auto input = [&](TensorId id, const char* name) {
    fe::graph::Tensor_attributes tensor;
    return graph.tensor(describe(tensor, id, name));
  };
  auto attention = fe::graph::SDPA_backward_attributes()
                       .set_name("gradients")
                       .set_attn_scale(static_cast<float>(problem.softmax_scale()))
                       .set_deterministic_algorithm(problem.deterministic);
  describe_mask(attention, problem);
  if (problem.sinks)
    attention.set_sink_token(table_at(graph, places, kSinks, {"sinks"}, fe::DataType_t::FLOAT, 1, problem.heads))
        .set_dsink_token(table_at(graph, places, kDsinks, {"dsinks"}, fe::DataType_t::FLOAT, 1, problem.heads));
  const auto [dq, dk, dv] = graph.sdpa_backward(input(kQ, "q"), input(kK, "k"), input(kV, "v"), input(kO, "o"),
                                                input(kDo, "do"), input(kLse, "lse"), attention);
  describe(dq->set_output(true), kDq, "dq");
  describe(dk->set_output(true), kDk, "dk");
  describe(dv->set_output(true), kDv, "dv");
  return places;
}

fe::DataType_t type_of(DType dtype) {
  if (dtype == DType::kFp8) return fe::DataType_t::FP8_E4M3;
  return dtype == DType::kBf16 ? fe::DataType_t::BFLOAT16 : fe::DataType_t::HALF;
}

class FrontendAttention final : public CudnnAttention {
 public:
  explicit FrontendAttention(Gpu& gpu) : handle_(handle_on(gpu)) {}

  fe::error_t build(const Problem& problem) {
    graph_.set_io_data_type(type_of(problem.dtype))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    places_ = problem.is_backward() ? describe_gradients(graph_, problem) : describe_attention(graph_, problem);
    if (auto status = graph_.validate(); status.is_bad()) return status;
    if (auto status = graph_.build_operation_graph(handle_); status.is_bad()) return status;
    if (auto status = graph_.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}); status.is_bad())
      return status;
    if (auto status = graph_.check_support(); status.is_bad()) return status;

    fe::error_t last_refusal{fe::error_code_t::GRAPH_NOT_SUPPORTED, "it offers no plan"};
    std::set<std::string> seen;  // the two lists of plans overlap
    for (int64_t index = 0; index < graph_.get_execution_plan_count(); ++index) {
      std::string name;
      if (graph_.get_plan_name_at_index(index, name).is_good() && !seen.insert(name).second) continue;
      if (auto status = graph_.build_plan_at_index(index); status.is_bad())
        last_refusal = status;
      else
        plans_.push_back(index);
    }
    return plans_.empty() ? last_refusal : fe::error_t{};
  }

  int64_t plan_count() const override { return std::ssize(plans_); }

  int64_t workspace_bytes() const override {
    int64_t most = 0;
    for (const int64_t index : plans_) most = std::max(most, graph_.get_workspace_size_plan_at_index(index));
    return most;
  }

  void enqueue(int64_t plan, const Bindings& buffers) override {
    const auto pointer = [&](const Place& at) { return std::bit_cast<void*>(buffers.at(at.buffer) + at.offset_bytes); };
    std::unordered_map<int64_t, void*> tensors;
    for (const auto& [id, place] : places_) tensors[id] = pointer(place);
    auto status = graph_.execute_plan_at_index(handle_, tensors, pointer({"workspace"}), plans_.at(plan));
    if (status.is_bad()) throw Error("cuDNN failed: {}", status.get_message());
  }

 private:
  cudnnHandle_t handle_;
  fe::graph::Graph graph_;
  Places places_;
  std::vector<int64_t> plans_;
};

}  // namespace

OrUnsupported<std::string> cudnn_version() {
  static const bool loaded = load_cudnn();
  if (!loaded) return unsupported("cuDNN (libcudnn.so.9) was not found: install it, or add it to LD_LIBRARY_PATH");
  const size_t version = fe::detail::get_backend_version();
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

OrUnsupported<std::unique_ptr<CudnnAttention>> make_cudnn_attention(const Problem& problem, Gpu& gpu) {
  if (const auto version = cudnn_version(); !version) return version.why();
  auto attention = std::make_unique<FrontendAttention>(gpu);
  if (auto status = attention->build(problem); status.is_bad())
    return unsupported("cuDNN refuses it: {}", status.get_message());
  return std::unique_ptr<CudnnAttention>(std::move(attention));
}

}  // namespace fmha
