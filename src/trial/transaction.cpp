#include "trial/transaction.h"

#include <algorithm>
#include <variant>

#include <arrow/array/array_binary.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include "engine/plan/pushdown.h"
#include "trial/values.h"

namespace penstock::trial {
namespace {

Result<Batch> read_block(const engine::SourceNode& node, const MinedTransaction& mined,
                         sql::Condition wanted, std::stop_token stop) {
  const SourceShape& shape = node.source->shape();
  const auto reader = node.source->read({
      .after = {.through = Position::end_of(mined.block - 1)},
      .filter = {mined.block, mined.block},
      .ends = true,
      .wanted = std::move(wanted),
      // Only such a reader goes past the source's end.
      .is_background = shape.range.last_unit.value_or(mined.block) < mined.block,
  });
  std::vector<Batch> batches;
  std::string hash;
  while (const auto message = TRY(reader->next(stop))) {
    if (const auto* rows = std::get_if<Rows>(&*message)) batches.push_back(rows->batch);
    if (const auto* progress = std::get_if<Progress>(&*message)) hash = progress->cursor.anchor;
    if (std::holds_alternative<Rewind>(*message)) batches.clear();
  }
  if (!hash.empty() && hash != mined.block_hash)
    return fail_for_now(fmt::format("block {} was replaced while it was read", mined.block));
  Batch all = TRY(joined(shape.schema, batches));
  all.stream = node.name;
  return all;
}

// A block's own row is that of each of its transactions, and a balance that of each which names
// its owner in a log of its token.
Result<Batch> rows_of_transaction(const Batch& block, const MinedTransaction& mined,
                                  const std::string& hash) {
  const auto texts = [&](const char* name) {
    return std::static_pointer_cast<arrow::StringArray>(block.rows->GetColumnByName(name));
  };
  auto hashes = texts("transaction_hash");
  if (!hashes && texts("block_hash")) hashes = texts("hash");
  const auto owners = texts("owner_address");
  const auto tokens = texts("contract_address");
  const auto is_own = [&](std::int32_t row) {
    if (hashes) return hashes->GetView(row) == hash;
    return !owners || std::ranges::any_of(mined.logs, [&](const MinedTransaction::Event& log) {
      return log.address == tokens->GetView(row) &&
             std::ranges::any_of(log.topics, [&](const std::string& topic) {
               return topic.ends_with(owners->GetView(row).substr(2));
             });
    });
  };
  std::vector<std::int32_t> chosen;
  for (std::int32_t row = 0; row < block.size(); ++row) {
    if (is_own(row)) chosen.push_back(row);
  }
  return chosen.empty() ? block.slice(0, 0) : block.take(chosen);
}

}  // namespace

Result<std::optional<TransactionRows>> read_transaction(const engine::Plan& plan,
                                                        const engine::SourceNode& source,
                                                        const SourceBounds& bounds,
                                                        const std::string& hash,
                                                        std::stop_token stop) {
  auto mined = TRY(source.source->find_transaction(hash, stop));
  if (!mined) return std::nullopt;
  TransactionRows found{&source, *std::move(mined)};
  const std::int64_t block = found.mined.block;
  if (block > bounds.last_unit && block > TRY(source.source->newest_unit(stop))) return found;

  // A pipeline that asks for few kinds of rows may run on a node that has no traces.
  auto wanted = sql::Condition::always();
  if (const auto checked = source.source->check(wanted, Log(), stop); !checked) {
    if (checked.error().retry != Retry::kNever) TRY(checked);
    wanted = engine::with_keys(engine::all_required_rows(plan, source),
                               [](const std::string&) { return nullptr; });
    found.is_narrowed = true;
  }
  found.block = TRY(read_block(source, found.mined, std::move(wanted), stop));
  found.own = TRY(rows_of_transaction(found.block, found.mined, hash));
  return found;
}

}  // namespace penstock::trial
