#include "evm/calls/contract_reader.h"

#include <algorithm>
#include <ranges>

#include <arrow/array/array_binary.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include "evm/cache/cached_calls.h"
#include "evm/chain/headers.h"

namespace penstock::evm {
namespace {

// What a failure can lose. A call for each log of a full batch fits.
constexpr std::ptrdiff_t kCallsPerRound = 20'000;
constexpr std::size_t kBytesPerEntry = 128;

std::string key_of(const ContractCall& call) {
  return fmt::format("{}{}{} {}", call.block_hash, call.to, call.data, call.kept_bytes);
}

}  // namespace

Result<std::int64_t> ContractReader::chain_id(std::stop_token stop) {
  return chain_.with_node(std::move(stop), [](RpcClient& node) -> Result<std::int64_t> {
    return node.endpoint().facts().chain_id.value_or(0);
  });
}

Result<> ContractReader::find_hashes(std::map<std::int64_t, std::string>& blocks,
                                     std::stop_token stop) {
  if (blocks.empty()) return {};
  const std::vector numbers(std::from_range, blocks | std::views::keys);
  return chain_.with_node(std::move(stop), [&](RpcClient& node) -> Result<> {
    const auto headers = TRY(fetch_headers(node, numbers));
    if (!headers) {
      return fail_for_now(fmt::format("{} does not have block {} yet",
                                      node.endpoint().url().origin(), numbers.back()));
    }
    for (const BlockHeader& header : *headers) blocks[header.number] = header.hash;
    return {};
  });
}

std::optional<Returned> ContractReader::recall(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  for (const Memory* memory : {&newer_, &older_}) {
    if (const auto found = memory->find(key); found != memory->end())
      return std::optional<Returned>(std::in_place, found->second);
  }
  return std::nullopt;
}

void ContractReader::remember(std::string key, Returned result) {
  const std::scoped_lock lock(mutex_);
  newer_bytes_ += kBytesPerEntry + key.size() + (result ? result->size() : 0);
  newer_.emplace(std::move(key), std::move(result));
  if (newer_bytes_ < kMostRememberedBytes / 2) return;
  older_ = std::exchange(newer_, {});
  newer_bytes_ = 0;
}

Result<std::vector<Returned>> ContractReader::read(std::span<const ContractCall> calls,
                                                   std::size_t per_multicall, Priority priority,
                                                   std::stop_token stop) {
  Memory found;
  std::vector<const Returned*> slots;
  std::vector<ContractCall> fresh;
  for (const ContractCall& call : calls) {
    const auto [slot, is_new] = found.try_emplace(key_of(call));
    slots.push_back(&slot->second);
    if (!is_new) continue;
    if (auto known = recall(slot->first)) {
      slot->second = *std::move(known);
    } else {
      fresh.push_back(call);
    }
  }

  std::size_t bytes = 0;
  for (const auto round : fresh | std::views::chunk(kCallsPerRound)) {
    auto results = TRY(chain_.with_node(
        stop,
        [&](RpcClient& node) {
          return call_contracts_once(node, chain_.options().cache.get(), round, per_multicall);
        },
        priority));
    for (auto&& [call, result] : std::views::zip(round, results)) {
      TRY(count_bytes(result, bytes));
      remember(key_of(call), result);
      found[key_of(call)] = std::move(result);
    }
  }
  bytes = 0;
  std::vector<Returned> results;
  for (const Returned* slot : slots) TRY(count_bytes(results.emplace_back(*slot), bytes));
  return results;
}

Result<std::vector<std::optional<std::string>>> ContractReader::read_tokens(
    TokenField field, std::span<const std::string> tokens, std::int64_t block,
    std::stop_token stop) {
  const std::scoped_lock lock(tokens_mutex_);
  if (!tokens_ && token_file_.is_unused) tokens_ = TRY(TokenStore::temporary());
  if (!tokens_) tokens_ = TRY(TokenStore::open(TRY(token_file_.path), token_file_.is_outdated));
  return tokens_->read(chain_, field, tokens, block, std::move(stop));
}

std::string_view RowOrigin::hash_of(std::int64_t block) const {
  const auto first = std::ranges::lower_bound(rows->positions, block, {}, &Position::unit);
  return static_cast<const arrow::StringArray&>(*rows->rows->GetColumnByName(hash_column))
      .GetView(first - rows->positions.begin());
}

}  // namespace penstock::evm
