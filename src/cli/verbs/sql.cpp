#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "base/text/file.h"
#include "cli/function_reference.h"
#include "cli/row_output.h"
#include "cli/verb.h"
#include "engine/plan/functions.h"
#include "sources/file/table_file.h"
#include "sql/parse/size_limits.h"
#include "sql/query.h"

namespace penstock::cli {
namespace {

struct SqlArguments {
  std::string query;
  std::vector<std::string> tables;
  std::string format = "table";
  bool list_functions = false;
};

Result<sql::Inputs> read_tables(const std::vector<std::string>& options) {
  sql::Inputs tables;
  for (const std::string& option : options) {
    const std::size_t equals = option.find('=');
    const std::string name = option.substr(0, equals);
    if (equals == std::string::npos || name.empty() || tables.contains(name)) {
      return fail(fmt::format("--from '{}' does not name a new table", option),
                  "write --from NAME=FILE, once for each name");
    }
    tables.emplace(name, TRY(sources::file::read_table(option.substr(equals + 1), name,
                                                       Log::to_standard_error())));
  }
  return tables;
}

Exit run_query(const SqlArguments& arguments) {
  if (arguments.list_functions)
    return print_result(function_reference(engine::make_functions({}, {})));
  const auto text = arguments.query == "-" ? read_text_file("-", sql::kMaxSqlBytes)
                                           : Result<std::string>(arguments.query);
  if (!text) return refuse(text.error());
  const auto tables = read_tables(arguments.tables);
  if (!tables) return refuse(tables.error());
  sql::Catalog catalog;
  for (const auto& [name, batch] : *tables) catalog.tables[name] = {batch.rows->schema()};

  const evm::FunctionOptions options{.log = Log::to_standard_error(),
                                     .named_params = evm::reads_named_params(*text)};
  Diagnostics diagnostics;
  const auto query = sql::parse_query(*text, diagnostics).and_then([&](const auto& parsed) {
    return sql::bind_query(parsed, catalog, engine::make_functions(options, {}), diagnostics,
                           {.allow_missing_from = true});
  });
  fmt::print(stderr, "{}", diagnostics.render("query", *text));
  if (!query) return Exit::kInvalidInput;

  sql::EvalContext context;
  const auto result = query->run(*tables, context);
  if (!result) return report(result.error());
  options.tally->report();
  if (arguments.format == "jsonl") return print_result(as_json_lines(*result->rows));
  return print_result(arguments.format == "csv" ? as_csv(*result->rows) : as_table(*result->rows));
}

}  // namespace

Verb add_sql(CLI::App& app) {
  const auto arguments = std::make_shared<SqlArguments>();
  CLI::App* command = app.add_subcommand("sql", "Run one query, on constants or on files");
  command->add_option("query", arguments->query, "The SQL; - is standard input");
  command
      ->add_option("--from", arguments->tables,
                   "A CSV, JSON Lines or Parquet file to query as NAME")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  command->add_option("--format", arguments->format, "How to print the rows")
      ->check(CLI::IsMember({"table", "jsonl", "csv"}))
      ->capture_default_str();
  command->add_flag("--functions", arguments->list_functions, "List every function instead");
  command->require_option();
  command->footer(
      examples({"sql \"SELECT evm_format_units(1500000, 6) AS usdc\"",
                "sql \"SELECT lower(wallet) AS w FROM t\" --from t=wallets.csv --format csv"}));
  return {command,
          [arguments](const Environment& /*environment*/) { return run_query(*arguments); }};
}

}  // namespace penstock::cli
