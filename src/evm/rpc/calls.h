#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "evm/logs/log_filter.h"

namespace penstock::evm {

struct Call {
  std::string_view method;
  std::string params;  // A JSON array.
  // This header shows that the node has what the other calls ask for. Behind a balancer each
  // request may reach another node, so it is sent with every one of them.
  bool is_witness = false;

  bool operator==(const Call&) const = default;
};

enum class AskBy : std::uint8_t { kHash, kNumber };

inline Call as_witness(Call call) {
  call.is_witness = true;
  return call;
}

Call chain_id_call();
Call header_by_number(std::int64_t number);
Call block_with_transactions(std::int64_t number);
Call header_by_tag(std::string_view tag);
Call header_by_hash(std::string_view hash);
Call logs_in_range(const LogFilter& filter, std::int64_t first, std::int64_t last);
Call logs_of_block(const LogFilter& filter, std::string_view hash);
Call logs_of_block(const LogFilter& filter, const BlockHeader& block, AskBy by);
Call receipts_of_block(std::int64_t number);
Call receipt_of_transaction(std::string_view hash);

}  // namespace penstock::evm
