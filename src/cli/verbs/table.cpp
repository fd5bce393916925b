#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <map>
#include <memory>
#include <ranges>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/file.h"
#include "base/text/json.h"
#include "base/text/text.h"
#include "cli/backfill_wait.h"
#include "cli/load.h"
#include "cli/verb.h"
#include "lookup/backfill/backfill.h"
#include "lookup/key_text.h"
#include "sources/file/key_list.h"

namespace penstock::cli {
namespace {

using lookup::DynamicTable;
using sources::file::KeyList;

struct TableArguments {
  std::string file;
  std::string table;
  std::vector<std::string> keys;
  std::vector<std::string> assignments;
  std::string list_file;
  sources::file::ListOptions list;
  std::optional<std::int64_t> first_block;
  bool json = false;
  bool waits = false;
};

std::string count_of_keys(std::size_t count) {
  return fmt::format("{} key{}", count, count == 1 ? "" : "s");
}

// Leaves each key once, in the table's normal form.
std::vector<std::string_view> distinct(std::vector<std::string>& keys, const DynamicTable& table) {
  for (std::string& key : keys) {
    if (auto normal = lookup::normal_form(key, table.options().ignore_case))
      key = *std::move(normal);
  }
  std::vector<std::string_view> views(keys.begin(), keys.end());
  std::ranges::sort(views);
  views.erase(std::ranges::unique(views).begin(), views.end());
  return views;
}

// Empty if the table has none.
std::string first_block_column(DynamicTable& table) {
  return table.backfill() != nullptr ? table.backfill()->layout().from_column : "";
}

// The declared ones, and that of first blocks.
lookup::Columns settable_columns(DynamicTable& table) {
  lookup::Columns columns = table.columns();
  const std::string first = first_block_column(table);
  if (!first.empty() && !std::ranges::contains(columns, first, &lookup::Column::name))
    columns.push_back(lookup::Column::of(first, "bigint").value());
  return columns;
}

std::vector<std::string> names_of(const lookup::Columns& columns) {
  return {std::from_range, columns | std::views::transform(&lookup::Column::name)};
}

// What the flags give every key, by column.
using Assigned = std::map<std::string, std::string>;

Result<Assigned> assigned_values(DynamicTable& table, const TableArguments& arguments) {
  const lookup::Columns columns = settable_columns(table);
  Assigned assigned;
  for (const std::string_view assignment : arguments.assignments) {
    const std::string name(trim(assignment.substr(0, assignment.find('='))));
    const auto column = std::ranges::find(columns, name, &lookup::Column::name);
    if (!assignment.contains('='))
      return fail(fmt::format("the column '{}' has no value", name),
                  fmt::format("write {}=VALUE", name));
    if (column == columns.end()) {
      return fail(fmt::format("{} has no column '{}'", table.label(), name),
                  "declare it in `columns`; " + suggest(name, names_of(columns)));
    }
    if (assigned.contains(name))
      return fail(
          fmt::format("'{}' is given twice", name),
          "all keys get the same values; add each in a command of its own, or import a list");
    const std::string_view value = trim(assignment.substr(assignment.find('=') + 1));
    assigned[name] = value.empty() ? "" : TRY(column->canonical(value));
  }
  if (!arguments.first_block) return assigned;
  if (first_block_column(table).empty()) {
    return fail(fmt::format("{} has no column for --from-block", table.label()),
                "give it `backfill: true` and `backfill_from_column`");
  }
  assigned[first_block_column(table)] = std::to_string(*arguments.first_block);
  return assigned;
}

// Leaves each key once, in the table's normal form, with the assigned values after its own.
Result<> prepare(KeyList& list, const Assigned& assigned, const DynamicTable& table) {
  std::string common;
  for (const auto& [name, value] : assigned) {
    list.fields.push_back(name);
    lookup::pack(common, value.empty() ? lookup::Value() : value);
  }
  list.values.resize(list.keys.size());
  for (std::string& key : list.keys) key = lookup::normalized(key, table.options().ignore_case);
  auto entries = std::views::zip(list.keys, list.values);
  std::ranges::sort(entries);
  const auto count = std::ranges::unique(entries).begin() - entries.begin();
  list.keys.resize(count);
  list.values.resize(count);
  for (std::string& values : list.values) values += common;
  const auto repeated = std::ranges::adjacent_find(list.keys);
  if (repeated == list.keys.end()) return {};
  return fail(fmt::format("the key {:?} occurs twice, with different values", *repeated),
              "delete all its lines but one");
}

Exit store_keys(DynamicTable& table, KeyList list, const Assigned& assigned,
                const TableArguments& arguments) {
  if (arguments.waits && table.backfill() == nullptr) {
    return refuse({fmt::format("--wait waits for history, and {} fetches none", table.label()),
                   "give it `backfill: true`, or leave out --wait"});
  }
  if (const auto ready = prepare(list, assigned, table); !ready) return refuse(ready.error());
  const std::vector<std::string_view> all(list.keys.begin(), list.keys.end());
  const auto added = table.store().add({all, list.fields, list.values}, {});
  if (!added) return report(added.error());
  fmt::print("added {} to '{}'; {} already there{}\n", count_of_keys(*added), table.name(),
             all.size() - *added,
             list.fields.empty() || *added == std::ssize(all)
                 ? ""
                 : fmt::format(", now with the given {}", fmt::join(list.fields, ", ")));
  if (!arguments.waits) return Exit::kSuccess;
  std::fflush(stdout);
  if (const auto done = wait_for_backfill(table, all); !done) return report(done.error());
  fmt::print("the history of {} is done\n", count_of_keys(all.size()));
  return Exit::kSuccess;
}

Exit list_keys(DynamicTable& table, const TableArguments& arguments) {
  bool is_first = true;
  const auto show = [&](std::string_view key) {
    std::string text =
        arguments.json ? (std::exchange(is_first, false) ? "[" : ",") : std::string(key) + '\n';
    if (arguments.json) append_json_string(text, key);
    std::fwrite(text.data(), 1, text.size(), stdout);
  };
  if (const auto listed = table.store().list(show, {}); !listed) return report(listed.error());
  if (arguments.json) std::fputs(is_first ? "[]\n" : "]\n", stdout);
  const bool written = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
  return written || errno == EPIPE ? Exit::kSuccess : report({"cannot write to standard output"});
}

Exit add_to_table(DynamicTable& table, const TableArguments& given) {
  TableArguments arguments = given;
  KeyList list;
  for (const std::string& typed : given.keys) {
    const bool names_column =
        std::ranges::contains(names_of(settable_columns(table)), typed.substr(0, typed.find('=')));
    if (!table.columns().empty() &&
        (names_column || (typed.contains('=') && !given.list.any_text))) {
      arguments.assignments.push_back(typed);
      continue;
    }
    auto key = sources::file::clean_key(typed, arguments.list.any_text);
    if (!key) return refuse(key.error());
    list.keys.push_back(*std::move(key));
  }
  const auto assigned = assigned_values(table, arguments);
  if (!assigned) return refuse(assigned.error());
  if (list.keys.empty()) return refuse({"no key is given", "put one before the columns' values"});
  return store_keys(table, std::move(list), *assigned, arguments);
}

Exit remove_keys(DynamicTable& table, const TableArguments& arguments) {
  // As typed too, so that a key that is no address, and was stored with blanks, can be removed.
  std::vector<std::string> keys = arguments.keys;
  for (const std::string& typed : arguments.keys) {
    if (auto key = sources::file::clean_key(typed, /*any_text=*/true))
      keys.push_back(*std::move(key));
  }
  const auto removed = table.store().remove(distinct(keys, table), {});
  if (!removed) return report(removed.error());
  fmt::print("removed {} from '{}'\n", count_of_keys(*removed), table.name());
  return Exit::kSuccess;
}

Exit import_keys(DynamicTable& table, const TableArguments& arguments) {
  const std::string& path = arguments.list_file;
  const auto text = read_text_file(path, sources::file::kMaxListBytes, BadBytes::kReplace);
  if (!text) return refuse(text.error());
  const auto assigned = assigned_values(table, arguments);
  if (!assigned) return refuse(assigned.error());
  const lookup::Columns columns = settable_columns(table);
  sources::file::ListOptions options = arguments.list;
  options.fields = names_of(columns);
  const auto check = [&](const std::string& field, std::string_view value) {
    return std::ranges::find(columns, field, &lookup::Column::name)->canonical(value);
  };
  auto list = during(sources::file::parse_key_list(*text, options, check), [&] { return path; });
  if (!list) return refuse(list.error());
  if (list->header_line > 0) fmt::print(stderr, "line {} is the header\n", list->header_line);
  if (!list->chosen_column.empty()) {
    fmt::print(stderr, "column {} has the addresses\n", list->chosen_column);
  }
  if (list->keys.empty()) {
    return refuse({fmt::format("{} has no keys", path), "put one on each line"});
  }
  constexpr std::size_t kHeaderBytes = 4096;
  const std::string header = ascii_lower(text->substr(0, kHeaderBytes));
  for (const lookup::Column& column : columns) {
    const bool is_read = std::ranges::contains(list->fields, column.name);
    if (is_read && assigned->contains(column.name)) {
      return refuse(
          {fmt::format("both {} and a flag give '{}'", path, column.name), "leave out one"});
    }
    if (is_read || assigned->contains(column.name)) continue;
    if (header.contains(ascii_lower(column.name))) {
      return refuse(
          {fmt::format("{} mentions '{}', but not as a column beside the key", path, column.name),
           fmt::format("give the column just that name, in the key's own row or object; or give "
                       "all keys one value with --set {}=VALUE",
                       column.name)});
    }
    if (!std::ranges::contains(table.columns(), column.name, &lookup::Column::name)) continue;
    // One of the others may be meant for it.
    if (list->has_unread_columns) {
      return refuse(
          {fmt::format("{} has columns that the table lacks, and none named '{}'", path,
                       column.name),
           fmt::format("name it in a header, or give all keys one with --set {}=VALUE; or "
                       "take the other columns out of the list",
                       column.name)});
    }
    fmt::print(stderr, "the list has no column '{}', so new keys get none\n", column.name);
  }
  return store_keys(table, *std::move(list), *assigned, arguments);
}

Exit remove_triggers(DynamicTable& table, const TableArguments& /*arguments*/) {
  const auto removed = table.store().remove_triggers({});
  if (!removed) return report(removed.error());
  if (*removed) {
    fmt::print(
        "removed the triggers and change log of '{}'; `cache_sync: poll` keeps them from coming "
        "back\n",
        table.name());
  } else {
    fmt::print("'{}' has no triggers of Penstock's\n", table.name());
  }
  return Exit::kSuccess;
}

}  // namespace

Verb add_table(CLI::App& app) {
  using Action = Exit (*)(DynamicTable&, const TableArguments&);
  const auto arguments = std::make_shared<TableArguments>();
  CLI::App* command = app.add_subcommand("table", "Show or edit a pipeline's dynamic table");
  command->require_subcommand(1);
  std::vector<std::pair<CLI::App*, Action>> actions;
  const auto declare = [&](const char* name, const char* help, Action action, bool takes_more,
                           std::string_view ending) {
    CLI::App* verb = actions.emplace_back(command->add_subcommand(name, help), action).first;
    verb->add_option("file", arguments->file, "The pipeline file")->required();
    verb->add_option("table", arguments->table, "The name of the dynamic_table transform")
        ->required(takes_more);
    verb->footer(examples({fmt::format("table {} wallet.yaml watchlist{}", name, ending)}));
    return verb;
  };
  const auto add_flags_for_adding = [&](CLI::App* verb) {
    verb->add_option("--from-block", arguments->first_block,
                     "The keys' first block, for a table with backfill_from_column")
        ->check(CLI::NonNegativeNumber);
    verb->add_option("--set", arguments->assignments,
                     "A value for one of the table's columns, for all the keys")
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false);
    verb->add_flag("--wait", arguments->waits, "Return once the keys' history has been written");
    verb->add_flag("--any-text", arguments->list.any_text,
                   "Accept keys that look like damaged addresses, or stand among addresses");
  };

  declare("list", "Print its keys, one on each line", list_keys, false, "")
      ->add_flag("--json", arguments->json, "Print a JSON array");
  CLI::App* add = declare("add", "Add keys, which then stay whatever the chain does", add_to_table,
                          true, " 0x28c6c06298d514db089934071355e5743bf21d60");
  add->add_option("keys", arguments->keys,
                  "Addresses are stored in lower case. NAME=VALUE is short for --set")
      ->required();
  add_flags_for_adding(add);
  declare("remove", "Remove keys", remove_keys, true, " 0x28c6c06298d514db089934071355e5743bf21d60")
      ->add_option("keys", arguments->keys, "The keys")
      ->required();
  CLI::App* import = declare("import", "Add all the keys of a list, or none", import_keys, true,
                             " wallets.csv --column address");
  import->add_option("list", arguments->list_file, "A text, CSV or JSON file; - is standard input")
      ->required();
  import->add_option("--column", arguments->list.column,
                     "The column's name, or its number from 1; by default, the one with addresses");
  import->add_flag("--header,!--no-header", arguments->list.has_header,
                   "Whether the first line is a header; guessed by default");
  add_flags_for_adding(import);
  declare("remove-triggers", "Remove the triggers that serve a cache", remove_triggers, false, "");
  command->footer(
      examples({"table list wallet.yaml", "table import wallet.yaml watchlist wallets.csv"}));

  return {command, [arguments, actions](const Environment& environment) {
            const auto table = load_table(arguments->file, arguments->table, environment,
                                          Log::to_standard_error());
            if (!table) return Exit::kInvalidInput;
            const auto is_chosen = [](const auto& action) { return action.first->parsed(); };
            return std::ranges::find_if(actions, is_chosen)->second(*table, *arguments);
          }};
}

}  // namespace penstock::cli
