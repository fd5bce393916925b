#include "trial/reads.h"

#include <algorithm>
#include <ranges>

#include <arrow/array.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/address.h"
#include "base/text/text.h"
#include "evm/abi/parse.h"
#include "evm/functions/functions.h"

namespace penstock::trial {
namespace {

struct Question {
  std::string function;
  std::string address;
  arrow::ArrayVector arguments;  // Each has one value.
  std::optional<std::int64_t> block;

  std::string entry(std::string_view returns) const {
    std::string text =
        fmt::format("function: {}, address: \"{}\"", spelled_name(function), address);
    const auto spell = [](const sql::ArrayPtr& argument) { return spelled(*argument, 0); };
    if (!arguments.empty()) {
      text += fmt::format(", arguments: [{}]",
                          fmt::join(arguments | std::views::transform(spell), ", "));
    }
    if (block) text += fmt::format(", block: {}", *block);
    return fmt::format("{{{}, returns: {}}}", text, returns);
  }

  bool is_answered_by(const RecordedRead& read) const {
    return read.function == function && read.address == address &&
           (!read.block || !block || read.block == block) &&
           std::ranges::equal(
               read.arguments, arguments,
               [](const Yaml& written, const auto& given) { return matches(written, *given, 0); });
  }
};

bool has_null(const arrow::Array& values) {
  if (values.null_count() > 0) return true;
  if (values.type_id() == arrow::Type::LIST) {
    const auto& lists = static_cast<const arrow::ListArray&>(values);
    return std::ranges::any_of(std::views::iota(std::int64_t{0}, lists.length()),
                               [&](std::int64_t row) { return has_null(*lists.value_slice(row)); });
  }
  return values.type_id() == arrow::Type::STRUCT &&
         std::ranges::any_of(static_cast<const arrow::StructArray&>(values).fields(),
                             [](const auto& field) { return has_null(*field); });
}

// Empty for a row with a NULL, which asks nothing.
Result<std::optional<Question>> question_of(const sql::Expr& call, const sql::Invocation& rows,
                                            std::int64_t row) {
  const bool is_turbos = !evm::needs_own_chain(call);
  arrow::ArrayVector given;
  // Those after its fifth say only how to send it.
  for (const sql::Vector& values : is_turbos ? rows.arguments.first(5) : rows.arguments) {
    given.push_back(values.array()->Slice(values.slot(row), 1));
    if (has_null(*given.back())) return std::nullopt;
  }
  const auto text_at = [&](std::size_t argument) {
    return sql::Reader<std::string_view>(rows.arguments[argument])[row];
  };
  const std::string_view to = text_at(is_turbos ? 2 : 0);
  const auto address = address_in(to);
  if (!address) return rows.fail_at(row, {fmt::format("'{:.100}' is not an address", to)});
  Question question{call.name, ascii_lower(*address)};
  if (given.size() == 1) return question;

  question.function = TRY(evm::abi::parse_functions(text_at(1))).front().name;
  if (!is_turbos) {
    question.arguments.assign(given.begin() + 2, given.end());
    question.block = rows.position(row).unit;
    return question;
  }
  const auto elements = static_cast<const arrow::ListArray&>(*given[3]).value_slice(0);
  for (std::int64_t i = 0; i < elements->length(); ++i)
    question.arguments.push_back(elements->Slice(i, 1));
  question.block = sql::Reader<std::int64_t>(rows.arguments[4])[row];
  return question;
}

}  // namespace

Result<sql::Vector> replay_read(std::span<const RecordedRead> reads, const sql::Expr& call,
                                const sql::Invocation& rows) {
  std::vector<const Yaml*> answers(rows.size());
  for (std::int64_t row = 0; row < rows.size(); ++row) {
    const auto question = TRY(question_of(call, rows, row));
    if (!question) continue;
    // Two calls may declare one function with different outputs.
    std::string misfit;
    for (const RecordedRead& read : reads) {
      if (!question->is_answered_by(read)) continue;
      const Yaml* returns = &read.returns;
      const auto fitted = column_of({&returns, 1}, rows.type);
      if (!fitted) misfit = fitted.error().problem;
      if (fitted && (answers[row] == nullptr || read.block)) answers[row] = returns;
    }
    if (answers[row] != nullptr) continue;
    if (!misfit.empty()) {
      return fail(fmt::format("what {} returns under `reads` cannot be used: {}",
                              question->function, misfit),
                  "write a value of the type " + sql::type_name(rows.type));
    }
    return fail("the case does not say what the contract returns",
                fmt::format("add this under `reads`: - {}", question->entry("VALUE")));
  }
  const auto column = column_of(answers, rows.type);
  if (!column) return fail(column.error().problem);
  return sql::Vector(*column);
}

Result<sql::Vector> record_read(std::set<std::string>& entries, const sql::Expr& call,
                                const sql::Invocation& rows) {
  sql::Vector answers = TRY(call.kernel(rows));
  for (std::int64_t row = 0; row < rows.size(); ++row) {
    if (const auto question = TRY(question_of(call, rows, row)))
      entries.insert(question->entry(spelled(*answers.array(), answers.slot(row))));
  }
  return answers;
}

}  // namespace penstock::trial
