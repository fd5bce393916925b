#include "sources/dataset/dataset_source.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "base/text/text.h"
#include "config/home.h"
#include "http/client.h"
#include "sources/dataset/catalogue.h"
#include "sources/dataset/chain_source.h"
#include "sources/dataset/endpoint_settings.h"

namespace penstock::sources {
namespace {

using config::Kind;
using config::Use;

constexpr std::int64_t kMaxBlock = std::int64_t{1} << 62U;

std::vector<config::Key> keys() {
  std::vector<config::Key> all{
      {.name = "dataset_name",
       .use = Use::kRequired,
       .help = "the chain and the dataset, such as ethereum.erc20_transfers"},
      {.name = "version", .help = "the dataset's version; all give the same columns"},
      {.name = "start_at",
       .help = "where to begin: earliest, latest or a block number; earliest by default"},
      {.name = "end_block",
       .kind = Kind::kInteger,
       .help = "the last block to read",
       .max = kMaxBlock},
      {.name = "pushdown",
       .kind = Kind::kChoice,
       .help = "whether the node is told the SQL's conditions; static hides dynamic tables; true "
               "by default",
       .choices = "true static false"},
      {.name = "verify",
       .kind = Kind::kChoice,
       .help = "whether every block's receipts are read too; off by default",
       .choices = "off receipts"},
      {.name = "start_block",
       .kind = Kind::kAny,
       .use = Use::kStray,
       .help = "it belongs to Solana sources; on an EVM chain, give start_at a block number"},
      {.name = "block_ranges",
       .kind = Kind::kAny,
       .use = Use::kStray,
       .help = "it belongs to Solana sources; on an EVM chain, bound block_number in filter"},
  };
  all.append_range(endpoint_keys());
  return all;
}

struct DatasetName {
  std::string prefix;
  std::string dataset;
};

std::optional<DatasetName> read_name(const connector::NodeContext& context) {
  const config::Text* text = context.settings.text("dataset_name");
  if (text == nullptr) return std::nullopt;
  const std::size_t dot = text->value.find('.');
  if (dot == std::string::npos || dot == 0) {
    context.diagnostics.error(text->span,
                              fmt::format("'{}' is not of the form <chain>.<dataset>", text->value),
                              "write for example ethereum.erc20_transfers");
    return std::nullopt;
  }
  auto prefix = check_chain_prefix(text->value.substr(0, dot));
  if (!prefix) {
    context.diagnostics.error(text->locate({0, dot}), prefix.error().message, prefix.error().hint);
    return std::nullopt;
  }
  return DatasetName{*std::move(prefix), text->value.substr(dot + 1)};
}

std::optional<ChainDataset> read_dataset(const connector::NodeContext& context,
                                         const DatasetName& name) {
  auto found = find_dataset(name.dataset);
  if (!found) {
    const Span span = context.settings.text("dataset_name")
                          ->locate({name.prefix.size() + 1, name.dataset.size()});
    context.diagnostics.error(span, found.error().message, found.error().hint);
    return std::nullopt;
  }
  found->shape.definition = fmt::format("{}.{}", name.prefix, found->name);
  return ChainDataset{
      .stream = context.name, .shape = std::move(found->shape), .table = std::move(found->table)};
}

connector::Pushdown read_pushdown(const config::Settings& settings) {
  const std::string choice = settings.text_or("pushdown", "true");
  if (choice == "true") return connector::Pushdown::kWithTables;
  return choice == "static" ? connector::Pushdown::kStatic : connector::Pushdown::kNothing;
}

struct BlockRange {
  connector::ScanFilter bounds;
  bool starts_at_latest = false;
};

BlockRange read_range(const connector::NodeContext& context) {
  const config::Settings& settings = context.settings;
  BlockRange range{.bounds = {.last_unit = settings.integer("end_block")}};
  const std::string start = settings.text_or("start_at", "earliest");
  const Span span = settings.span("start_at");
  const auto number = parse_int64(start);
  if (equals_ignoring_case(start, "latest")) {
    range.starts_at_latest = true;
    if (context.job) {
      context.diagnostics.error(span, "a job cannot start at 'latest': it would end before any row",
                                "use earliest or a block number, or remove `job: true`");
    }
  } else if (number && *number >= 0 && *number <= kMaxBlock) {
    range.bounds.first_unit = number;
    if (const auto last = range.bounds.last_unit; last && *last < *number) {
      context.diagnostics.error(settings.span("end_block"),
                                fmt::format("end_block {} is before start_at {}", *last, *number));
    }
  } else if (!equals_ignoring_case(start, "earliest")) {
    const std::array<std::string, 2> words{"earliest", "latest"};
    context.diagnostics.error(
        span, fmt::format("start_at must be earliest, latest or a block number, not '{}'", start),
        nearest(start, words) ? suggest(start, words) : "");
  }
  return range;
}

std::unique_ptr<connector::Source> make_source(const connector::NodeContext& context,
                                               SharedChains& chains) {
  const BlockRange range = read_range(context);
  const evm::ChainOptions options = read_tuning(context);
  const auto name = read_name(context);
  if (!name) return nullptr;
  auto pool = chains.join(context, name->prefix);
  auto dataset = read_dataset(context, *name);
  if (!dataset) return nullptr;
  const bool verifies = context.settings.text_or("verify", "off") == "receipts";
  if (auto* logs = std::get_if<evm::LogTable>(&dataset->table)) logs->from_receipts = verifies;
  if (auto* balances = std::get_if<evm::BalanceTable>(&dataset->table))
    balances->logs.from_receipts = verifies;
  const auto token_file = [&](const std::filesystem::path& folder) {
    return folder / fmt::format("tokens-{}.sqlite", name->prefix);
  };
  dataset->contracts = std::make_shared<evm::ContractReader>(
      options, pool, context.log,
      evm::ContractReader::TokenFile{
          config::state_folder(context.environment, context.pipeline).transform(token_file),
          context.clear_state, context.read_only});
  dataset->shape.range = range.bounds;
  dataset->shape.is_always_final =
      options.finality_depth && *options.finality_depth <= options.confirmations;
  dataset->resources = context.resources;
  if (!dataset->shape.search_columns.empty())
    dataset->shape.pushdown = read_pushdown(context.settings);
  dataset->starts_at_latest = range.starts_at_latest;
  return make_chain_source(*std::move(dataset),
                           std::make_shared<evm::Chain>(options, std::move(pool), context.log));
}

}  // namespace

connector::SourceType dataset_source() { return dataset_source_over(http::make_client()); }

connector::SourceType dataset_source_over(std::shared_ptr<http::Transport> transport) {
  return {
      .name = "dataset",
      .keys = keys(),
      .make = [chains = std::make_shared<SharedChains>(std::move(transport))](
                  const connector::NodeContext& context) { return make_source(context, *chains); }};
}

}  // namespace penstock::sources
