#include "ops/scaffold/templates.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/address.h"
#include "base/text/text.h"
#include "evm/abi/parse.h"
#include "evm/chain/networks.h"
#include "ops/scaffold/event_queries.h"
#include "ops/scaffold/sql_names.h"
#include "ops/scaffold/template_cases.h"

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

constexpr std::string_view kWithHistory =
    "    backfill: true  # A wallet that is added gets its earlier transfers too\n"
    "    backfill_from: earliest";

bool consists_of(std::string_view text, std::string_view allowed) {
  return !text.empty() && text.find_first_not_of(allowed) == std::string_view::npos;
}

Result<std::string> address_of(std::string_view flag, std::string_view typed) {
  std::string lower = ascii_lower(trim(typed));
  if (is_address(lower)) return lower;
  return fail(fmt::format("{} '{:.50}' is not an address", flag, typed),
              "write 0x and 40 hex digits");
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
  for (std::string& address : choices.addresses) address = TRY(address_of("--address", address));
  if (!choices.factory.empty()) choices.factory = TRY(address_of("--factory", choices.factory));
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
    add_sink(name, query, "postgres", "table", "    primary_key: id\n");
  }

  // The same for a sink that stores totals of them.
  void add_totals(std::string_view name, std::string_view query, std::string_view keys) {
    add_sink(name, query, "postgres_aggregate", "agg_table", keys);
  }

  Result<> add_events(std::string_view abi, std::string_view condition, const Emitter& emitter,
                      const ContractColumns& joined = {}) {
    EventTables events = TRY(during(event_tables(abi, choices_.events, condition, joined),
                                    [] { return "the ABI cannot be used"; }));
    for (const EventTable& table : events.tables) add_table(table.name, table.query);
    add_cases(event_cases(sink_names_, events.tables, emitter));
    draft_.notes.append_range(events.notes);
    return {};
  }

  const std::string& last_sink() const { return sink_names_.back(); }
  void add_cases(const SampleCases& cases) { draft_.tests = test_file_with(cases); }

  void note(std::string text) { draft_.notes.push_back(std::move(text)); }

  void add_source(std::string_view name, std::string_view dataset) {
    sources_.push_back(fmt::format(
        "  {}:\n"
        "    type: dataset\n"
        "    dataset_name: {}.{}\n"
        "    version: {}\n"
        "    start_at: {}  # earliest, latest or a block number; for the first run only\n",
        name, choices_.chain, dataset, dataset == "raw_logs" ? "1.0.0" : "1.2.0",
        choices_.start_at));
  }

  Draft finish(std::string_view purpose, std::string_view source, std::string_view dataset) && {
    add_source(source, dataset);
    draft_.chain = choices_.chain;
    draft_.yaml = fmt::format("# {}\nname: {}\n\nsources:\n{}\ntransforms:\n{}\nsinks:\n{}",
                              purpose, yaml_word(choices_.name), fmt::join(sources_, "\n"),
                              fmt::join(transforms_, "\n"), fmt::join(sinks_, "\n"));
    return std::move(draft_);
  }

  static std::string sql_key(std::string_view query) {
    return fmt::format("    sql: |\n      {}\n", fmt::join(split(query, '\n'), "\n      "));
  }

 private:
  void add_sink(std::string_view name, std::string_view query, std::string_view type,
                std::string_view table_key, std::string_view more_keys) {
    const std::string table = tables_.claim(prefix_ + std::string(name));
    transforms_.push_back(
        fmt::format("  {}_rows:\n    type: sql\n    primary_key: id\n{}", table, sql_key(query)));
    sinks_.push_back(
        fmt::format("  {0}_table:\n"
                    "    type: {1}\n"
                    "    from: {0}_rows\n"
                    "    secret_name: {2}\n"
                    "    schema: public\n"
                    "    {3}: {0}\n{4}",
                    table, type, yaml_word(choices_.secret), table_key, more_keys));
    draft_.tables.push_back(table);
    sink_names_.push_back(table + "_table");
  }

  const Choices& choices_;
  std::string prefix_;
  SqlNames tables_;
  std::vector<std::string> sources_;
  std::vector<std::string> transforms_;
  std::vector<std::string> sinks_;
  std::vector<std::string> sink_names_;
  Draft draft_;
};

std::string is_watched(std::string_view column, const Choices& choices, std::string_view margin) {
  std::string listed = fmt::format("dynamic_table_check('watchlist', {})", column);
  if (choices.addresses.empty()) return listed;
  return fmt::format("{}\n{}OR {}", listed, margin, is_among(column, choices.addresses));
}

Draft wallet(const Choices& choices) {
  Writer writer(choices);
  writer.add_watchlist(fmt::format(
      "{}  # Or a block number, for a node that limits or lacks old logs\n", kWithHistory));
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
  writer.add_cases(wallet_cases(writer.last_sink()));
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
  writer.add_cases(token_cases(writer.last_sink()));
  return std::move(writer).finish("Keeps every transfer of the watched ERC-20 tokens.", "transfers",
                                  "erc20_transfers");
}

Draft balances(const Choices& choices) {
  Writer writer(choices);
  const bool is_for_tokens = !choices.addresses.empty();
  if (!is_for_tokens) writer.add_watchlist(fmt::format("{}\n", kWithHistory));
  const auto side = [&](std::string_view wallet, std::string_view sign) {
    // Tokens are minted from the zero address, and burned to it.
    const std::string counts = is_for_tokens
                                   ? fmt::format("{}\n  AND {} <> '0x{:040}'",
                                                 is_among("address", choices.addresses), wallet, 0)
                                   : fmt::format("dynamic_table_check('watchlist', {})", wallet);
    return fmt::format(
        "SELECT id, block_number, address AS token, {} AS wallet, {}amount AS change\n"
        "FROM transfers\nWHERE {}",
        wallet, sign, counts);
  };
  writer.add_totals("by_wallet", side("recipient", "") + "\nUNION ALL\n" + side("sender", "-"),
                    "    group_by:\n"
                    "      wallet: {}\n"
                    "      token: {}\n"
                    "    aggregate:\n"
                    "      balance: {fn: sum, from: change}\n"
                    "      last_block: {fn: max, from: block_number}\n");
  writer.add_cases(balance_cases(writer.last_sink(), choices.addresses));
  if (is_for_tokens && choices.start_at != "earliest")
    writer.note("balances are right only if the tokens had no transfer before --start-at");
  return std::move(writer).finish(
      is_for_tokens ? "Keeps every holder's balance of some ERC-20 tokens."
                    : "Keeps each watched wallet's balance of every ERC-20 token.",
      "transfers", "erc20_transfers");
}

// Of a chain's native coin. Most others have ETH too.
std::string_view coin_of(const std::string& chain) {
  static const std::map<std::int64_t, std::string_view> coins{
      {56, "BNB"},     {100, "xDAI"},  {137, "POL"},     {250, "FTM"},
      {5000, "MNT"},   {5042, "USDC"}, {16661, "0G"},    {42220, "CELO"},
      {43114, "AVAX"}, {80002, "POL"}, {5042002, "USDC"}};
  const auto found = coins.find(evm::chain_id_of(chain).value_or(1));
  return found == coins.end() ? "ETH" : found->second;
}

// The contract, if any, that logs transfers of the native coin as a token's.
std::string_view mirror_of_coin(const std::string& chain) {
  const std::int64_t id = evm::chain_id_of(chain).value_or(1);
  if (id == 137 || id == 80002) return "0x0000000000000000000000000000000000001010";
  return id == 324 ? "0x000000000000000000000000000000000000800a" : "";
}

Draft deposits(const Choices& choices) {
  Writer writer(choices);
  writer.add_watchlist(
      "    columns: {customer_id: bigint}\n"
      "    backfill: true  # An address that is added gets its deposits since the first run's "
      "start\n");
  std::string tokens = is_among("t.address", choices.addresses);
  if (const auto mirror = mirror_of_coin(choices.chain); tokens.empty() && !mirror.empty())
    tokens = fmt::format("t.address <> '{}'  -- It logs the native coin again.", mirror);
  writer.add_table(
      "received",
      fmt::format(
          "WITH deposits AS (\n"
          "  SELECT c.id, w.customer_id, c.recipient, c.sender, c.kind,\n"
          "         CAST(NULL AS TEXT) AS token, '{}' AS symbol, 18 AS decimals, c.amount,\n"
          "         c.transaction_hash, c.block_number, c.block_timestamp\n"
          "  FROM coins c JOIN watchlist w ON w.value = c.recipient\n"
          "  WHERE c.kind <> 'fee'\n"
          "  UNION ALL\n"
          "  SELECT t.id, w.customer_id, t.recipient, t.sender, 'token',\n"
          "         t.address, erc20_symbol(t.address), erc20_decimals(t.address), t.amount,\n"
          "         t.transaction_hash, t.block_number, t.block_timestamp\n"
          "  FROM tokens t JOIN watchlist w ON w.value = t.recipient\n"
          "  WHERE t.amount > 0{}\n"
          ")\n"
          "SELECT\n"
          "  id, customer_id, recipient, sender, kind, token, symbol,\n"
          "  -- A token may claim any number of decimals, or none.\n"
          "  CASE WHEN decimals <= 36 THEN evm_format_units(amount, decimals) END AS amount,\n"
          "  amount AS raw_amount, transaction_hash, block_number, block_timestamp\n"
          "FROM deposits\n"
          "WHERE sender IS DISTINCT FROM recipient",
          coin_of(choices.chain), tokens.empty() ? "" : "\n    AND " + tokens));
  if (choices.addresses.empty())
    writer.note("any contract can call itself USDC, so credit by `token` and never by `symbol`");
  writer.add_cases(deposit_cases(writer.last_sink(), choices.addresses, coin_of(choices.chain)));
  writer.add_source("coins", "native_transfers");
  Draft draft = std::move(writer).finish(
      "Keeps every deposit of the native coin or an ERC-20 token to a customer's address.\n"
      "# A reorg deletes rows, and may bring them back under new ids. Credit only from a sink "
      "with\n"
      "# `emit: finalized`.",
      "tokens", "erc20_transfers");
  draft.watchlist_columns = " customer_id=1";
  return draft;
}

// A dynamic table of the contracts that the factory creates, with these of its event's addresses.
// Returns one for the test cases.
Result<Emitter> add_children(Writer& writer, const Choices& choices,
                             const ContractColumns& children) {
  const auto [query, event, child] =
      TRY(during(children_query(choices.created, choices.child,
                                is_among("address", choices.addresses), children.columns),
                 [] { return "the factory's event cannot be used"; }));
  const std::string columns =
      children.columns.empty()
          ? ""
          : fmt::format("    columns: {{{}: text}}\n", fmt::join(children.columns, ": text, "));
  writer.add_dynamic_table(children.table, columns + Writer::sql_key(query));
  if (choices.start_at != "earliest") {
    writer.note("contracts that the factory created before --start-at will not be known");
  }
  const auto creation = sample_log(event);
  if (!creation) return Emitter{.address = sample_address(0), .key_of = children.table};
  const std::string& quoted = creation->values[child];
  Emitter emitter{quoted.substr(1, kAddressLength), creation->row(choices.addresses.front())};
  // They are the event's first parameters.
  for (std::size_t i = 0; i < children.columns.size(); ++i)
    emitter.joined += fmt::format(", {}: {}", children.columns[i], creation->values[i]);
  return emitter;
}

Result<Draft> candles(const Choices& choices) {
  Writer writer(choices);
  const bool has_factory = choices.addresses.empty();
  Emitter pool = emitter_among(choices.addresses);
  if (has_factory) {
    if (choices.factory.empty() && choices.chain != kUniswapChain) {
      return fail("the pools are not known",
                  "give --factory, or the pools with --address; only the factory of Uniswap V3 on "
                  "base is built in");
    }
    const Choices uniswap{
        .start_at = choices.start_at,
        .addresses = {choices.factory.empty() ? std::string(kUniswapFactory) : choices.factory},
        .created = std::string(kPoolCreated),
        .child = "pool"};
    pool = TRY(add_children(writer, uniswap, {"pools", {"token0", "token1"}}));
  }
  const std::string query = fmt::format(
      "WITH swaps AS (\n"
      "  SELECT *, evm_log_decode(\n"
      "    '{0}',\n"
      "    topics, data).params AS swap\n"
      "  FROM logs{1}\n"
      "  WHERE {2}split_index(topics, ',', 0) = evm_topic(\n"
      "    'event Swap(address,address,int256,int256,uint160,uint128,int24)')\n"
      ")\n"
      "SELECT\n"
      "  id, address AS pool,{3}\n"
      "  date_trunc('minute', to_timestamp(block_timestamp)) AS minute,\n"
      "  -- Of token0 in token1, both in their smallest units.\n"
      "  power(CAST(swap.sqrtPriceX96 AS DOUBLE) / power(2.0, 96), 2) AS price,\n"
      "  abs(swap.amount0) AS volume0,\n"
      "  abs(swap.amount1) AS volume1\n"
      "FROM swaps\n"
      "WHERE swap IS NOT NULL",
      kSwap, has_factory ? " JOIN pools ON pools.value = address" : "",
      has_factory ? "" : is_among("address", choices.addresses) + "\n    AND ",
      has_factory ? " token0, token1," : "");
  writer.add_totals(
      "by_minute", query,
      fmt::format("    group_by:\n"
                  "      pool: {{}}\n"
                  "      minute: {{}}\n"
                  "    aggregate:\n{}"
                  "      open: {{fn: first, from: price}}\n"
                  "      high: {{fn: max, from: price}}\n"
                  "      low: {{fn: min, from: price}}\n"
                  "      close: {{fn: last, from: price}}\n"
                  "      volume0: {{fn: sum}}\n"
                  "      volume1: {{fn: sum}}\n"
                  "      swaps: {{fn: count}}\n",
                  has_factory ? "      token0: {fn: first}\n      token1: {fn: first}\n" : ""));
  writer.add_cases(
      candle_cases(writer.last_sink(), TRY(evm::abi::parse_events(kSwap)).front(), pool));
  if (!has_factory && choices.start_at != "earliest")
    writer.note("the first minute's candle lacks the swaps before the start");
  return std::move(writer).finish("Keeps a candle for each minute of each Uniswap V3 pool.", "logs",
                                  "raw_logs");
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
  ContractColumns children{"children"};
  if (is_uniswap) {
    choices.created = kPoolCreated;
    if (choices.child.empty()) choices.child = "pool";
    // Another ABI may have parameters of these names.
    if (!choices.abi) children.columns = {"token0", "token1"};
    if (!choices.abi) choices.abi = kSwap;
  }

  Writer writer(choices);
  const Emitter child = TRY(add_children(writer, choices, children));
  const std::string is_child = "dynamic_table_check('children', address)";
  if (choices.abi) {
    TRY(writer.add_events(*choices.abi, is_child, child, children));
  } else if (choices.events.empty()) {
    writer.add_table("logs", "SELECT * FROM logs WHERE " + is_child);
    writer.add_cases(event_cases({&writer.last_sink(), 1}, {}, child));
  } else {
    return fail("--event chooses among the events of an ABI", "give the contracts' with --abi");
  }
  return std::move(writer).finish(
      "Learns each contract that a factory creates, and keeps the events of those only.", "logs",
      "raw_logs");
}

Result<Draft> events(const Choices& choices) {
  Writer writer(choices);
  TRY(writer.add_events(choices.abi.value_or(""), is_among("address", choices.addresses),
                        emitter_among(choices.addresses)));
  if (choices.addresses.empty()) {
    writer.note("without --address, the events of every contract are kept, and any can emit them");
  }
  return std::move(writer).finish("Keeps each event in a table, with a column for each parameter.",
                                  "logs", "raw_logs");
}

}  // namespace

Result<Draft> draft_pipeline(Template kind, Choices choices) {
  const bool has_addresses = !choices.addresses.empty();
  const bool has_factory =
      kind == Template::kFactory || (kind == Template::kCandles && !has_addresses);
  if (choices.chain.empty())
    choices.chain =
        has_factory && !has_addresses && choices.factory.empty() ? kUniswapChain : "ethereum";
  const bool needs_all = has_factory || (kind == Template::kBalances && has_addresses);
  if (choices.start_at.empty()) choices.start_at = needs_all ? "earliest" : "latest";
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
    case Template::kBalances:
      return balances(choices);
    case Template::kCandles:
      return candles(choices);
    case Template::kDeposits:
      return deposits(choices);
  }
  std::unreachable();
}

}  // namespace penstock::ops
