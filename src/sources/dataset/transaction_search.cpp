#include "sources/dataset/transaction_search.h"

#include <fmt/format.h>
#include <simdjson.h>

#include "base/text/hex.h"
#include "evm/chain/headers.h"

namespace penstock::sources {

Result<std::optional<connector::MinedTransaction>> search_transaction(evm::RpcClient& node,
                                                                      const std::string& hash) {
  evm::Reply reply = TRY(
      node.call({evm::receipt_of_transaction(hash)}, evm::kMaxBlockReplyBytes, evm::Results::kRaw));
  const evm::Answer& answer = reply.answers.front();
  if (std::holds_alternative<evm::NullResult>(answer)) return std::nullopt;
  const auto* raw = std::get_if<evm::RawResult>(&answer);
  if (raw == nullptr) return node.error_for(answer, "a transaction's receipt");

  simdjson::dom::parser parser;
  const auto fields = parser.parse(raw->json.data(), raw->json.size());
  const auto quantity = [&](std::string_view key) -> std::optional<std::int64_t> {
    std::string_view text;
    return fields[key].get(text) == simdjson::SUCCESS ? parse_quantity(text) : std::nullopt;
  };
  // Some nodes give a pending transaction a receipt without a block.
  const auto block = quantity("blockNumber");
  if (!block) return std::nullopt;
  const auto receipts = evm::ReplyParser().parse_receipts(*raw, reply.bodies);
  if (!receipts || receipts->size() != 1) {
    return fail_for_now(
        fmt::format("{} gave a receipt that is malformed", node.endpoint().url().origin()));
  }

  const evm::Receipt& receipt = receipts->front();
  const auto header = TRY(evm::fetch_header(node, *block));
  if (!header || header->hash != receipt.block_hash) return std::nullopt;
  connector::MinedTransaction found{*block, header->hash, header->timestamp,
                                    quantity("status") == 0};
  for (const evm::EventLog& log : receipt.logs.logs) {
    found.logs.push_back({log.log_index,
                          std::string(log.address),
                          {log.topics.begin(), log.topics.begin() + log.topic_count}});
  }
  return found;
}

}  // namespace penstock::sources
