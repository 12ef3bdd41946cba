// Calls to functions that the driver would supply: `printf` and `assert`. The program's builder inlines all others.
#include <cstdio>
#include <cstring>
#include <string>

#include "sim/isa/instruction_set.hpp"
#include "sim/machine/addressing.hpp"

namespace fmha::sim {
namespace {

constexpr size_t kLongestText = 4096;
constexpr size_t kMaxPrintedBytes = 1 << 20;

/// One thread's view of memory.
struct Thread {
  Warp& warp;
  int lane;

  template <class T>
  T read(uint64_t address) const {
    T value;
    std::memcpy(&value, locate(warp, Space::kGeneric, address, lane, sizeof value, sizeof value).data, sizeof value);
    return value;
  }

  std::string text_at(uint64_t address) const {
    if (address == 0) return "(null)";
    std::string text;
    for (char c = 0; text.size() < kLongestText && (c = read<char>(address + text.size())) != 0;) text += c;
    return text;
  }
};

/// `vprintf`, whose arguments lie one after another, each aligned to its size.
class Printer {
 public:
  Printer(Thread thread, uint64_t arguments) : thread_(thread), next_(arguments) {}

  std::string print(std::string_view format) {
    std::string text;
    while (!format.empty()) {
      const size_t percent = format.find('%');
      text += format.substr(0, percent);
      const size_t end =
          percent == std::string_view::npos ? percent : format.find_first_not_of("-+ #0123456789.*hlzjt", percent + 1);
      if (end == std::string_view::npos) break;
      text += convert(format.substr(percent, end - percent), format[end]);
      format.remove_prefix(end + 1);
    }
    return text;
  }

  int taken() const { return taken_; }

 private:
  template <class T>
  T take() {
    next_ = (next_ + sizeof(T) - 1) / sizeof(T) * sizeof(T) + sizeof(T);
    ++taken_;
    return thread_.read<T>(next_ - sizeof(T));
  }

  template <class T>
  static std::string formatted(const std::string& specification, T value) {
    std::array<char, kLongestText> buffer{};
    std::snprintf(buffer.data(), buffer.size(), specification.c_str(), value);
    return buffer.data();
  }

  std::string convert(std::string_view flags, char conversion) {
    std::string specification;
    for (const char c : flags) {
      if (c == '*')
        specification += std::to_string(take<int32_t>());
      else if (std::string_view("hlzjt").find(c) == std::string_view::npos)
        specification += c;
    }
    const auto is_one_of = [&](std::string_view set) { return set.find(conversion) != std::string_view::npos; };
    const bool is_long = flags.find_first_of("lzjt") != std::string_view::npos;
    if (is_one_of("diuoxX") && is_long) return formatted(specification + "ll" + conversion, take<long long>());
    if (is_one_of("diuoxXc")) return formatted(specification + conversion, take<int32_t>());
    if (is_one_of("fFeEgGaA")) return formatted(specification + conversion, take<double>());
    if (conversion == 's') return formatted(specification + conversion, thread_.text_at(take<uint64_t>()).c_str());
    if (conversion == 'p') return fmt::format("{:#x}", take<uint64_t>());
    return conversion == '%' ? "%" : std::string(flags) + conversion;
  }

  Thread thread_;
  uint64_t next_;
  int taken_ = 0;
};

/// Generic addresses of `.param` variables.
struct Call {
  std::vector<uint64_t> results;
  std::vector<uint64_t> arguments;
};

void call_printf(const Call& call, Warp& warp) {
  for (const int lane : EachLane(warp.active())) {
    const Thread thread{warp, lane};
    Printer printer(thread, thread.read<uint64_t>(call.arguments[1]));
    const std::string text = printer.print(thread.text_at(thread.read<uint64_t>(call.arguments[0])));
    if (warp.cluster.printed.size() < kMaxPrintedBytes) warp.cluster.printed += text;
    const int32_t taken = printer.taken();
    for (const uint64_t result : call.results)
      std::memcpy(locate(warp, Space::kGeneric, result, lane, sizeof taken, sizeof taken).writable(), &taken,
                  sizeof taken);
  }
}

void call_assert_fail(const Call& call, Warp& warp) {
  const Thread thread{warp, first_lane(warp.active())};
  throw KernelFault(HazardKind::kTrap, "the assertion `{}` failed in lane {}",
                    thread.text_at(thread.read<uint64_t>(call.arguments[0])), thread.lane);
}

void decode_call(Decoder& decoder) {
  decoder.take("uni");
  const auto parameters = [&] {
    const bool has_list = decoder.has_operand() && decoder.peek().kind == ptx::Operand::Kind::kList;
    return has_list ? decoder.frame.parameter_addresses(decoder.scope, decoder.take_operand())
                    : std::vector<uint64_t>();
  };
  Call call{parameters()};
  const std::string& name = decoder.take_operand().name;
  call.arguments = parameters();
  if (name == "vprintf" && call.arguments.size() == 2)
    decoder.emit([call](Warp& warp) { call_printf(call, warp); });
  else if (name == "__assertfail" && !call.arguments.empty())
    decoder.emit([call](Warp& warp) { call_assert_fail(call, warp); });
  else
    throw Refusal("'{}' is a pointer, or a function that has no body here", name);
}

constexpr auto kSystemCallForms = std::to_array<Form>({{"call", decode_call}});

}  // namespace

std::span<const Form> system_call_forms() { return kSystemCallForms; }

}  // namespace fmha::sim
