#include "ops/scaffold/templates.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/address.h"
#include "base/text/text.h"
#include "ops/scaffold/event_queries.h"
#include "ops/scaffold/sql_names.h"

namespace penstock::ops {
namespace {

// Leaves room in a table's 63 bytes for what follows the pipeline's name.
constexpr std::size_t kMaxPipelineNameBytes = 40;

constexpr std::string_view kUniswapChain = "base";
constexpr std::string_view kUniswapFactory = "0x33128a8fc17869897dce68ed026d694621f6fdfd";
constexpr std::string_view kPoolCreated =
    "event PoolCreated(address indexed token0, address indexed token1, uint24 indexed fee, "
    "int24 tickSpacing, address pool)";
constexpr std::string_view kSwap =
    "event Swap(address indexed sender, address indexed recipient, int256 amount0, "
    "int256 amount1, uint160 sqrtPriceX96, uint128 liquidity, int24 tick)";

bool consists_of(std::string_view text, std::string_view allowed) {
  return !text.empty() && text.find_first_not_of(allowed) == std::string_view::npos;
}

// Whatever passes needs no escaping in YAML, SQL or a shell.
Result<Choices> checked(Choices choices) {
  if (!consists_of(choices.name, "abcdefghijklmnopqrstuvwxyz0123456789-") ||
      choices.name.starts_with('-') || choices.name.size() > kMaxPipelineNameBytes) {
    return fail(fmt::format("'{}' cannot name the pipeline", choices.name),
                fmt::format("give --name up to {} lower-case letters, digits and hyphens, with no "
                            "hyphen first",
                            kMaxPipelineNameBytes));
  }
  if (!consists_of(ascii_lower(choices.secret), "abcdefghijklmnopqrstuvwxyz0123456789_-") ||
      choices.secret.starts_with('-')) {
    // It is not shown, in case it is the secret's value.
    return fail("--secret is not the name of a secret",
                "give a name such as DATABASE; `penstock secret create` stores its value");
  }
  const std::string& start = choices.start_at;
  if (start != "earliest" && start != "latest" && parse_int64(start).value_or(-1) < 0) {
    return fail(fmt::format("--start-at '{}' is not a block", start),
                "write earliest, latest or a block number");
  }
  for (std::string& address : choices.addresses) {
    const std::string lower = ascii_lower(trim(address));
    if (!is_address(lower)) {
      return fail(fmt::format("--address '{:.50}' is not an address", address),
                  "write 0x and 40 hex digits");
    }
    address = lower;
  }
  return choices;
}

// Quotes a checked word that YAML would not read as text.
std::string yaml_word(const std::string& word) {
  const bool is_special = (word.front() >= '0' && word.front() <= '9') ||
                          std::ranges::contains(split("null true false", ' '), ascii_lower(word));
  return is_special ? fmt::format("'{}'", word) : word;
}

std::string is_among(std::string_view column, const std::vector<std::string>& addresses) {
  if (addresses.empty()) return "";
  if (addresses.size() == 1) return fmt::format("{} = '{}'", column, addresses.front());
  return fmt::format("{} IN ('{}')", column, fmt::join(addresses, "', '"));
}

// Collects the nodes of one pipeline file.
class Writer {
 public:
  explicit Writer(const Choices& choices) : choices_(choices), prefix_(choices.name + '_') {
    std::ranges::replace(prefix_, '-', '_');
  }

  void add_dynamic_table(std::string_view name, std::string_view more_keys) {
    transforms_.push_back(fmt::format(
        "  {}:\n"
        "    type: dynamic_table\n"
        "    backend_type: Postgres\n"
        "    backend_entity_name: {}\n"
        "    secret_name: {}\n"
        "    cache: true\n{}",
        name, tables_.claim(prefix_ + std::string(name)), yaml_word(choices_.secret), more_keys));
  }

  void add_watchlist(std::string_view more_keys = {}) {
    add_dynamic_table("watchlist", fmt::format("    ignore_case: true\n{}", more_keys));
    draft_.has_watchlist = true;
  }

  // A transform, and the sink that stores its rows.
  void add_table(std::string_view name, std::string_view query) {
    const std::string table = tables_.claim(prefix_ + std::string(name));
    transforms_.push_back(
        fmt::format("  {}_rows:\n    type: sql\n    primary_key: id\n{}", table, sql_key(query)));
    sinks_.push_back(
        fmt::format("  {0}_table:\n"
                    "    type: postgres\n"
                    "    from: {0}_rows\n"
                    "    secret_name: {1}\n"
                    "    schema: public\n"
                    "    table: {0}\n"
                    "    primary_key: id\n",
                    table, yaml_word(choices_.secret)));
    draft_.tables.push_back(table);
  }

  Result<> add_events(std::string_view abi, std::string_view condition) {
    EventTables events = TRY(during(event_tables(abi, choices_.events, condition),
                                    [] { return "the ABI cannot be used"; }));
    for (const auto& [name, query] : events.tables) add_table(name, query);
    draft_.notes.append_range(events.notes);
    return {};
  }

  void note(std::string text) { draft_.notes.push_back(std::move(text)); }

  Draft finish(std::string_view purpose, std::string_view source, std::string_view dataset) && {
    draft_.chain = choices_.chain;
    draft_.yaml = fmt::format(
        "# {}\n"
        "name: {}\n\n"
        "sources:\n"
        "  {}:\n"
        "    type: dataset\n"
        "    dataset_name: {}.{}\n"
        "    version: {}\n"
        "    start_at: {}  # earliest, latest or a block number; for the first run only\n\n"
        "transforms:\n{}\n"
        "sinks:\n{}",
        purpose, yaml_word(choices_.name), source, choices_.chain, dataset,
        dataset == "raw_logs" ? "1.0.0" : "1.2.0", choices_.start_at, fmt::join(transforms_, "\n"),
        fmt::join(sinks_, "\n"));
    return std::move(draft_);
  }

  static std::string sql_key(std::string_view query) {
    return fmt::format("    sql: |\n      {}\n", fmt::join(split(query, '\n'), "\n      "));
  }

 private:
  const Choices& choices_;
  std::string prefix_;
  SqlNames tables_;
  std::vector<std::string> transforms_;
  std::vector<std::string> sinks_;
  Draft draft_;
};

std::string is_watched(std::string_view column, const Choices& choices, std::string_view margin) {
  std::string listed = fmt::format("dynamic_table_check('watchlist', {})", column);
  if (choices.addresses.empty()) return listed;
  return fmt::format("{}\n{}OR {}", listed, margin, is_among(column, choices.addresses));
}

Draft wallet(const Choices& choices) {
  Writer writer(choices);
  writer.add_watchlist(
      "    backfill: true  # A wallet that is added gets its earlier transfers too\n"
      "    backfill_from: earliest  # Or a block number, for a node that limits or lacks old "
      "logs\n");
  writer.add_table("transfers", fmt::format("SELECT\n"
                                            "  *,\n"
                                            "  CASE WHEN {}\n"
                                            "       THEN 'out' ELSE 'in' END AS direction\n"
                                            "FROM transfers\n"
                                            "WHERE {}\n"
                                            "   OR {}",
                                            is_watched("sender", choices, "         "),
                                            is_watched("sender", choices, "   "),
                                            is_watched("recipient", choices, "   ")));
  Draft draft = std::move(writer).finish("Keeps every ERC-20 transfer to or from a watched wallet.",
                                         "transfers", "erc20_transfers");
  if (choices.start_at != "earliest") draft.lack_history = choices.addresses;
  return draft;
}

Draft token(const Choices& choices) {
  Writer writer(choices);
  writer.add_watchlist();
  writer.add_table("transfers",
                   "SELECT * FROM transfers\nWHERE " + is_watched("address", choices, "   "));
  return std::move(writer).finish("Keeps every transfer of the watched ERC-20 tokens.", "transfers",
                                  "erc20_transfers");
}

Result<Draft> factory(Choices choices) {
  const bool is_uniswap = choices.created.empty();
  if (choices.addresses.empty()) {
    if (!is_uniswap || choices.chain != kUniswapChain) {
      return fail("the factory's address is not known",
                  "give --address; only that of Uniswap V3 on base is built in");
    }
    choices.addresses.emplace_back(kUniswapFactory);
  }
  if (is_uniswap) {
    choices.created = kPoolCreated;
    if (choices.child.empty()) choices.child = "pool";
    if (!choices.abi) choices.abi = kSwap;
  }
  const std::string children = TRY(
      during(children_query(choices.created, choices.child, is_among("address", choices.addresses)),
             [] { return "the factory's event cannot be used"; }));

  Writer writer(choices);
  writer.add_dynamic_table("children", Writer::sql_key(children));
  const std::string is_child = "dynamic_table_check('children', address)";
  if (choices.abi) {
    TRY(writer.add_events(*choices.abi, is_child));
  } else if (choices.events.empty()) {
    writer.add_table("logs", "SELECT * FROM logs WHERE " + is_child);
  } else {
    return fail("--event chooses among the events of an ABI", "give the contracts' with --abi");
  }
  if (choices.start_at != "earliest") {
    writer.note("contracts that the factory created before --start-at will not be known");
  }
  return std::move(writer).finish(
      "Learns each contract that a factory creates, and keeps the events of those only.", "logs",
      "raw_logs");
}

Result<Draft> events(const Choices& choices) {
  Writer writer(choices);
  TRY(writer.add_events(choices.abi.value_or(""), is_among("address", choices.addresses)));
  if (choices.addresses.empty()) {
    writer.note("without --address, the events of every contract are kept, and any can emit them");
  }
  return std::move(writer).finish("Keeps each event in a table, with a column for each parameter.",
                                  "logs", "raw_logs");
}

}  // namespace

Result<Draft> draft_pipeline(Template kind, Choices choices) {
  const bool is_factory = kind == Template::kFactory;
  if (choices.chain.empty()) {
    choices.chain = is_factory && choices.addresses.empty() ? kUniswapChain : "ethereum";
  }
  if (choices.start_at.empty()) choices.start_at = is_factory ? "earliest" : "latest";
  choices = TRY(checked(std::move(choices)));
  switch (kind) {
    case Template::kWallet:
      return wallet(choices);
    case Template::kToken:
      return token(choices);
    case Template::kFactory:
      return factory(std::move(choices));
    case Template::kEvents:
      return events(choices);
  }
  std::unreachable();
}

}  // namespace penstock::ops
