#include "worker/handle.hpp"

#include <poll.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <sstream>

#include "core/error.hpp"
#include "core/text.hpp"
#include "results/json.hpp"

namespace fmha {
namespace {

using namespace std::chrono_literals;
using enum Message::Kind;

constexpr int kStartUpSeconds = 120;
constexpr auto kSuspended = 500ms;
constexpr auto kGraceAfterFailure = 5s;
constexpr auto kGraceAtEnd = 120s;  // a profiler may write its report now

/// Drivers, Python and the kernel each report this in their own words, which share only this one.
bool lacked_memory(const Result& result) {
  return result.status == Status::kError && to_lower(result.reason).find("memory") != std::string::npos;
}

std::string describe(const Process::Ending& ending) {
  if (ending.signal == 0) return fmt::format("the worker process exited with status {}", ending.exit_code);
  if (ending.signal == SIGKILL) return "the worker process was killed, perhaps for lack of memory";
  return fmt::format("the worker process crashed: {}", strsignal(ending.signal));
}

}  // namespace

Survey WorkerHandle::survey() {
  start_worker();
  Message{kSurvey}.send(worker_->channel());
  pollfd answer{.fd = descriptor(), .events = POLLIN};
  if (poll(&answer, 1, kStartUpSeconds * 1000) == 0)
    throw EnvironmentError("the CUDA driver did not answer in {} s: see whether nvidia-smi does", kStartUpSeconds);
  const std::optional<std::string> line = worker_->channel().receive();
  if (!line) throw EnvironmentError("while looking for GPUs, {}", describe(worker_->stop(kGraceAfterFailure)));
  const Message message = Message::decode(*line);
  if (message.kind == kThrew) throw EnvironmentError("{}", message.text);
  return survey_from_json(message.text);
}

void WorkerHandle::assign(std::string device, Timeout timeout, SweepEvents events) {
  if (is_open_ && device != device_) close();
  device_ = std::move(device);
  timeout_ = timeout;
  events_ = std::move(events);
}

void WorkerHandle::start(CaseGroup group) {
  group_ = std::move(group);
  finished_.assign(group_.size(), false);
  running_.reset();
  deadline_.reset();
  if (group_.empty()) return;
  start_worker();
  if (is_open_) return send_group();
  Message{.kind = kOpen, .text = device_}.send(worker_->channel());
  set_deadline(kStartUpSeconds);
}

void WorkerHandle::read() {
  if (!worker_->channel().fill()) {
    const Process::Ending ending = worker_->stop(kGraceAfterFailure);
    const bool is_kernels_doing = running_ && ending.signal != SIGKILL;
    return blame(is_kernels_doing ? Status::kFault : Status::kError, describe(ending));
  }
  while (worker_) {
    const std::optional<std::string> line = worker_->channel().take_line();
    if (!line) break;
    handle(Message::decode(*line));
  }
}

void WorkerHandle::enforce_deadline() {
  const Clock::time_point now = Clock::now();
  // This process looks several times a second. After a longer gap it was suspended, and the worker with it.
  if (deadline_ && now - last_look_ > kSuspended) *deadline_ += now - last_look_;
  last_look_ = now;
  if (!deadline_ || now < *deadline_) return;
  if (!is_open_) throw EnvironmentError("{} did not open in {} s", device_, kStartUpSeconds);
  worker_->stop(0ms);
  blame(Status::kHang,
        fmt::format("no answer in {} s: the kernel hangs, or needs a longer --timeout", timeout_.seconds));
}

void WorkerHandle::close() {
  const std::chrono::seconds timeout(static_cast<int64_t>(std::ceil(timeout_.seconds)));
  if (worker_) worker_->stop(is_busy() ? 0s : std::clamp(timeout, kGraceAfterFailure, kGraceAtEnd));
  worker_.reset();
  is_open_ = false;
  group_.clear();
  retries_.clear();
}

void WorkerHandle::start_worker() {
  if (worker_) return;
  worker_ = std::make_unique<Worker>([this](Channel& channel) { serve(channel, tasks_); });
  is_open_ = false;
  cases_sent_ = 0;
}

void WorkerHandle::drop_worker() {
  if (worker_) worker_->stop(kGraceAfterFailure);
  worker_.reset();
}

void WorkerHandle::send_group() {
  for (const Case& one : group_) Message{.kind = kCase, .text = to_json_line(one)}.send(worker_->channel());
  cases_sent_ += group_.size();
  Message{kGo}.send(worker_->channel());
}

void WorkerHandle::handle(const Message& message) {
  switch (message.kind) {
    case kOpen:
      is_open_ = true;
      deadline_.reset();
      return send_group();
    case kRunning: running_ = message.index; return set_deadline(timeout_.seconds);
    case kHostWork: running_.reset(); return deadline_.reset();
    case kProgress: return show_progress(message.text);
    case kFinished: return finish(message.index, result_from_json(message.text));
    case kRefused: throw InputError("{}", message.text);
    case kCannotWrite: throw WriteError("{}", message.text);
    case kThrew:
      if (!is_open_) throw EnvironmentError("{}", message.text);
      return blame(Status::kError, message.text);
    case kStickyError: drop_worker(); [[fallthrough]];
    case kDone:
      if (std::ranges::count(finished_, true) > 0) return go_on();
      return blame(Status::kError, "the worker gave no result");
    default: throw Error("a worker sent a message that only its parent may send");
  }
}

void WorkerHandle::show_progress(const std::string& numbers) {
  if (!running_) return;
  if (timeout_.restarts_on_progress) set_deadline(timeout_.seconds);
  double share = 0, flops = 0;
  std::istringstream(numbers) >> share >> flops;
  if (const std::optional<Problem>& problem = group_[*running_].problem)
    share = std::max(share, flops / static_cast<double>(std::max<int64_t>(work_of(*problem).flops, 1)));
  events_.progress(std::min(share, 1.0));
}

void WorkerHandle::finish(size_t index, Result result) {
  if (finished_.at(index)) return;
  finished_[index] = true;
  if (running_ == index) {
    running_.reset();
    deadline_.reset();
  }
  if (cases_sent_ > 1 && lacked_memory(result))
    retries_.push_back(group_[index]);
  else
    events_.finished(group_[index].completed(std::move(result), device_));
}

/// Charges the case on the device, or else the first unfinished one, so that each new worker has less to do.
void WorkerHandle::blame(Status status, const std::string& reason) {
  drop_worker();
  const size_t culprit = running_ && !finished_.at(*running_)
                             ? *running_
                             : std::find(finished_.begin(), finished_.end(), false) - finished_.begin();
  if (culprit < group_.size()) finish(culprit, group_[culprit].result(device_, status, reason));
  go_on();
}

void WorkerHandle::go_on() {
  CaseGroup rest;
  for (size_t i = 0; i < group_.size(); ++i)
    if (!finished_[i]) rest.push_back(std::move(group_[i]));
  if (rest.empty() && !retries_.empty()) {
    drop_worker();
    rest.push_back(std::move(retries_.front()));
    retries_.pop_front();
  }
  start(std::move(rest));
}

void WorkerHandle::set_deadline(double seconds) {
  last_look_ = Clock::now();
  deadline_ = last_look_ + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

}  // namespace fmha
