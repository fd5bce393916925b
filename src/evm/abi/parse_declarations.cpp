#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "evm/abi/parse.h"

namespace penstock::evm::abi {
namespace {

constexpr auto kOtherDeclarations =
    std::to_array<std::string_view>({"function", "error", "constructor", "fallback", "receive"});

constexpr auto kModifiers = std::to_array<std::string_view>(
    {"external", "public", "view", "pure", "payable", "nonpayable", "virtual", "override"});

class DeclarationParser {
 public:
  explicit DeclarationParser(std::string_view text) : rest_(trim(text)) {}

  Result<std::vector<Event>> all() {
    std::vector<Event> events;
    while (!rest_.empty()) {
      const std::string_view first = word();
      if (std::ranges::contains(kOtherDeclarations, first)) {
        skip(std::min(rest_.find_first_of(";\n"), rest_.size()));
      } else {
        events.push_back(TRY(event(first == "event" ? word() : first)));
      }
      if (events.size() > kMaxEvents) return fail(fmt::format("it has over {} events", kMaxEvents));
      if (!take(';')) take(',');
    }
    return events;
  }

  Result<std::vector<Function>> all_functions() {
    example_ = "a function such as 'balanceOf(address) returns (uint256)'";
    has_indexed_ = false;
    std::vector<Function> functions;
    while (!rest_.empty()) {
      const std::string_view first = word();
      if (first == "event" ||
          (first != "function" && std::ranges::contains(kOtherDeclarations, first))) {
        skip(std::min(rest_.find_first_of(";\n"), rest_.size()));
      } else {
        functions.push_back(TRY(function(first == "function" ? word() : first)));
      }
      if (!take(';')) take(',');
    }
    return functions;
  }

 private:
  Result<Function> function(std::string_view name) {
    if (name.empty()) return expected("a function's name");
    Function function{.name = std::string(name), .inputs = TRY(parameters(0))};
    while (std::ranges::contains(kModifiers, peek_word())) word();
    if (take_word("returns") || take_word("RETURNS") || rest_.starts_with('('))
      function.outputs = TRY(parameters(0));
    return function;
  }

  Result<Event> event(std::string_view name) {
    if (name.empty()) return expected("an event's name");
    Event event{.name = std::string(name), .parameters = TRY(parameters(0))};
    event.anonymous = take_word("anonymous");
    return event;
  }

  Result<std::vector<Parameter>> parameters(int depth) {
    if (!take('(')) return expected("'('");
    std::vector<Parameter> list;
    if (take(')')) return list;
    do {
      if (list.size() == kMaxParameters) {
        return fail(fmt::format("an event or tuple has over {} parameters", kMaxParameters));
      }
      Parameter parameter{.type = TRY(type(depth))};
      take_word("payable");
      if (!take_word("memory")) take_word("calldata");
      parameter.indexed = depth == 0 && has_indexed_ && take_word("indexed");
      parameter.name = word();
      list.push_back(std::move(parameter));
    } while (take(','));
    if (!take(')')) return expected("',' or ')'");
    return list;
  }

  Result<Type> type(int depth) {
    if (depth > kMaxTypeDepth) {
      return fail(fmt::format("a type is nested deeper than {} levels", kMaxTypeDepth));
    }
    const std::string_view name = word();
    if (name.empty() && !rest_.starts_with('(')) return expected("a type");
    Type base = name.empty() || name == "tuple" ? TRY(Type::tuple(TRY(parameters(depth + 1))))
                                                : TRY(Type::named(name));
    return std::move(base).with_suffixes(
        skip(std::min(rest_.find_first_not_of("[]0123456789"), rest_.size())));
  }

  std::string_view peek_word() const {
    return {rest_.begin(), std::ranges::find_if_not(rest_, is_name_character)};
  }

  std::string_view skip(std::size_t bytes) {
    const std::string_view skipped = rest_.substr(0, bytes);
    rest_ = trim(rest_.substr(bytes));
    return skipped;
  }

  std::string_view word() { return skip(peek_word().size()); }
  bool take_word(std::string_view wanted) { return peek_word() == wanted && !word().empty(); }
  bool take(char symbol) { return rest_.starts_with(symbol) && !skip(1).empty(); }

  std::unexpected<Error> expected(std::string_view what) const {
    return fail(rest_.empty() ? fmt::format("expected {} at the end", what)
                              : fmt::format("expected {} at '{:.40}'", what, rest_),
                fmt::format("write JSON, or {}", example_));
  }

  std::string_view rest_;
  std::string_view example_ =
      "an event such as 'event Transfer(address indexed from, address indexed to, uint256 value)'";
  bool has_indexed_ = true;
};

}  // namespace

Result<std::vector<Event>> parse_declarations(std::string_view text) {
  return DeclarationParser(text).all();
}

Result<std::vector<Function>> parse_function_declarations(std::string_view text) {
  return DeclarationParser(text).all_functions();
}

}  // namespace penstock::evm::abi
