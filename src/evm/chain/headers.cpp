#include "evm/chain/headers.h"

#include <algorithm>
#include <iterator>

namespace penstock::evm {
namespace {

constexpr std::int64_t kMostSkippedInARow = 1024;

// Some block soon after `number`, and no further than the node's head.
Result<std::optional<BlockHeader>> find_later_block(RpcClient& node, std::int64_t number) {
  const auto poll = node.endpoint().upstream().heads.newest();
  const std::int64_t head = poll ? poll->head.number : -1;
  for (std::int64_t step = 1; step <= kMostSkippedInARow && number + (step / 4) < head; step *= 4) {
    const std::int64_t later = std::min(number + step, head);
    const Reply reply = TRY(node.call({header_by_number(later)}));
    const auto* header = std::get_if<BlockHeader>(&reply.answers.front());
    if (header != nullptr && header->number == later) return *header;
  }
  return std::nullopt;
}

}  // namespace

Result<std::optional<BlockHeader>> skipped_height(RpcClient& node, std::int64_t number) {
  auto block = TRY(find_later_block(node, number));
  while (block && block->number > number) {
    const Reply reply = TRY(node.call({header_by_hash(block->parent_hash)}));
    const auto* parent = std::get_if<BlockHeader>(&reply.answers.front());
    if (parent == nullptr || parent->hash != block->parent_hash ||
        parent->number >= block->number) {
      return std::nullopt;
    }
    block = *parent;
  }
  if (!block || block->number == number) return std::nullopt;
  return BlockHeader{.number = number,
                     .hash = block->hash,
                     .parent_hash = block->hash,
                     .timestamp = block->timestamp,
                     .is_skipped = true};
}

Result<Exchange> ask_for_headers(RpcClient& node, std::span<const std::int64_t> numbers) {
  std::vector<Call> calls;
  std::ranges::transform(numbers, std::back_inserter(calls), header_by_number);
  return node.start(std::move(calls));
}

Result<std::optional<std::vector<BlockHeader>>> fetch_headers(RpcClient& node,
                                                              std::span<const std::int64_t> numbers,
                                                              std::optional<Exchange> asked) {
  if (!asked) asked = TRY(ask_for_headers(node, numbers));
  const Reply reply = TRY(node.finish(*std::move(asked)));
  std::vector<BlockHeader> found;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    auto header = TRY(node.header_in(reply.answers[i], numbers[i]));
    if (!header) header = TRY(skipped_height(node, numbers[i]));
    if (!header) return std::nullopt;
    found.push_back(*std::move(header));
  }
  return found;
}

bool are_linked(std::span<const BlockHeader> headers) {
  const auto breaks = [](const BlockHeader& parent, const BlockHeader& child) {
    return child.parent_hash != parent.hash;
  };
  return std::ranges::adjacent_find(headers, breaks) == headers.end();
}

Result<std::optional<BlockHeader>> fetch_header(RpcClient& node, std::int64_t number) {
  auto headers = TRY(fetch_headers(node, {&number, 1}));
  if (!headers) return std::nullopt;
  return std::move(headers->front());
}

}  // namespace penstock::evm
