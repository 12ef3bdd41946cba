#include "sim/ptx/parser.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>
#include <utility>

#include "sim/ptx/lexer.hpp"
#include "sim/ptx/operand_parser.hpp"

namespace fmha::sim::ptx {
namespace {

using enum Token::Kind;

constexpr uint64_t kMaxCount = std::numeric_limits<int32_t>::max();
constexpr uint64_t kMaxAlignment = 1 << 16;
constexpr int kDeepestScope = 256;

void flatten_into(std::vector<Operand>& values, Operand operand) {
  if (operand.kind != Operand::Kind::kVector) return values.push_back(std::move(operand));
  for (Operand& item : operand.items) flatten_into(values, std::move(item));
}

/// Compilers write a quote or a backslash after a backslash, and each byte beyond ASCII as three octal digits.
std::string unescaped(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_escape = text[i] == '\\' && i + 1 < text.size();
    if (is_escape) ++i;
    const std::string_view digits = text.substr(i, 3);
    uint8_t byte = text[i];
    if (is_escape)
      if (const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), byte, 8); failure == std::errc())
        i += end - digits.begin() - 1;
    plain += static_cast<char>(byte);
  }
  return plain;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text) {}

  Module module() && {
    lexer_.expect(".version");
    lexer_.expect(kNumber, "a version");
    while (!lexer_.at(kEnd)) top_level();
    return std::move(module_);
  }

 private:
  void top_level() {
    if (lexer_.accept(".target")) return target();
    if (lexer_.accept(".address_size")) return lexer_.expect("64");
    if (lexer_.accept(".file")) return file();
    if (lexer_.accept(".section")) return skip_past("}");
    if (lexer_.accept(".pragma") || lexer_.accept(".alias")) return skip_past(";");

    while (lexer_.at(".visible") || lexer_.at(".extern") || lexer_.at(".weak") || lexer_.at(".common")) lexer_.next();
    if (lexer_.at(".entry") || lexer_.at(".func")) return function();
    if (!at_declaration()) throw lexer_.unexpected("a directive, a function or a variable");
    declaration(module_.variables);
  }

  void skip_past(std::string_view text) {
    while (!lexer_.at(text) && !lexer_.at(kEnd)) lexer_.next();
    lexer_.expect(text);
  }

  void target() {
    module_.target = lexer_.expect(kWord, "a target");
    while (lexer_.accept(",")) lexer_.expect(kWord, "a target option");
  }

  void file() {
    const uint64_t index = parse_count(lexer_, kMaxCount);
    std::string name(lexer_.expect(kString, "a file name"));
    if (lexer_.at(kString)) name.append("/").append(lexer_.next().text);
    module_.sources.name_file(index, unescaped(name));
    while (lexer_.accept(",")) lexer_.expect(kNumber, "a time stamp or a size");
  }

  bool at_declaration() const { return lexer_.at(kDotWord) && space_named(lexer_.peek().text.substr(1)); }

  /// `.shared .align 16 .v4 .b8`
  Variable attributes() {
    if (!at_declaration()) throw lexer_.unexpected("a state space");
    Variable variable{.space = space_named(lexer_.next().text.substr(1)).value_or(Space::kRegister)};
    bool describes_pointee = false;
    while (lexer_.at(kDotWord)) {
      const std::string_view word = lexer_.peek().text.substr(1);
      if (lexer_.accept(".align")) {
        const uint64_t alignment = std::bit_ceil(parse_count(lexer_, kMaxAlignment));
        if (!describes_pointee) variable.alignment = static_cast<uint32_t>(alignment);
        continue;
      }
      if (const std::optional<Type> type = type_named(word))
        variable.type = *type;
      else if (word == "v2" || word == "v4")
        variable.elements = word == "v2" ? 2 : 4;
      else if (word == "ptr")
        describes_pointee = true;
      else if (!describes_pointee || !space_named(word))
        throw lexer_.unexpected("a type");
      lexer_.next();
    }
    if (variable.type.bits == 0) throw lexer_.unexpected("a type");
    variable.alignment = std::max(variable.alignment, static_cast<uint32_t>(variable.bytes()));
    return variable;
  }

  /// `name<8>`, or `name[4][4] = {...}`
  Variable declarator(Variable variable) {
    variable.name = lexer_.expect(kWord, "a name");
    if (lexer_.accept("<")) {
      variable.range = parse_count(lexer_, kMaxCount);
      lexer_.expect(">");
    }
    while (lexer_.accept("[")) {
      variable.elements *=
          lexer_.at("]") ? 0 : parse_count(lexer_, kMaxCount / std::max<uint64_t>(variable.elements, 1));
      lexer_.expect("]");
    }
    if (lexer_.accept("=")) {
      flatten_into(variable.initializer, parse_operand(lexer_));
      variable.elements = std::max<uint64_t>(variable.elements, variable.initializer.size());
    }
    return variable;
  }

  void declaration(ByName<Variable>& variables) {
    const Variable common = attributes();
    do {
      const Variable variable = declarator(common);
      variables.insert_or_assign(variable.range > 0 ? variable.name + "<>" : variable.name, variable);
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  std::vector<Variable> parameter_list() {
    std::vector<Variable> parameters;
    if (!lexer_.accept("(")) return parameters;
    while (!lexer_.accept(")")) {
      if (!parameters.empty()) lexer_.expect(",");
      parameters.push_back(declarator(attributes()));
    }
    return parameters;
  }

  void function() {
    Function function{.is_entry = lexer_.next().text == ".entry"};
    function.results = parameter_list();
    function.name = lexer_.expect(kWord, "a function name");
    function.parameters = parameter_list();
    while (lexer_.at(kDotWord)) function_directive(function);
    if (lexer_.accept(";")) return;

    location_ = SourceMap::kNowhere;
    lexer_.expect("{");
    scope(function, std::nullopt, 0);
    const std::string name = function.name;
    module_.functions.insert_or_assign(name, std::move(function));
  }

  void function_directive(Function& function) {
    if (lexer_.accept(".pragma")) return skip_past(";");
    std::vector<uint64_t>& values = function.directives[std::string(lexer_.next().text.substr(1))];
    if (!lexer_.at(kNumber)) return;
    do values.push_back(parse_count(lexer_, kMaxCount));
    while (lexer_.accept(","));
  }

  void scope(Function& function, std::optional<size_t> parent, int depth) {
    if (depth > kDeepestScope) throw lexer_.unexpected("fewer nested braces");
    const size_t index = function.scopes.size();
    function.scopes.push_back({.parent = parent});
    while (!lexer_.accept("}")) {
      if (lexer_.accept("{"))
        scope(function, index, depth + 1);
      else if (lexer_.accept(".loc"))
        location();
      else if (lexer_.accept(".pragma") || lexer_.accept(".callprototype") || lexer_.accept(".calltargets"))
        skip_past(";");
      else if (at_declaration())
        declaration(function.scopes[index].variables);
      else if (!lexer_.accept(";"))
        label_or_statement(function, index);
    }
  }

  SourceMap::Position position() {
    return {.file = parse_count(lexer_, kMaxCount),
            .line = static_cast<int>(parse_count(lexer_, kMaxCount)),
            .column = parse_count(lexer_, kMaxCount)};
  }

  void location() {
    const SourceMap::Position own = position();
    std::optional<SourceMap::Position> inlined_at;
    while (lexer_.accept(",")) {
      if (lexer_.accept("inlined_at")) {
        inlined_at = position();
      } else {
        lexer_.expect("function_name");
        lexer_.next();
        if (lexer_.accept("+")) lexer_.expect(kNumber, "an offset");
      }
    }
    // Line 0 marks code that the compiler made up: the line before it is the best guess.
    if (own.line > 0) location_ = module_.sources.add(own, inlined_at);
  }

  void label_or_statement(Function& function, size_t scope_index) {
    Statement statement{.scope = scope_index, .ptx_line = lexer_.peek().line, .location = location_};
    if (lexer_.accept("@")) {
      const bool negated = lexer_.accept("!");
      statement.guard = {Operand::Kind::kName, std::string(lexer_.expect(kWord, "a predicate")), 0, negated};
    }
    statement.opcode = lexer_.expect(kWord, "an instruction");
    if (!statement.guard && lexer_.accept(":")) {
      function.scopes[scope_index].labels[statement.opcode] = function.statements.size();
      if (!lexer_.accept(".branchtargets")) return;
      statement.opcode = ".branchtargets";  // kept as a statement, which its label names
    }
    while (lexer_.at(kDotWord)) statement.modifiers.emplace_back(lexer_.next().text.substr(1));
    while (!lexer_.accept(";")) {
      if (!statement.operands.empty() && !lexer_.accept(",")) throw lexer_.unexpected("',' or ';'");
      statement.operands.push_back(parse_operand(lexer_, statement.opcode == "call"));
    }
    function.statements.push_back(std::move(statement));
  }

  Lexer lexer_;
  Module module_;
  SourceMap::Id location_ = SourceMap::kNowhere;
};

}  // namespace

Module parse(std::string_view text) { return Parser(text).module(); }

}  // namespace fmha::sim::ptx
