#include "evm/rpc/calls.h"

#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/json.h"

namespace penstock::evm {
namespace {

std::string json_string(std::string_view text) {
  std::string json;
  append_json_string(json, text);
  return json;
}

std::string alternatives(const std::vector<std::string>& values) {
  if (values.empty()) return "null";
  if (values.size() == 1) return json_string(values.front());
  return fmt::format("[{}]", fmt::join(values | std::views::transform(json_string), ","));
}

Call logs_call(const LogFilter& filter, std::string fields) {
  if (!filter.addresses.empty()) fields += R"(,"address":)" + alternatives(filter.addresses);
  if (!filter.topics.empty()) {
    fields += fmt::format(R"(,"topics":[{}])",
                          fmt::join(filter.topics | std::views::transform(alternatives), ","));
  }
  return {"eth_getLogs", fmt::format("[{{{}}}]", fields)};
}

}  // namespace

Call chain_id_call() { return {"eth_chainId", "[]"}; }

Call header_by_number(std::int64_t number) { return header_by_tag(fmt::format("{:#x}", number)); }

Call block_with_transactions(std::int64_t number) {
  return {"eth_getBlockByNumber", fmt::format(R"(["{:#x}",true])", number)};
}

Call header_by_tag(std::string_view tag) {
  return {"eth_getBlockByNumber", fmt::format("[{},false]", json_string(tag))};
}

Call header_by_hash(std::string_view hash) {
  return {"eth_getBlockByHash", fmt::format("[{},false]", json_string(hash))};
}

Call logs_in_range(const LogFilter& filter, std::int64_t first, std::int64_t last) {
  return logs_call(filter, fmt::format(R"("fromBlock":"{:#x}","toBlock":"{:#x}")", first, last));
}

Call logs_of_block(const LogFilter& filter, std::string_view hash) {
  return logs_call(filter, R"("blockHash":)" + json_string(hash));
}

Call logs_of_block(const LogFilter& filter, const BlockHeader& block, AskBy by) {
  return by == AskBy::kHash ? logs_of_block(filter, block.hash)
                            : logs_in_range(filter, block.number, block.number);
}

// By number, because not every node takes a hash here. Receipts name their block's hash anyway.
Call receipts_of_block(std::int64_t number) {
  return {"eth_getBlockReceipts", fmt::format(R"(["{:#x}"])", number)};
}

Call receipt_of_transaction(std::string_view hash) {
  return {"eth_getTransactionReceipt", fmt::format("[{}]", json_string(hash))};
}

}  // namespace penstock::evm
