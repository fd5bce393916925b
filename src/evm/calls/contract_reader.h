#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/batch.h"
#include "evm/calls/contract_calls.h"
#include "evm/calls/token_store.h"
#include "evm/chain/chain.h"
#include "sql/exec/context.h"

namespace penstock::evm {

// Reads a chain's contracts for SQL. Safe to call from several threads.
class ContractReader {
 public:
  static constexpr std::size_t kMostRememberedBytes = std::size_t{16} << 20U;

  struct TokenFile {
    Result<std::filesystem::path> path;
    bool is_outdated = false;
    bool is_unused = false;  // Answers then end with the process.
  };

  // It has its own Chain, since a node may serve a source's blocks and yet lack their state.
  ContractReader(ChainOptions options, Chain::PoolSource pool, Log log, TokenFile tokens)
      : chain_(std::move(options), std::move(pool), std::move(log)),
        token_file_(std::move(tokens)) {}

  bool has_endpoint(const http::Url& url) { return chain_.has_endpoint(url); }
  Result<std::int64_t> chain_id(std::stop_token stop);
  // Adds the hash that each of the blocks has now.
  Result<> find_hashes(std::map<std::int64_t, std::string>& blocks, std::stop_token stop);

  // One result for each call. It makes none twice, nor any that it has made of late.
  Result<std::vector<Returned>> read(std::span<const ContractCall> calls, std::size_t per_multicall,
                                     Priority priority, std::stop_token stop);
  // See TokenStore.
  Result<std::vector<std::optional<std::string>>> read_tokens(TokenField field,
                                                              std::span<const std::string> tokens,
                                                              std::int64_t block,
                                                              std::stop_token stop);

 private:
  using Memory = std::unordered_map<std::string, Returned>;

  std::optional<Returned> recall(const std::string& key);
  void remember(std::string key, Returned result);

  Chain chain_;
  std::mutex mutex_;
  Memory newer_;
  Memory older_;  // Goes when `newer_` is full.
  std::size_t newer_bytes_ = 0;
  std::mutex tokens_mutex_;  // Held while asking, so that no token is asked twice.
  TokenFile token_file_;
  std::optional<TokenStore> tokens_;
};

// Where the rows that SQL is running on were read.
struct RowOrigin {
  ContractReader* reader = nullptr;  // Null unless that was a chain.
  const Batch* rows = nullptr;       // As the source gave them.
  std::string hash_column;
  Priority priority = Priority::kLive;

  // For a block that has rows.
  std::string_view hash_of(std::int64_t block) const;
};

inline RowOrigin& origin_in(sql::EvalContext& context) {
  return context.scratch<RowOrigin>(nullptr);
}

}  // namespace penstock::evm
