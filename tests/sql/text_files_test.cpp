// Runs each tests/sql/*.test file. docs/development.md describes the format.

#include <algorithm>
#include <fstream>
#include <sstream>

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "base/text/text.h"
#include "sql/harness.h"
#include "support/check.h"

namespace penstock::sql {
namespace {

using Lines = std::vector<std::string>;
using test::must;
using testing::HasSubstr;

// Splits at the commas that are outside quotes and parentheses.
Lines split_list(std::string_view text) {
  Lines items(1);
  int depth = 0;
  bool quoted = false;
  for (const char c : text) {
    quoted = quoted != (c == '\'');
    if (!quoted) depth += (c == '(' ? 1 : 0) - (c == ')' ? 1 : 0);
    if (c == ',' && depth == 0 && !quoted) {
      items.emplace_back();
    } else if (c != ' ' || !items.back().empty()) {
      items.back() += c;
    }
  }
  return items;
}

Lines split_tuple(std::string_view text) { return split_list(text.substr(1, text.size() - 2)); }

std::pair<std::string, std::string> cut(std::string_view text, std::string_view separator) {
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) return {std::string(text), ""};
  return {std::string(text.substr(0, at)), std::string(text.substr(at + separator.size()))};
}

void define_table(Harness& harness, std::string_view definition) {
  const auto [head, tuples] = cut(definition, " = ");
  const auto [table, declarations] = cut(head, " ");
  Lines names;
  arrow::ArrayVector columns;
  for (const std::string& declaration : split_tuple(declarations)) {
    const auto [name, type] = cut(declaration, " ");
    arrow::ArrayVector values;
    for (const std::string& tuple : split_list(tuples)) {
      const std::string value = split_tuple(tuple).at(names.size());
      values.push_back(harness.value_of(type.ends_with("256")
                                            ? fmt::format("{}({})", type, value)
                                            : fmt::format("CAST({} AS {})", value, type)));
    }
    names.push_back(name);
    columns.push_back(must(arrow::Concatenate(values)));
  }
  harness.add_table(table, names, columns);
}

void expect_outcome(const Result<Batch>& outcome, std::string_view expected) {
  if (expected.starts_with("error: ")) {
    ASSERT_FALSE(outcome) << "gave " << testing::PrintToString(lines_of(*outcome));
    EXPECT_THAT(outcome.error().describe(), HasSubstr(cut(expected, " ").second));
  } else {
    ASSERT_TRUE(outcome) << outcome.error().describe();
    EXPECT_THAT(lines_of(*outcome), testing::Each(expected));
    EXPECT_GT(outcome->size(), 0);
  }
}

// Each {argument} is tried as a constant and as a column, in every combination. The columns are
// slices with NULL neighbours and are read through a filter, so that a wrong offset shows.
void check_expression(Harness harness, std::string_view line) {
  const auto [expression, expected] = cut(line, " => ");
  Lines between;
  Lines arguments;
  Lines names{"kept"};
  const ArrayPtr yes = harness.value_of("true");
  arrow::ArrayVector columns{must(arrow::Concatenate({yes, harness.value_of("false"), yes}))};
  std::string rest = expression;
  while (rest.contains('{')) {
    const auto [before, after] = cut(rest, "{");
    between.push_back(before);
    std::tie(arguments.emplace_back(), rest) = cut(after, "}");
    const ArrayPtr value = harness.value_of(arguments.back());
    const ArrayPtr null = must(arrow::MakeArrayOfNull(value->type(), 1));
    columns.push_back(must(arrow::Concatenate({null, value, null, value}))->Slice(1));
    names.push_back(fmt::format("c{}", arguments.size()));
  }
  harness.add_table("arguments", names, columns);
  for (unsigned as_column = 0; as_column < 1U << arguments.size(); ++as_column) {
    std::string sql = "SELECT ";
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      sql += between[i] + ((as_column >> i) % 2 == 1 ? names[i + 1] : arguments[i]);
    }
    sql += rest + " AS v FROM arguments WHERE kept";
    SCOPED_TRACE(sql);
    expect_outcome(harness.run(sql), expected);
  }
}

void check_query(const Harness& harness, std::string_view kind, const Lines& body) {
  const auto divider = std::ranges::find(body, "----");
  ASSERT_NE(divider, body.end()) << "the case has no ---- line";
  const Lines expected(divider + 1, body.end());
  const auto outcome = harness.run(fmt::to_string(fmt::join(body.begin(), divider, "\n")));
  if (kind == "error") {
    ASSERT_FALSE(outcome);
    const std::string report = outcome.error().describe();
    const auto lines = split(report, '\n');
    ASSERT_EQ(lines.size(), expected.size()) << report;
    for (std::size_t i = 0; i < lines.size(); ++i) EXPECT_THAT(lines[i], HasSubstr(expected[i]));
    return;
  }
  ASSERT_TRUE(outcome) << outcome.error().describe();
  Lines columns;
  for (const auto& field : outcome->rows->schema()->fields()) {
    columns.push_back(field->name() + " " + type_name(field->type()));
  }
  EXPECT_EQ(kind == "columns" ? columns : lines_of(*outcome), expected);
}

Lines test_files() {
  Lines names;
  for (const auto& entry : std::filesystem::directory_iterator(PENSTOCK_SOURCE_DIR "/tests/sql")) {
    if (entry.path().extension() == ".test") names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

class TextFile : public testing::TestWithParam<std::string> {};

TEST_P(TextFile, Passes) {
  const std::string path = PENSTOCK_SOURCE_DIR "/tests/sql/" + GetParam() + ".test";
  std::ifstream file(path);
  Harness harness;
  int number = 0;
  for (std::string line; std::getline(file, line);) {
    const testing::ScopedTrace trace(path.c_str(), ++number, line);
    if (line.empty() || line.starts_with('#')) continue;
    const auto [kind, rest] = cut(line, " ");
    if (kind == "table") {
      define_table(harness, rest);
    } else if (kind == "alias") {
      const auto [table, names] = cut(rest, ".");
      harness.catalog.tables.at(table).column_aliases.insert(cut(names, " = "));
    } else if (kind == "query" || kind == "columns" || kind == "error") {
      Lines body;
      for (std::string next; ++number, std::getline(file, next) && !next.empty();)
        body.push_back(next);
      check_query(harness, kind, body);
    } else {
      check_expression(harness, line);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Sql, TextFile, testing::ValuesIn(test_files()),
                         [](const auto& file) { return file.param; });

TEST(Registry, EveryFunctionIsDescribedAndItsExampleHolds) {
  Harness harness;
  harness.functions = Harness::product_functions(/*named_params=*/false);
  for (const Function& function : harness.functions.all()) {
    SCOPED_TRACE(function.name);
    EXPECT_FALSE(function.signature.empty() || function.description.empty());
    expect_outcome(harness.run("SELECT " + function.example.expression), function.example.result);
  }
}

TEST(Registry, EveryFunctionHasCasesWithColumnsAndWithNull) {
  Lines cases;
  for (const std::string& name : test_files()) {
    std::ifstream file(PENSTOCK_SOURCE_DIR "/tests/sql/" + name + ".test");
    for (std::string line; std::getline(file, line);) cases.push_back(cut(line, " => ").first);
  }
  const FunctionRegistry functions = Harness::product_functions(/*named_params=*/false);
  for (const Function& function : functions.all()) {
    // SQL cannot make a map, so that function is tested from C++.
    if (function.is_operator() || function.name == "_gs_map_to_array_struct") continue;
    const auto has_case_with = [&](std::string_view part) {
      return std::ranges::any_of(cases, [&](const std::string& each) {
        return each.contains(function.name + "(") && each.contains(part);
      });
    };
    if (function.signature == function.name + "()") {
      EXPECT_TRUE(has_case_with("")) << function.name;
    } else {
      EXPECT_TRUE(has_case_with("{") && has_case_with("NULL")) << function.name;
    }
  }
}

}  // namespace
}  // namespace penstock::sql
