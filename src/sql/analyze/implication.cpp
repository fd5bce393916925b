#include "sql/analyze/implication.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include <arrow/type.h>

#include "base/text/address.h"
#include "base/text/text.h"
#include "sql/analyze/integer_bounds.h"
#include "sql/exec/scalar.h"
#include "sql/exec/text_order.h"
#include "sql/nested/lists.h"
#include "sql/numbers/beside_text.h"

namespace penstock::sql {
namespace {

// These give NULL if their first argument is NULL,
constexpr auto kNeedFirst = std::to_array<std::string_view>(
    {".", "[]", "get_field", "array_element", "array_has", "CAST", "TRY_CAST", numbers::kNumberKey,
     "lower", "upper", "substr", "split_part", "split_index", "starts_with", "LIKE", "ILIKE", "IN",
     "evm_format_units"});
// and these if either is.
constexpr auto kNeedBoth =
    std::to_array<std::string_view>({"=", "<>", "<", "<=", ">", ">=", "+", "-", "*", "/"});

template <class T>
std::optional<T> constant(const Expr& expr, arrow::Type::type type) {
  return expr.type->id() == type ? constant_of<T>(expr) : std::nullopt;
}

auto text(const Expr& expr) { return constant<std::string_view>(expr, arrow::Type::STRING); }
auto integer(const Expr& expr) { return constant<std::int64_t>(expr, arrow::Type::INT64); }
bool is_true(const Expr& expr) { return constant<bool>(expr, arrow::Type::BOOL).value_or(false); }

Meaning implying(Condition condition) { return {.if_true = std::move(condition)}; }

// The value is `start`, or unless `is_whole` begins with it.
Condition beginning_with(const Meaning& value, std::string_view start, bool is_whole) {
  if (value.column == nullptr) return Condition::always();
  const auto pieces = value.piece ? std::vector{start} : split(start, ',');
  Term term;
  for (std::size_t i = 0; i < std::min(pieces.size(), value.column->pieces); ++i) {
    if (!is_whole && pieces[i].size() < value.column->width) break;
    term.fields[{value.column->name, value.piece.value_or(i)}].values = {{std::string(pieces[i])}};
  }
  return Condition(std::move(term));
}

Condition equal_to_text(const Meaning& value, std::string_view wanted) {
  if (!value.events) {
    return beginning_with(value, respelled_address(wanted).value_or(std::string(wanted)), true);
  }
  Condition any = Condition::never();
  for (const auto& [name, term] : *value.events) {
    if (same_text(name, wanted)) any.add(term);
  }
  return any;
}

// `wanted` is null unless it is a constant.
Condition equal(const Meaning& value, const Expr* wanted) {
  if (wanted == nullptr) return Condition::always();
  if (wanted->value.is_null(0)) return Condition::never();
  if (is_boolean(wanted->type)) return is_true(*wanted) ? value.if_true : value.if_false;
  const auto whole = text(*wanted);
  return whole ? equal_to_text(value, *whole) : Condition::always();
}

// Where the two are equal, and neither is NULL.
Condition equal(const Meaning& left, const Meaning& right) {
  return left.constant != nullptr ? equal(right, left.constant) : equal(left, right.constant);
}

// `list` is null unless it is a constant.
Condition in_list(const Meaning& value, const Expr* list) {
  if (list == nullptr || !is_text(nested::element_type(list->type))) return Condition::always();
  const Vector elements(nested::elements_of(list->value));
  const Reader<std::string_view> items(elements);
  Condition any = Condition::never();
  for (const std::int32_t slot : nested::ListReader(list->value)[0]) {
    if (!items.is_null(slot)) any.add(equal_to_text(value, items[slot]));
  }
  return any;
}

// A log decodes only if its first topic is that of one of the events.
Meaning decoded(const Meaning& topics, const EventTopics& events) {
  if (topics.column == nullptr) return {};
  Meaning log{.if_present = Condition::never()};
  log.events.emplace();
  for (const auto& [name, topic] : events) {
    Term term;
    term.fields[{topics.column->name, topics.piece.value_or(0)}].values = {{topic}};
    log.if_present.add(term);
    log.events->emplace(name, std::move(term));
  }
  return log;
}

Meaning in_lower_case(const Meaning& value) {
  if (value.column != nullptr && value.column->has_capitals()) return {};
  Meaning lowered{.column = value.column, .piece = value.piece};
  if (!value.events) return lowered;
  lowered.events.emplace();
  for (const auto& [name, term] : *value.events) lowered.events->emplace(ascii_lower(name), term);
  return lowered;
}

// The value differs from the constants among the call's further arguments. That narrows only a
// column with few choices.
Condition none_of(const Expr& call, const Meaning& value) {
  if (value.column == nullptr || value.column->choices.empty()) return Condition::always();
  std::set<std::string> left(std::from_range, value.column->choices);
  for (const ExprPtr& item : call.arguments | std::views::drop(1)) {
    if (const auto excluded = text(*item)) left.erase(std::string(*excluded));
  }
  return Condition(Term{.fields = {{Field{value.column->name}, Restriction{std::move(left)}}}});
}

class Interpreter {
 public:
  Interpreter(std::span<const Meaning> inputs, const Tracer::Calls& calls)
      : inputs_(inputs), calls_(calls) {}

  Meaning read(const Expr& expr) const {
    if (expr.kind == Expr::Kind::kColumn) {
      return std::cmp_less(expr.column, inputs_.size()) ? inputs_[expr.column] : Meaning{};
    }
    if (expr.kind == Expr::Kind::kAnd) {
      Condition all = Condition::always();
      for (const ExprPtr& each : expr.arguments) all = both(all, read(*each).if_true);
      return implying(std::move(all));
    }
    if (expr.kind == Expr::Kind::kOr) {
      Condition any = Condition::never();
      for (const ExprPtr& each : expr.arguments) any.add(read(*each).if_true);
      return implying(std::move(any));
    }
    if (expr.is_constant()) {
      const bool never_true = is_boolean(expr.type) && !is_true(expr);
      return {.constant = &expr, .if_true = never_true ? Condition::never() : Condition::always()};
    }
    return expr.kind == Expr::Kind::kCall && !expr.arguments.empty() ? read_call(expr) : Meaning{};
  }

 private:
  // Each argument is read once at most, as calls may nest deeply.
  Meaning read_call(const Expr& call) const {
    if (const auto events = calls_.events_of(call))
      return decoded(read(*call.arguments[1]), *events);
    if (call.is_call("dynamic_table_check")) {
      return implying(in_table(calls_.table_of(call), *call.arguments.back()));
    }
    const Meaning first = read(*call.arguments[0]);
    if (call.is_call("NOT")) return {.if_true = first.if_false, .if_false = first.if_true};
    if (call.is_call("IS TRUE")) return implying(first.if_true);
    if (call.is_call("IS FALSE")) return implying(first.if_false);
    if (call.is_call("IS NULL")) return {.if_false = first.if_present};

    const Meaning second = call.arguments.size() > 1 ? read(*call.arguments[1]) : Meaning{};
    if (call.is_call("IS DISTINCT FROM")) {
      const auto is_value = [](const Meaning& side) {
        return side.constant != nullptr && !side.constant->value.is_null(0);
      };
      return is_value(first) || is_value(second) ? Meaning{.if_false = equal(first, second)}
                                                 : Meaning{};
    }
    Meaning result = is_boolean(call.type)
                         ? implying(both(read_test(call, first, second), bounds_on_unit(call)))
                         : read_value(call, first);
    if (std::ranges::contains(kNeedFirst, call.name)) result.if_present = first.if_present;
    if (std::ranges::contains(kNeedBoth, call.name)) {
      result.if_present = both(first.if_present, second.if_present);
    }
    result.if_true = both(result.if_true, result.if_present);
    result.if_false = result.if_present;
    if (call.is_call("=") || call.is_call("IN"))
      result.if_false = both(result.if_false, none_of(call, first));
    if (call.is_call("<>")) result.if_true = both(result.if_true, none_of(call, first));
    return result;
  }

  static Meaning read_value(const Expr& call, const Meaning& first) {
    const Type& from = call.arguments[0]->type;
    const bool keeps_value =
        (is_text(from) && is_text(call.type)) || (is_integer(from) && is_integer(call.type));
    if (call.is_call("CAST") && keeps_value) return first;
    if (call.is_call("lower")) return in_lower_case(first);
    // The only field of a decoded log that is text is its event's name.
    const bool takes_field = call.is_call(".") || call.is_call("[]") || call.is_call("get_field");
    if (takes_field && is_text(call.type)) return {.events = first.events};

    if (call.arguments.size() != 3 || first.column == nullptr || first.piece) return {};
    const std::int64_t piece = piece_taken_by(call, static_cast<std::int64_t>(first.column->width));
    if (piece < 0 || std::cmp_greater_equal(piece, first.column->pieces)) return {};
    return {.column = first.column, .piece = piece};
  }

  // Negative if the call does not take one whole piece.
  static std::int64_t piece_taken_by(const Expr& call, std::int64_t width) {
    const std::int64_t last = integer(*call.arguments[2]).value_or(-1);
    if (call.is_call("substr")) {
      const std::int64_t start = integer(*call.arguments[1]).value_or(0);
      return last == width && start > 0 && start % (width + 1) == 1 ? start / (width + 1) : -1;
    }
    if (text(*call.arguments[1]) != "," || last < 0) return -1;
    if (call.is_call("split_part")) return last - 1;
    return call.is_call("split_index") ? last : -1;
  }

  static Condition read_test(const Expr& call, const Meaning& first, const Meaning& second) {
    if (call.is_call("=")) return equal(first, second);
    if (call.is_call("IN")) {
      Condition any = Condition::never();
      for (const ExprPtr& item : call.arguments | std::views::drop(1)) {
        any.add(equal(first, item.get()));
      }
      return any;
    }
    if (call.is_call("array_has")) return in_list(second, first.constant);
    const auto pattern = second.constant != nullptr ? text(*second.constant) : std::nullopt;
    if (!pattern) return Condition::always();
    if (call.is_call("starts_with")) return beginning_with(first, *pattern, false);
    if (!call.is_call("LIKE") && !call.is_call("ILIKE")) return Condition::always();
    if (address_in(*pattern)) return equal_to_text(first, *pattern);
    const std::string_view start = pattern->substr(0, pattern->find_first_of("%_\\"));
    return beginning_with(first, call.is_call("ILIKE") ? ascii_lower(start) : start, false);
  }

  // `table` is empty if its keys are not to be pushed.
  Condition in_table(const std::optional<std::string>& table, const Expr& keys) const {
    if (keys.is_call("ARRAY") || keys.is_call("make_array")) {
      Condition any = Condition::never();
      for (const ExprPtr& key : keys.arguments) any.add(in_table(table, *key));
      return any;
    }
    const Meaning key = read(keys);
    if (!table || key.column == nullptr || key.column->has_capitals() ||
        (!key.piece && key.column->pieces > 1)) {
      return key.if_present;
    }
    Term term;
    term.fields[{key.column->name, key.piece.value_or(0)}].tables = {*table};
    return Condition(std::move(term));
  }

  Condition bounds_on_unit(const Expr& test) const {
    Term term;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!inputs_[i].is_unit) continue;
      const auto [min, max] = implied_bounds(test, static_cast<int>(i));
      term.first_unit = std::max(term.first_unit, min.value_or(term.first_unit));
      term.last_unit = std::min(term.last_unit, max.value_or(term.last_unit));
    }
    return Condition(std::move(term));
  }

  std::span<const Meaning> inputs_;
  const Tracer::Calls& calls_;
};

}  // namespace

Meaning meaning_of(const Expr& expr, std::span<const Meaning> inputs, const Tracer::Calls& calls) {
  return Interpreter(inputs, calls).read(expr);
}

}  // namespace penstock::sql
