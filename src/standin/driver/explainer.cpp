#include "standin/driver/explainer.hpp"

#include <atomic>

#include "core/enum_names.hpp"
#include "core/text.hpp"
#include "standin/driver/card.hpp"

namespace fmha::driver {
namespace {

std::atomic<void (*)()> tensor_lister = nullptr;

void add_explanation(Result& result, const Explanation& explanation) {
  result.explanation = explanation;
  if (!explanation.stage || is_failure(result.status)) return;
  result.status = Status::kFail;
  result.reason = fmt::format("--explain finds a wrong stage: {}", name_of(*explanation.stage));
}

}  // namespace

sim::Watcher& Explainer::start() { return *(recording_ = std::make_unique<explaining::Recording>()); }

void Explainer::finish(Card& card, Result& result) {
  std::unique_ptr<explaining::Recording> recording = std::move(recording_);
  const bool has_completed = result.status == Status::kPass || result.status == Status::kFail;
  if (!has_completed && result.status != Status::kFault) return;
  sim::GlobalMemory& memory = card.device().memory();
  // A launch from a graph may come after its tensors were freed.
  std::erase_if(tensors, [&](const explaining::ScriptTensor& tensor) {
    return memory.bytes_from(tensor.address) < tensor.end() - tensor.address;
  });
  if (waiting_ && has_completed && recording->mmas.empty() && waiting_->take_output(*recording, tensors, memory)) {
    add_explanation(result_of_waiting_, waiting_->explanation());
    card.report(result_of_waiting_);
    waiting_.reset();
  }
  if (recording->mmas.empty()) return;
  waiting_ = std::make_unique<explaining::ScriptLaunch>(std::move(recording), tensors,
                                                        card.handover.value().explain.value(), memory, has_completed);
  result_of_waiting_ = {.id = result.id, .kernel = result.kernel, .status = Status::kPass};
  add_explanation(result, waiting_->explanation());
  if (!waiting_->awaits_output()) waiting_.reset();
}

void ask_for_tensors() {
  void (*const list)() = tensor_lister;
  if (list == nullptr) return;
  call_always([](Card& card) { card.explainer.tensors.clear(); });
  list();
}

}  // namespace fmha::driver

using namespace fmha;
using namespace fmha::driver;

extern "C" {

void fmhaSetTensorLister(void (*list)()) { tensor_lister = list; }

CUresult fmhaNoteTensor(const char* name, CUdeviceptr address, const char* dtype, int rank, const long long* shape,
                        const long long* strides) {
  return call_always([&](Card& card) {
    card.explainer.tensors.push_back(
        {printable(name), address, enum_named<DType>(dtype).value(), {shape, shape + rank}, {strides, strides + rank}});
  });
}

}  // extern "C"
