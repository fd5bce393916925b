#include "evm/calls/contract_calls.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include <fmt/format.h>
#include <re2/re2.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "evm/calls/multicall.h"

namespace penstock::evm {
namespace {

// Within a multicall, one contract could change what the next one answers: lend a wallet tokens,
// say. So calls of different contracts share one only inside a STATICCALL.
enum class Bundling : std::uint8_t { kStatic, kByContract };

// The node is told to give this address code that passes its input to Multicall3 in a STATICCALL,
// and returns or reverts as that does.
constexpr std::string_view kStaticCaller = "0x00000000000000000000000070656e73746f636b";
constexpr std::string_view kStaticCallerCode =
    "0x366000600037"                              // calldatacopy(0, 0, calldatasize)
    "60006000366000"                              // out 0, 0; in 0, calldatasize
    "73ca11bde05977b3631167028862be2a173976ca11"  // Multicall3
    "5afa"                                        // staticcall(gas, ...)
    "3d600060003e"                                // returndatacopy(0, 0, returndatasize)
    "603157"                                      // if it has succeeded, jump over the next
    "3d6000fd"                                    // revert(0, returndatasize)
    "5b3d6000f3";                                 // return(0, returndatasize)

// A way that has failed at some block is tried again this far on: Multicall3 may be there by then.
constexpr std::int64_t kBlocksWithoutMulticall = 10'000;
constexpr int kFailuresToGiveUp = 3;
constexpr std::int64_t kInvalidParams = -32602;

Call eth_call(std::string_view block_hash, std::string_view to, std::string_view data,
              std::string_view more = {}) {
  return {"eth_call", fmt::format(R"([{{"to":"{}","data":"{}"}},{{"blockHash":"{}"}}{}])", to, data,
                                  block_hash, more)};
}

std::optional<std::string_view> digits_in(const Answer& answer) {
  const auto* raw = std::get_if<RawResult>(&answer);
  if (raw == nullptr || !raw->json.starts_with(R"("0x)")) return std::nullopt;
  const std::string_view digits = raw->json.substr(3, raw->json.size() - 4);
  const auto is_hex = [](char digit) { return hex_digit_value(digit) >= 0; };
  if (digits.size() % 2 != 0 || !std::ranges::all_of(digits, is_hex)) return std::nullopt;
  return digits;
}

// For the node's limit on a reply, or for ours. Were that an error, any contract could stop a run.
bool is_too_large(const Answer& answer) {
  static const RE2 wording("(?i)(response|reply|result).*(large|big|size|exceed|over)");
  return is_fault(answer, Fault::Kind::kTooWide) &&
         RE2::PartialMatch(std::get<Fault>(answer).message, wording);
}

bool has_met_limit(const Answer& failure) {
  static const RE2 wording("(?i)out ?of ?gas");
  return is_too_large(failure) || RE2::PartialMatch(std::get<Fault>(failure).message, wording);
}

class ContractCaller {
 public:
  ContractCaller(RpcClient& node, std::span<const ContractCall> calls,
                 std::set<std::size_t>* limited)
      : node_(node), calls_(calls), limited_(limited), results_(calls.size()) {
    for (const ContractCall& call : calls) open_.push_back(&call);
  }

  Result<std::vector<Returned>> run(std::size_t per_multicall) && {
    for (const Bundling bundling : {Bundling::kStatic, Bundling::kByContract}) {
      if (per_multicall > 1) TRY(call_in_bundles(bundling, per_multicall));
    }
    singles_.append_range(open_);
    for (std::span<const ContractCall* const> rest = singles_; !rest.empty();) {
      const Load load = node_.endpoint().load();
      const auto some = rest.first(std::min(rest.size(), load.batch_calls * load.requests * 4));
      TRY(call_singly(some));
      rest = rest.subspan(some.size());
      // Bundles that failed together may have been taken for too large a batch.
      if (!rest.empty()) node_.endpoint().made_progress();
    }
    node_.endpoint().learn([&](Endpoint::Facts& facts) { learn(facts); });
    return std::move(results_);
  }

 private:
  using Calls = std::vector<const ContractCall*>;

  // How a way to bundle has fared in this run.
  struct Trial {
    bool has_worked = false;
    bool is_refused = false;  // In a way that does not pass.
    std::int64_t failed_at = -1;
  };

  Result<> keep(const ContractCall* call, std::string_view digits) {
    if (digits.size() > 2 * kMaxReturnedBytes) return {};
    return count_bytes(
        results_[call - calls_.data()] = ascii_lower(digits.substr(0, 2 * call->kept_bytes)),
        bytes_);
  }

  // Only once the calls have been answered in some way, or an outage would count.
  void learn(Endpoint::Facts& facts) const {
    for (const auto& [trial, multicall] : std::views::zip(trials_, facts.multicalls)) {
      if (trial.has_worked) multicall.failures = 0;
      multicall.has_worked |= trial.has_worked;
      if (trial.failed_at < 0) continue;
      if (trial.is_refused || (!trial.has_worked && ++multicall.failures >= kFailuresToGiveUp)) {
        multicall.useless_through =
            std::max(multicall.useless_through, trial.failed_at + kBlocksWithoutMulticall);
      }
    }
  }

  // Takes from `open_` those that have others to share a multicall with.
  std::vector<Calls> take_bundles(Bundling bundling, std::size_t per_multicall) {
    const std::int64_t lacking =
        node_.endpoint().facts().multicalls[std::to_underlying(bundling)].useless_through;
    std::map<std::pair<std::string_view, std::string_view>, Calls> groups;
    for (const ContractCall* call : open_) {
      const bool is_apart = bundling == Bundling::kByContract;
      groups[{call->block_hash, is_apart ? call->to : std::string_view()}].push_back(call);
    }
    open_.clear();
    std::vector<Calls> bundles;
    for (const Calls& group : groups | std::views::values) {
      if (group.size() == 1 || group.front()->block <= lacking) {
        open_.append_range(group);
        continue;
      }
      for (const auto some : group | std::views::chunk(per_multicall))
        bundles.emplace_back(std::from_range, some);
    }
    return bundles;
  }

  Result<> call_in_bundles(Bundling bundling, std::size_t per_multicall) {
    std::vector<Calls> bundles = take_bundles(bundling, per_multicall);
    const auto way = std::to_underlying(bundling);
    if (bundles.size() > 1 && !node_.endpoint().facts().multicalls[way].has_worked) {
      // One goes first: of the newest block, which is the likeliest to have Multicall3.
      const auto block_of = [](const Calls& bundle) { return bundle.front()->block; };
      std::swap(*std::ranges::max_element(bundles, {}, block_of), bundles.back());
      TRY(send_bundles(bundling, {&bundles.back(), 1}));
      bundles.pop_back();
    }
    if (!trials_[way].is_refused) return send_bundles(bundling, bundles);
    open_.append_range(bundles | std::views::join);
    return {};
  }

  Result<> send_bundles(Bundling bundling, std::span<const Calls> bundles) {
    const std::string with_code =
        fmt::format(R"(,{{"{}":{{"code":"{}"}}}})", kStaticCaller, kStaticCallerCode);
    std::vector<Call> requests;
    for (const Calls& bundle : bundles) {
      const std::string& hash = bundle.front()->block_hash;
      requests.push_back(bundling == Bundling::kStatic
                             ? eth_call(hash, kStaticCaller, encode_multicall(bundle), with_code)
                             : eth_call(hash, kMulticall3, encode_multicall(bundle)));
    }
    const Reply reply = TRY(node_.finish_if_allowed(
        TRY(node_.start(std::move(requests), kMaxReplyBytes, Results::kRaw))));
    for (const auto& [bundle, answer] : std::views::zip(bundles, reply.answers)) {
      if (is_not_yet(answer) || is_fault(answer, Fault::Kind::kPruned))
        return error_for(answer, *bundle.front());
      auto results = digits_in(answer).and_then(
          [&](std::string_view digits) { return decode_multicall(digits, bundle.size()); });
      Trial& trial = trials_[std::to_underlying(bundling)];
      if (results) {
        trial.has_worked = true;
        TRY(take_results(bundle, *results));
        continue;
      }
      open_.append_range(bundle);
      // These may be the doing of one contract.
      if (is_fault(answer, Fault::Kind::kReverted) || is_too_large(answer)) continue;
      const auto* fault = std::get_if<Fault>(&answer);
      trial.is_refused |= fault == nullptr || fault->code == kInvalidParams;
      trial.failed_at = std::max(trial.failed_at, bundle.front()->block);
    }
    return {};
  }

  // A call may have failed only for its company: they share their gas, and may not write.
  Result<> take_results(const Calls& bundle, const std::vector<Returned>& results) {
    for (const auto& [call, result] : std::views::zip(bundle, results)) {
      if (result) {
        TRY(keep(call, *result));
      } else {
        singles_.push_back(call);
      }
    }
    return {};
  }

  Result<> call_singly(std::span<const ContractCall* const> calls) {
    std::vector<Call> requests;
    for (const ContractCall* call : calls)
      requests.push_back(eth_call(call->block_hash, call->to, call->data));
    const Reply reply = TRY(node_.call(std::move(requests), kMaxReplyBytes, Results::kRaw));
    for (const auto& [call, answer] : std::views::zip(calls, reply.answers)) {
      if (const auto digits = digits_in(answer)) {
        TRY(keep(call, *digits));
      } else if (calls.size() > 1 && is_fault(answer, Fault::Kind::kTooWide)) {
        TRY(call_singly({&call, 1}));
      } else if (!is_fault(answer, Fault::Kind::kReverted) && !is_too_large(answer)) {
        return error_for(answer, *call);
      } else if (limited_ != nullptr && has_met_limit(answer)) {
        limited_->insert(static_cast<std::size_t>(call - calls_.data()));
      }
    }
    return {};
  }

  std::unexpected<Error> error_for(const Answer& answer, const ContractCall& call) const {
    auto failure =
        node_.error_for(answer, fmt::format("a call of {} at block {}", call.to, call.block));
    Error& error = failure.error();
    const auto* fault = std::get_if<Fault>(&answer);
    if (is_not_yet(answer)) {
      error.kind = Error::Kind::kNoBlock;
    } else if (is_fault(answer, Fault::Kind::kPruned)) {
      error.hint = "the node no longer has that block's state; use an archive node, or start later";
    } else if (fault != nullptr && fault->code == kInvalidParams) {
      error.hint = "the node must take a block's hash in eth_call, as EIP-1898 has it";
    } else if (error.hint.empty()) {
      error.hint = "if only this contract fails, as by taking too long, filter its rows out";
    }
    return failure;
  }

  RpcClient& node_;
  std::span<const ContractCall> calls_;
  std::set<std::size_t>* limited_;
  std::vector<Returned> results_;
  Calls open_;
  Calls singles_;
  std::size_t bytes_ = 0;
  std::array<Trial, 2> trials_;
};

}  // namespace

Result<> count_bytes(const Returned& result, std::size_t& total) {
  total += result ? result->size() / 2 : 0;
  if (total <= kMaxBytesOfAllResults) return {};
  return fail(
      fmt::format("the results for one batch take over {} MiB", kMaxBytesOfAllResults >> 20U),
      "give the source a smaller batch_size");
}

Result<std::vector<Returned>> call_contracts(RpcClient& node, std::span<const ContractCall> calls,
                                             std::size_t per_multicall,
                                             std::set<std::size_t>* limited) {
  return ContractCaller(node, calls, limited).run(per_multicall);
}

}  // namespace penstock::evm
