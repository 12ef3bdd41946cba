#include "sim/isa/instruction_set.hpp"

#include <map>
#include <string>

namespace fmha::sim {

const Form* find_form(const ptx::Statement& statement) {
  static const auto kForms = [] {
    std::map<std::string_view, const Form*> forms;
    for (const auto family :
         {atomic_forms,         barrier_forms,     bit_forms,         bulk_copy_forms,       compare_forms,
          control_forms,        convert_forms,     cp_async_forms,    float_forms,           integer_forms,
          launch_control_forms, load_store_forms,  matrix_move_forms, mbarrier_forms,        mma_forms,
          move_forms,           system_call_forms, tcgen05_forms,     tcgen05_copy_forms,    tcgen05_mma_forms,
          tcgen05_move_forms,   tensor_copy_forms, tensor_map_forms,  warp_collective_forms, wgmma_forms})
      for (const Form& form : family()) forms[form.name] = &form;
    return forms;
  }();

  const std::string mnemonic = statement.mnemonic();
  for (std::string_view name = mnemonic;; name = name.substr(0, name.rfind('.'))) {
    if (const auto found = kForms.find(name); found != kForms.end()) return found->second;
    if (name.size() <= statement.opcode.size()) return nullptr;
  }
}

}  // namespace fmha::sim
