#include "conformance/observation.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <map>

#include "core/digest.hpp"
#include "core/text.hpp"
#include "device/binding.hpp"
#include "device/compile/compiler.hpp"

namespace fmha::conformance {
namespace {

/// What "out" holds before the launch: a small finite number in every type, for reductions to add to.
constexpr std::byte kBlank{0x3c};

using Words = std::vector<uint32_t>;

uint32_t word_at(const Observation& observation, size_t offset) {
  uint32_t word = 0;
  std::memcpy(&word, &observation.bytes[offset], sizeof word);
  return word;
}

/// The values that a tolerance applies to, or else the two halves of a 64-bit FNV-1a digest.
Words summary_of(const Observation& observation) {
  Words words;
  if (const std::optional<Tolerance>& tolerance = observation.output.tolerance) {
    for (size_t i = 0; i < Tolerance::kValues; ++i) words.push_back(word_at(observation, i * tolerance->stride_bytes));
    return words;
  }
  const uint64_t digest = Digest64().add(observation.bytes).value();
  return {static_cast<uint32_t>(digest >> 32), static_cast<uint32_t>(digest)};
}

std::map<std::string, Words> parse_recording(std::string_view recording) {
  std::map<std::string, Words> summaries;
  for (const std::string& line : split(recording, '\n')) {
    const std::vector<std::string> fields = split(trim(line), ' ');
    for (size_t i = 1; i < fields.size(); ++i)
      std::from_chars(fields[i].data(), fields[i].data() + fields[i].size(), summaries[fields[0]].emplace_back(), 16);
  }
  return summaries;
}

std::optional<std::string> first_outside(const Tolerance& tolerance, const Words& card, const Words& simulator) {
  for (size_t i = 0; i < card.size(); ++i) {
    const double wanted = std::bit_cast<float>(card[i]);
    const double got = std::bit_cast<float>(simulator[i]);
    const bool close =
        std::isfinite(wanted) && std::abs(got - wanted) <= tolerance.absolute + tolerance.relative * std::abs(wanted);
    if (!close && got != wanted && !(std::isnan(got) && std::isnan(wanted)))
      return fmt::format("value {} is {:.9g} on the card and {:.9g} on the simulator", i, wanted, got);
  }
  return std::nullopt;
}

std::optional<std::string> first_unequal(const Observation& card, const Observation& simulator) {
  const auto offset = static_cast<size_t>(std::ranges::mismatch(card.bytes, simulator.bytes).in1 - card.bytes.begin());
  if (offset == card.bytes.size()) return std::nullopt;
  const size_t word = offset / sizeof(uint32_t) * sizeof(uint32_t);
  return fmt::format("the word at byte {} is {:#010x} on the card and {:#010x} on the simulator", word,
                     word_at(card, word), word_at(simulator, word));
}

}  // namespace

Outcome observe(const Experiment& experiment, Device& device, std::vector<Observation>& observations) {
  const KernelHandle kernel = device.load(compile(experiment.launch.kernel, device.spec().arch));
  int64_t output_bytes = 0;
  for (const Output& output : experiment.outputs) output_bytes += static_cast<int64_t>(output.bytes);
  const DeviceAddress in = device.allocate(std::ssize(experiment.input), "in");
  const DeviceAddress out = device.allocate(output_bytes, "out");
  device.upload(in, experiment.input);
  device.fill(out, kBlank, output_bytes);
  device.enqueue(kernel, experiment.launch.shape,
                 bind_arguments(experiment.launch, {{"in", in}, {"out", out}}, device));

  Outcome outcome = device.finish();
  if (outcome.status == Outcome::Status::kCompleted) {
    DeviceAddress next = out;
    for (const Output& output : experiment.outputs) {
      observations.push_back({output, std::vector<std::byte>(output.bytes)});
      device.download(observations.back().bytes, next);
      next += output.bytes;
    }
  }
  device.release(in);
  device.release(out);
  return outcome;
}

std::string to_recording(const std::vector<Observation>& observations, std::string_view card) {
  std::string text = fmt::format("# Written by `fmha-bench selftest --record` on {}\n", card);
  for (const Observation& observation : observations) {
    text += observation.output.name;
    for (const uint32_t word : summary_of(observation)) text += fmt::format(" {:08x}", word);
    text += '\n';
  }
  return text;
}

std::vector<std::string> differences(const std::vector<Observation>& observations, std::string_view recording) {
  std::map<std::string, Words> recorded = parse_recording(recording);
  std::vector<std::string> lines;
  for (const Observation& observation : observations) {
    const Words& card = recorded[observation.output.name];
    const Words simulator = summary_of(observation);
    std::optional<std::string> difference;
    if (card.size() != simulator.size())
      difference = "it has not been recorded";
    else if (observation.output.tolerance)
      difference = first_outside(*observation.output.tolerance, card, simulator);
    else if (card != simulator)
      difference = "its bytes are not those that the card gave";
    if (difference) lines.push_back(fmt::format("{}: {}", observation.output.name, *difference));
  }
  return lines;
}

std::vector<std::string> differences(const std::vector<Observation>& card, const std::vector<Observation>& simulator) {
  std::vector<std::string> lines;
  for (size_t i = 0; i < std::min(card.size(), simulator.size()); ++i) {
    const Output& output = card[i].output;
    const auto difference = output.tolerance
                                ? first_outside(*output.tolerance, summary_of(card[i]), summary_of(simulator[i]))
                                : first_unequal(card[i], simulator[i]);
    if (difference) lines.push_back(fmt::format("{}: {}", output.name, *difference));
  }
  return lines;
}

}  // namespace fmha::conformance
