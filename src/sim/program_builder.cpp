#include "sim/program_builder.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/math.hpp"
#include "core/text.hpp"
#include "sim/decode/join_points.hpp"
#include "sim/decode/refusals.hpp"
#include "sim/isa/control.hpp"
#include "sim/isa/instruction_set.hpp"
#include "sim/isa/move.hpp"
#include "sim/machine/cluster.hpp"
#include "sim/provenance/register_types.hpp"

namespace fmha::sim {
namespace {

using Kind = ptx::Operand::Kind;

constexpr size_t kMaxStatements = 1 << 20;
constexpr size_t kDeepestCall = 64;
constexpr uint64_t kMaxGlobalBytes = uint64_t{1} << 30;

class Builder {
 public:
  Builder(const ptx::Module& module, const GlobalAddresses& globals, int arch, std::vector<uint32_t> slots = {})
      : module_(module), globals_(globals), arch_(arch_spec(arch)), storage_(program_, globals, std::move(slots)) {}

  /// Decodes the kernel only to learn which of its registers can share slots, and what types they hold.
  std::pair<std::vector<uint32_t>, RegisterTypes> study_registers(const ptx::Function& kernel) && {
    add_kernel(kernel);
    return {share_slots(program_, storage_.uses()), RegisterTypes(program_)};
  }

  Program build(const ptx::Function& kernel) && {
    add_kernel(kernel);
    if (!refused_->empty()) add_refusals_of_other_kernels(kernel);
    storage_.finish();
    find_join_points(program_.instructions);
    return std::move(program_);
  }

 private:
  void add_kernel(const ptx::Function& kernel) {
    Frame frame(module_, kernel, storage_);
    for (const ptx::Variable& parameter : kernel.parameters)
      frame.bind_parameter(parameter, storage_.place_parameter(parameter));
    add_function(frame);
    add_statement({.opcode = "exit"}, frame);
  }

  /// So that one run names all that stands between a module and the simulator.
  void add_refusals_of_other_kernels(const ptx::Function& kernel) {
    for (const auto& [name, function] : module_.functions) {
      if (!function.is_entry || &function == &kernel) continue;
      Builder other(module_, globals_, arch_.number);
      try {
        other.add_kernel(function);
      } catch (const InputError& error) {
        other.refused_->push_back(
            {name, error.what(), function.statements.empty() ? 0 : function.statements.front().ptx_line});
      }
      refused_->insert(refused_->end(), other.refused_->begin(), other.refused_->end());
    }
  }

  uint32_t next_pc() const { return static_cast<uint32_t>(program_.instructions.size()); }

  void add_function(Frame& frame) {
    call_stack_.push_back(&frame.function);
    std::vector<uint32_t> pcs;
    for (const ptx::Statement& statement : frame.function.statements) {
      pcs.push_back(next_pc());
      add_statement(statement, frame);
    }
    pcs.push_back(next_pc());
    for (const uint32_t pc : std::span(pcs).first(pcs.size() - 1))
      for (uint32_t& target : program_.instructions[pc].targets)
        if (target != kNoPc) target = pcs[target];
    call_stack_.pop_back();
  }

  /// `decode_into(Instruction&)` may throw Refusal, and the result then says that it did.
  template <class Decode>
  bool add_instruction(const ptx::Statement& statement, Frame& frame, const Decode& decode_into) {
    if (next_pc() > kMaxStatements) throw InputError("the kernel has over {} instructions", kMaxStatements);
    Instruction instruction{
        .mnemonic = statement.mnemonic(), .ptx_line = statement.ptx_line, .location = statement.location};
    bool is_decoded = true;
    try {
      decode_into(instruction);
    } catch (const Refusal& refusal) {
      is_decoded = false;
      refuse(statement, frame, instruction, refusal.what());
    }
    program_.instructions.push_back(std::move(instruction));
    return is_decoded;
  }

  /// Every statement becomes one instruction, and a call is followed by those of its callee.
  void add_statement(const ptx::Statement& statement, Frame& frame) {
    std::optional<Frame> callee;
    const auto decode_into = [&](Instruction& instruction) { decode(statement, frame, instruction, callee); };
    if (!add_instruction(statement, frame, decode_into) || !callee) return;
    pass_registers(statement, frame, *callee, false);
    add_function(*callee);
    pass_registers(statement, frame, *callee, true);
  }

  /// A move for each parameter, or each result, that the callee declares as `.reg`.
  void pass_registers(const ptx::Statement& call, Frame& caller, Frame& callee, bool returns) {
    const std::vector<ptx::Variable>& formals = returns ? callee.function.results : callee.function.parameters;
    for (size_t i = 0; i < formals.size(); ++i) {
      if (formals[i].space != Space::kRegister) continue;
      const ptx::Operand& actual = (returns ? call.operands.front() : call.operands.back()).items[i];
      const ptx::Operand formal{.kind = Kind::kName, .name = formals[i].name};
      add_instruction(call, caller, [&](Instruction& instruction) {
        const ptx::Statement at_entry;
        Decoder outside(call, 0, caller, program_, instruction, arch_);
        Decoder inside(at_entry, 0, callee, program_, instruction, arch_);
        if (formals[i].type == kB128) throw Refusal("a .b128 register as a parameter is not modelled");
        (returns ? inside : outside).source(returns ? formal : actual, formals[i].type);
        (returns ? outside : inside).destination(returns ? actual : formal, formals[i].type);
        emit_copy(outside);
      });
    }
  }

  void decode(const ptx::Statement& statement, Frame& frame, Instruction& instruction, std::optional<Frame>& callee) {
    const Form* form = find_form(statement);
    const auto modifiers_in_name = form != nullptr ? std::ranges::count(form->name.substr(1), '.') : 0;
    Decoder decoder(statement, modifiers_in_name, frame, program_, instruction, arch_);
    if (statement.guard) instruction.guard = decoder.predicate(*statement.guard);
    instruction.flow = {};  // control flow carries no data

    if (const ptx::Function* function = callee_of(statement)) {
      bind_call(statement, frame, callee.emplace(module_, *function, storage_));
      return emit_call(statement, decoder);
    }
    if (form == nullptr) throw Refusal("it is not modelled");
    if (form->needs != nullptr) decoder.require_feature(form->needs);
    form->decode(decoder);
    decoder.require_all_taken();
  }

  void refuse(const ptx::Statement& statement, Frame& frame, Instruction& instruction, std::string reason) {
    instruction.flow = {};
    instruction.collective.reset();
    instruction.targets.clear();
    instruction.falls_through = false;
    refused_->push_back({instruction.mnemonic, std::move(reason), statement.ptx_line, statement.location});
    Decoder(statement, 0, frame, program_, instruction, arch_)
        .emit([all = refused_, index = refused_->size() - 1](Warp& warp) {
          throw KernelFault(HazardKind::kUnsupportedInstruction, "{}",
                            describe_refusals((*all)[index], *all, warp.cluster.grid.program));
        });
  }

  const ptx::Function* callee_of(const ptx::Statement& statement) const {
    const auto name = std::ranges::find(statement.operands, Kind::kName, &ptx::Operand::kind);
    if (statement.opcode != "call" || name == statement.operands.end()) return nullptr;
    const auto found = module_.functions.find(name->name);
    return found != module_.functions.end() && !found->second.is_entry ? &found->second : nullptr;
  }

  /// The callee's `.param` parameters are the caller's variables under other names.
  void bind_call(const ptx::Statement& call, Frame& caller, Frame& callee) const {
    if (call_stack_.size() > kDeepestCall || std::ranges::count(call_stack_, &callee.function) > 0)
      throw Refusal("recursion is not modelled");
    const auto bind = [&](const std::vector<ptx::Variable>& formals, const ptx::Operand& list) {
      if (list.items.size() != formals.size())
        throw Refusal("it does not match the parameters of '{}'", callee.function.name);
      for (size_t i = 0; i < formals.size(); ++i)
        if (formals[i].space != Space::kRegister)
          callee.bind_parameter(formals[i], caller.parameter_addresses(call.scope, {.items = {list.items[i]}}).front());
    };
    bind(callee.function.results, call.operands.front());
    bind(callee.function.parameters, call.operands.back());
  }

  /// The callee's instructions follow, so a call only takes the threads that skip it past them.
  static void emit_call(const ptx::Statement& call, Decoder& decoder) {
    std::optional<Predicate>& guard = decoder.instruction.guard;
    if (!guard) return decoder.emit_nothing();
    guard->negated = !guard->negated;
    emit_branch(decoder, static_cast<uint32_t>(&call - decoder.frame.function.statements.data()) + 1);
  }

  const ptx::Module& module_;
  const GlobalAddresses& globals_;
  ArchSpec arch_;
  Program program_;
  Storage storage_;
  std::vector<const ptx::Function*> call_stack_;
  std::shared_ptr<std::vector<RefusedStatement>> refused_ = std::make_shared<std::vector<RefusedStatement>>();
};

std::vector<uint64_t> directive(const ptx::Function& kernel, std::string_view name) {
  const auto found = kernel.directives.find(name);
  return found != kernel.directives.end() ? found->second : std::vector<uint64_t>();
}

/// Saturates far above any limit of a launch.
uint64_t product(const std::vector<uint64_t>& values) {
  uint64_t result = 1;
  for (const uint64_t value : values) result = std::min<uint64_t>(result * value, 1 << 20);
  return result;
}

std::optional<uint64_t> largest_setmaxnreg(const ptx::Function& kernel) {
  std::optional<uint64_t> largest;
  for (const ptx::Statement& statement : kernel.statements)
    if (statement.opcode == "setmaxnreg" && !statement.operands.empty())
      largest = std::max(largest.value_or(0), statement.operands.front().value);
  return largest;
}

void read_launch_directives(const ptx::Function& kernel, Program& program) {
  constexpr uint64_t kRegistersInSm = 65536;
  constexpr uint64_t kMaxRegisters = 255;
  program.required_block = directive(kernel, "reqntid");
  program.required_cluster = directive(kernel, "reqnctapercluster");
  program.grid_counts_clusters = kernel.directives.contains("blocksareclusters");
  const std::vector<uint64_t> bounds =
      program.required_block.empty() ? directive(kernel, "maxntid") : program.required_block;
  program.max_threads = bounds.empty() ? 0 : product(bounds);

  // ptxas gives a kernel that uses setmaxnreg all the registers that its launch bounds allow, up to its largest count.
  const uint64_t resident_threads =
      round_up(program.max_threads, kWarpSize) * product(directive(kernel, "minnctapersm"));
  const uint64_t allowed = kRegistersInSm / std::max<uint64_t>(resident_threads, 1) / 8 * 8;
  const std::vector<uint64_t> limit = directive(kernel, "maxnreg");
  const std::optional<uint64_t> largest = largest_setmaxnreg(kernel);
  program.registers_at_launch = static_cast<int>(
      round_up(std::min({limit.empty() ? allowed : limit[0], kMaxRegisters, largest.value_or(kMaxRegisters)}), 8));
  program.honours_setmaxnreg =
      largest && (!limit.empty() || (!bounds.empty() && kernel.directives.contains("minnctapersm")));
}

uint64_t initial_value(const ptx::Operand& operand, const ptx::Variable& variable, const GlobalAddresses& globals) {
  if (const std::optional<uint64_t> bits = operand.literal_bits(variable.type)) return *bits;
  // A function has no address here, and a call through a pointer is refused.
  const auto target = globals.find(operand.name);
  return target != globals.end() ? target->second + operand.value : 0;
}

/// A target that ends in "a" serves no later architecture, and one that ends in "f" no later generation. PTX for a
/// later architecture of the same generation runs, as far as it keeps to the instructions that this one has.
void require_runnable(const std::string& target, int arch) {
  if (!target.starts_with("sm_")) return;
  const int number = std::atoi(target.c_str() + 3);
  if (number / 10 > arch / 10 || (target.ends_with('a') && number < arch) ||
      (target.ends_with('f') && number / 10 != arch / 10))
    throw InputError("this PTX is for {}, which sm_{} cannot run: choose another --device", target, arch);
}

}  // namespace

GlobalAddresses place_globals(const ptx::Module& module, GlobalMemory& memory) {
  GlobalAddresses globals;
  uint64_t total_bytes = 0;
  for (const auto& [key, variable] : module.variables) {
    if (variable.space != Space::kGlobal && variable.space != Space::kConst) continue;
    if (variable.range > 0 || (total_bytes += variable.bytes()) > kMaxGlobalBytes)
      throw InputError("the variable '{}' does not fit the simulator's {} for a module", variable.name,
                       format_bytes(kMaxGlobalBytes));
    globals[variable.name] = memory.allocate(variable.bytes(), variable.name);
  }
  for (const auto& [name, address] : globals) {
    const ptx::Variable& variable = module.variables.find(name)->second;
    std::byte* data = memory.locate(address, variable.bytes());
    std::fill_n(data, variable.bytes(), std::byte{0});
    for (const ptx::Operand& operand : variable.initializer) {
      const auto bytes = std::bit_cast<std::array<std::byte, 8>>(initial_value(operand, variable, globals));
      std::copy_n(bytes.begin(), std::min<size_t>(bytes.size(), variable.type.bytes()), data);
      data += variable.type.bytes();
    }
  }
  return globals;
}

Program build_program(const ptx::Module& module, std::string_view entry, const GlobalAddresses& globals, int arch) {
  require_runnable(module.target, arch);
  const auto kernel = module.functions.find(entry);
  if (kernel == module.functions.end() || !kernel->second.is_entry) {
    std::vector<std::string> names;
    for (const auto& [name, function] : module.functions)
      if (function.is_entry) names.push_back(name);
    throw InputError("the PTX has no kernel '{}'{}", entry, names.empty() ? "" : ": " + suggest(entry, names));
  }
  auto [slots, types] = Builder(module, globals, arch).study_registers(kernel->second);
  Program program = Builder(module, globals, arch, std::move(slots)).build(kernel->second);
  program.entry = entry;
  program.register_types = std::make_shared<const RegisterTypes>(std::move(types));
  program.sources = module.sources;
  read_launch_directives(kernel->second, program);
  return program;
}

}  // namespace fmha::sim
