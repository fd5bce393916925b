#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sqlite.h"
#include "evm/chain/chain.h"

namespace penstock::evm {

enum class TokenField : std::uint8_t { kName, kSymbol, kDecimals };

// What tokens have said of themselves, in a file. Each answer was read at the head of its time, so
// that no archive node is needed, and goes if that block is orphaned. For one thread at a time.
class TokenStore {
 public:
  static constexpr std::int64_t kMostAnswers = 3'000'000;
  static constexpr std::size_t kMostTextBytes = 1000;

  static Result<TokenStore> open(const std::filesystem::path& file, bool forgets);
  static Result<TokenStore> temporary();

  // For rows up to `block`: each token's field as text, if it has one.
  Result<std::vector<std::optional<std::string>>> read(Chain& chain, TokenField field,
                                                       std::span<const std::string> tokens,
                                                       std::int64_t block, std::stop_token stop);

 private:
  struct Anchor {
    std::int64_t block = -1;
    std::string hash;
  };

  explicit TokenStore(Sqlite file) : file_(std::move(file)) {}

  static Result<TokenStore> over(Sqlite database, bool forgets);
  Result<Anchor> newest_anchor();
  Result<> forget_orphans(Chain& chain, RpcClient& node, const Tips& tips);
  // Fills in those that are stored, and returns the places of the others.
  Result<std::vector<std::size_t>> look_up(TokenField field, std::span<const std::string> tokens,
                                           std::int64_t block,
                                           std::span<std::optional<std::string>> values);
  Result<> ask(RpcClient& node, const BlockHeader& head, TokenField field,
               std::span<const std::string> tokens, std::span<const std::size_t> places,
               std::span<std::optional<std::string>> values);

  Sqlite file_;
  std::string final_anchor_;  // The newest one, once it is seen to be final.
  std::string
      checked_anchor_;  // Otherwise the newest one and the head above it, when last checked.
};

}  // namespace penstock::evm
