#include "standin/driver/card.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "core/file.hpp"
#include "core/text.hpp"
#include "results/json.hpp"
#include "standin/driver/code_image.hpp"

namespace fmha::driver {
namespace {

/// The oldest simulator that can run PTX for this architecture.
int arch_for(int newest_ptx) {
  const std::vector<ArchSpec> archs = simulated_archs();
  const auto fitting = std::ranges::lower_bound(archs, newest_ptx, {}, &ArchSpec::number);
  return newest_ptx > 0 && fitting != archs.end() ? fitting->number : kDefaultSimulatedArch;
}

CUresult code_of(const std::exception& error) {
  if (const auto* known = dynamic_cast<const DriverError*>(&error)) return known->code;
  return dynamic_cast<const EnvironmentError*>(&error) != nullptr ? CUDA_ERROR_UNKNOWN : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

sim::SimulatedDevice& Card::device() {
  if (attached_ != nullptr) return *attached_;
  if (device_ == nullptr) {
    handover = exec::Handover::from_environment();
    SimOptions& options = handover->simulator;
    if (options.arch == exec::kArchOfProgram) options.arch = arch_for(uses_default_arch ? 0 : newest_expected_ptx);
    options.print = [this](std::string_view text) {
      if (!mutes_printf) std::fwrite(text.data(), 1, text.size(), stdout);
    };
    SimOptions for_device = options;
    if (for_device.inspect) for_device.inspect->launch = 1;  // it sees one at a time, so the card counts them
    device_ = std::make_unique<sim::SimulatedDevice>(for_device);
  }
  return *device_;
}

void Card::attach(sim::SimulatedDevice& device) {
  if (std::exchange(attached_, &device) == &device) return;
  attached_lifetime_ = device.lifetime();
  ++generation_;
  allocations.clear();
  sticky_error = CUDA_SUCCESS;
}

void Card::notice_end_of_attached_device() {
  if (attached_ == nullptr || !attached_lifetime_.expired()) return;
  attached_ = nullptr;
  ++generation_;
  allocations.clear();
  sticky_error = CUDA_ERROR_DEINITIALIZED;
}

void Card::reset() {
  for (const auto& [address, allocation] : allocations) device().release(address);
  ++generation_;
  allocations.clear();
  sticky_error = CUDA_SUCCESS;
}

void Card::add_allocation(DeviceAddress address, FmhaMemoryKind kind) {
  const std::shared_ptr<void> lifetime(nullptr, [this, address, born = generation_](void*) {
    if (born == generation_) device().release(address);
  });
  allocations[address] = {kind, lifetime};
  for (Graph* graph : streams.captures()) graph->buffers.push_back(lifetime);
}

void Card::report(Result result) {
  if (attached_ != nullptr) return;
  result.device = device().spec().id;
  const FileDescriptor file(open(handover->results_path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file || !file.write_all(std::string(trim(to_json_line(result))) + '\n'))
    throw EnvironmentError("cannot report to fmha-bench: {}", last_system_error());
}

CUresult call(const std::function<void(Card&)>& body) {
  CUresult sticky_error = CUDA_SUCCESS;
  const CUresult result = call_always([&](Card& card) {
    sticky_error = card.sticky_error;
    if (sticky_error == CUDA_SUCCESS) body(card);
  });
  return sticky_error == CUDA_SUCCESS ? result : sticky_error;
}

CUresult call_always(const std::function<void(Card&)>& body) {
  // Never destroyed: a program may free its buffers from its own static destructors.
  static Card& card = *new Card;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  try {
    card.notice_end_of_attached_device();
    body(card);
    return CUDA_SUCCESS;
  } catch (const std::exception& error) {
    return fmhaFail(code_of(error), error.what());
  }
}

}  // namespace fmha::driver

using namespace fmha;
using namespace fmha::driver;

extern "C" {

CUresult fmhaFail(CUresult code, const char* reason) {
  std::fputs(fmt::format("fmha-bench: a CUDA call failed: {}\n", printable(reason)).c_str(), stderr);
  return code;
}

CUresult fmhaRefuse(const char* name, const char* reason) {
  call_always([&](Card& card) { card.report({.id = name, .kernel = name, .reason = reason}); });
  return fmhaFail(CUDA_ERROR_NOT_SUPPORTED, reason);
}

int fmhaRefuseMissing(const char* function) {
  return fmhaRefuse(function, fmt::format("the simulator's stand-in for CUDA does not have {}", function).c_str());
}

CUresult fmhaStatus() {
  return call([](Card&) {});
}

void fmhaExpectImage(const void* image) {
  call_always([&](Card& card) {
    if (card.uses_default_arch || card.handover || card.is_attached()) return;
    for (const EmbeddedPtx& ptx : embedded_ptx(image))
      card.newest_expected_ptx = std::max(card.newest_expected_ptx, ptx.arch);
  });
}

void fmhaUseDefaultArch() {
  call_always([](Card& card) { card.uses_default_arch = true; });
}

void fmhaAttachDevice(void* device) {
  call_always([&](Card& card) { card.attach(*static_cast<sim::SimulatedDevice*>(device)); });
}

unsigned long long fmhaLaunchCount() {
  uint64_t count = 0;
  call_always([&](Card& card) { count = card.launch_count; });
  return count;
}

int fmhaCapturingStreamCount() {
  int count = 0;
  call_always([&](Card& card) { count = static_cast<int>(card.streams.captures().size()); });
  return count;
}

}  // extern "C"
