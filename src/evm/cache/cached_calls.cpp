#include "evm/cache/cached_calls.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include <fmt/format.h>

#include "evm/cache/packing.h"

namespace penstock::evm {
namespace {

// At the head each block makes an entry. Those that lie within one run of so many blocks are in a
// folder for that run, so that no listing is long.
constexpr std::int64_t kBlocksPerFolder = 1024;

std::string packed_call(const ContractCall& call) {
  std::string bytes;
  pack_hex(bytes, call.block_hash);
  pack_hex(bytes, call.to);
  pack_hex(bytes, call.data);
  pack_number(bytes, static_cast<std::int64_t>(call.kept_bytes));
  return bytes;
}

// An entry's body has each call, and then its result, or an empty text if it has failed.
class CallCache {
 public:
  CallCache(ChainCache& cache, const Endpoint& endpoint, std::span<const ContractCall> calls)
      : cache_(cache),
        endpoint_(endpoint),
        section_(fmt::format("{}/calls", endpoint.facts().chain_id.value_or(0))) {
    std::set<std::int64_t> blocks;
    for (const ContractCall& call : calls) {
      blocks.insert(call.block);
      slots_.push_back(&*results_.try_emplace(packed_call(call)).first);
    }
    std::set<std::int64_t> runs;
    for (const std::int64_t block : blocks) runs.insert(block / kBlocksPerFolder);
    load(section_, blocks);
    for (const std::int64_t run : runs) load(section_ / std::to_string(run), blocks);
  }

  // Of the call at that place. Empty while it is unknown.
  const std::optional<Returned>& result(std::size_t place) const { return slots_[place]->second; }

  void set(std::size_t place, Returned result) { slots_[place]->second.emplace(std::move(result)); }

  // Adds a result that has been set to the entry.
  void keep(std::size_t place, std::int64_t block) {
    const Returned& returned = *result(place);
    blocks_ = {body_.empty() ? block : std::min(blocks_.first, block),
               std::max(blocks_.last, block)};
    pack_text(body_, slots_[place]->first);
    pack_hex(body_, returned ? "0x" + *returned : "");
  }

  void save() const {
    if (body_.empty()) return;
    const std::int64_t run = blocks_.first / kBlocksPerFolder;
    const bool is_in_run = run == blocks_.last / kBlocksPerFolder;
    cache_.write({is_in_run ? section_ / std::to_string(run) : section_, blocks_,
                  cache_digest(body_), cache_digest(endpoint_.url())},
                 {}, body_);
  }

 private:
  using Known = std::unordered_map<std::string, std::optional<Returned>>;

  void load(const std::filesystem::path& section, const std::set<std::int64_t>& blocks) {
    for (const CacheKey& key : cache_.list(section)) {
      const auto block = blocks.lower_bound(key.blocks.first);
      if (block == blocks.end() || *block > key.blocks.last) continue;
      const std::string body = cache_.read(key, ChainCache::Part::kBody).value_or("");
      const bool is_own = key.endpoint == cache_digest(endpoint_.url());
      for (Unpacker in(body); in.has_more();) {
        const auto slot = results_.find(std::string(in.text()));
        const std::string result = in.hex();
        if (slot == results_.end() || in.is_broken()) continue;
        // Another node may have had less gas for an inner call, or lacked the contract's state.
        if (!is_own && (result.empty() || result == "0x")) continue;
        slot->second.emplace(result.starts_with("0x") ? Returned(result.substr(2)) : std::nullopt);
      }
    }
  }

  ChainCache& cache_;
  const Endpoint& endpoint_;
  std::filesystem::path section_;
  Known results_;
  std::vector<Known::value_type*> slots_;
  BlockSpan blocks_;  // Of those that were added.
  std::string body_;
};

}  // namespace

Result<std::vector<Returned>> call_contracts_once(RpcClient& node, ChainCache* cache,
                                                  std::span<const ContractCall> calls,
                                                  std::size_t per_multicall) {
  if (cache == nullptr || !cache->is_on()) return call_contracts(node, calls, per_multicall);
  CallCache known(*cache, node.endpoint(), calls);
  std::vector<std::size_t> places;
  std::vector<ContractCall> missing;
  for (std::size_t place = 0; place < calls.size(); ++place) {
    if (known.result(place)) continue;
    places.push_back(place);
    missing.push_back(calls[place]);
  }
  std::set<std::size_t> limited;
  auto answers = TRY(call_contracts(node, missing, per_multicall, &limited));
  for (std::size_t i = 0; i < places.size(); ++i) {
    known.set(places[i], std::move(answers[i]));
    if (!limited.contains(i)) known.keep(places[i], missing[i].block);  // A limit can be raised.
  }
  known.save();

  std::vector<Returned> results;
  std::size_t bytes = 0;
  for (std::size_t place = 0; place < calls.size(); ++place)
    TRY(count_bytes(results.emplace_back(*known.result(place)), bytes));
  return results;
}

}  // namespace penstock::evm
