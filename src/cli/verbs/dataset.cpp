#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/verb.h"
#include "evm/chain/networks.h"
#include "sources/dataset/catalogue.h"
#include "sql/types.h"

namespace penstock::cli {
namespace {

using sources::Dataset;

struct DatasetArguments {
  std::string name;
  bool json = false;
  std::string format;

  bool wants_json() const { return json || format == "json"; }
};

std::vector<std::string> aliases_of(const Dataset& dataset, const std::string& column) {
  std::vector<std::string> aliases;
  for (const auto& [alias, meant] : dataset.shape.column_aliases) {
    if (meant == column) aliases.push_back(alias);
  }
  return aliases;
}

// Every text here is the catalogue's own and printable, so fmt's quoting is also JSON's.
std::string json_members(const Dataset& dataset) {
  std::vector<std::string> columns;
  for (const auto& field : dataset.shape.schema->fields()) {
    columns.push_back(fmt::format(R"({{"name":{:?},"type":{:?},"aliases":{}}})", field->name(),
                                  sql::type_name(field->type()),
                                  aliases_of(dataset, field->name())));
  }
  return fmt::format(R"("name":{:?},"aliases":{},"description":{:?},"primary_key":{},)"
                     R"("block_column":{:?},"columns":[{}])",
                     dataset.name, dataset.aliases, dataset.summary, dataset.shape.primary_key,
                     dataset.shape.unit_column, fmt::join(columns, ","));
}

std::string json_chain(std::string_view prefix) {
  const auto id = evm::chain_id_of(prefix);
  return fmt::format(R"({{"prefix":{:?},"chain_id":{}}})", prefix,
                     id ? std::to_string(*id) : "null");
}

void list_as_json() {
  std::vector<std::string> datasets;
  for (const Dataset& one : sources::all_datasets())
    datasets.push_back("{" + json_members(one) + "}");
  std::vector<std::string> chains;
  for (const auto& network : evm::known_networks()) chains.push_back(json_chain(network.prefix));
  fmt::print("{{\"datasets\":[{}],\"chains\":[{}]}}\n", fmt::join(datasets, ","),
             fmt::join(chains, ","));
}

void list_as_text() {
  fmt::print("{:19}{:22}{}\n", "DATASET", "ALIAS", "ROWS");
  for (const Dataset& one : sources::all_datasets()) {
    fmt::print("{:19}{:22}{}\n", one.name, fmt::to_string(fmt::join(one.aliases, ", ")),
               one.summary);
  }
  fmt::print("\n{:19}{}\n", "CHAIN", "ID");
  for (const auto& network : evm::known_networks()) {
    fmt::print("{:19}{}\n", network.prefix, network.chain_id);
  }
  fmt::print(
      "\nA dataset_name is <chain>.<dataset>. Any other prefix names a chain of your own.\n");
}

void describe(const Dataset& dataset, const std::string& prefix) {
  fmt::print("{}: {}\n", dataset.name, dataset.summary);
  if (!dataset.aliases.empty()) fmt::print("Also called: {}\n", fmt::join(dataset.aliases, ", "));
  if (!prefix.empty()) {
    const auto id = evm::chain_id_of(prefix);
    fmt::print("Chain: {} ({})\n", prefix, id ? fmt::format("id {}", *id) : "not a known prefix");
  }
  fmt::print("Primary key: {}\n\n", fmt::join(dataset.shape.primary_key, ", "));
  std::size_t width = 0;
  for (const auto& name : dataset.shape.schema->field_names()) width = std::max(width, name.size());
  for (const auto& field : dataset.shape.schema->fields()) {
    const auto aliases = aliases_of(dataset, field->name());
    fmt::print("{:{}}  {}{}\n", field->name(), width, sql::type_name(field->type()),
               aliases.empty() ? "" : fmt::format("  (also {})", fmt::join(aliases, ", ")));
  }
}

Result<> get(const DatasetArguments& arguments) {
  std::string_view name = arguments.name;
  std::string prefix;
  if (const std::size_t dot = name.find('.'); dot != std::string_view::npos) {
    prefix = TRY(sources::check_chain_prefix(name.substr(0, dot)));
    name.remove_prefix(dot + 1);
  }
  const Dataset dataset = TRY(sources::find_dataset(name));
  if (arguments.wants_json()) {
    fmt::print("{{{},\"chain\":{}}}\n", json_members(dataset),
               prefix.empty() ? "null" : json_chain(prefix));
  } else {
    describe(dataset, prefix);
  }
  return {};
}

}  // namespace

Verb add_dataset(CLI::App& app) {
  const auto arguments = std::make_shared<DatasetArguments>();
  CLI::App* command = app.add_subcommand("dataset", "Show the datasets and their columns");
  command->require_subcommand(1);
  CLI::App* list = command->add_subcommand("list", "List the datasets and the known chains");
  CLI::App* one = command->add_subcommand("get", "Show a dataset's columns");
  one->add_option("name", arguments->name, "Such as raw_logs or base.raw_logs")->required();
  for (CLI::App* each : {list, one}) {
    CLI::Option* json = each->add_flag("--json", arguments->json, "Print JSON");
    each->add_option("--outputFormat", arguments->format, "Turbo's spelling of --json")
        ->check(CLI::IsMember({"json", "table"}))
        ->excludes(json);
  }
  command->footer(examples({"dataset list", "dataset get base.raw_logs"}));
  list->footer(examples({"dataset list --json"}));
  one->footer(examples({"dataset get erc20_transfers --json"}));

  return {command, [arguments, list](const Environment& /*environment*/) {
            if (list->parsed()) {
              arguments->wants_json() ? list_as_json() : list_as_text();
              return Exit::kSuccess;
            }
            const Result<> shown = get(*arguments);
            return shown ? Exit::kSuccess : refuse(shown.error());
          }};
}

}  // namespace penstock::cli
