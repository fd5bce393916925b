#include "evm/logs/recent_reader.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <fmt/format.h>

#include "evm/logs/checks/log_numbering.h"

namespace penstock::evm {
namespace {

using Setback = LogMemory::Setback;

bool is_about_size(const Answer& answer) {
  return is_fault(answer, Fault::Kind::kTooWide) || is_fault(answer, Fault::Kind::kFilterTooLarge);
}

}  // namespace

// Some nodes refuse `blockHash`, never know the block, or ignore it and answer for their head.
AskBy RecentReader::way_to_ask(std::int64_t block) const {
  const LogMemory memory = node_->endpoint().facts().logs;
  const bool is_usable =
      memory.hash_failures < kAttempts && memory.times(Setback::kHashFailed, block) < kAttempts;
  return is_usable ? AskBy::kHash : AskBy::kNumber;
}

std::vector<BlockHeader> RecentReader::always_proven(const Batch& batch,
                                                     std::span<const BlockHeader> headers) {
  // Silence for a number may be that of another fork.
  const bool proves_all = batch.by == AskBy::kNumber || batch.had_null || batch.is_suspect ||
                          node_->endpoint().facts().record.is_watched();
  const auto is_due = [&](const BlockHeader& block) {
    return (proves_all || block.number >= std::min(batch.first_new, batch.last)) &&
           sampler_->may_match(block);
  };
  return {std::from_range, headers | std::views::filter(is_due)};
}

std::nullopt_t RecentReader::doubt(const Batch& batch, std::int64_t block) {
  const std::string cause =
      fmt::format("gives logs for block {} that do not fit its header", block);
  if (batch.by == AskBy::kHash) {
    node_->endpoint().count(Setback::kHashFailed, batch.headers.front().number);
  } else if (node_->endpoint().count(Setback::kLogsDoubted, block) >= kAttempts) {
    distrust(*node_, {batch.headers.front().number, block},
             fmt::format("{} {}", node_->endpoint().url().origin(), cause));
  }
  return node_->not_yet(cause);
}

Result<std::optional<FetchedLogs>> RecentReader::accept(Batch& batch, Reply reply) {
  FetchedLogs fetched{.bodies = std::move(reply.bodies)};
  for (const auto& [i, header] : batch.headers | std::views::enumerate) {
    const auto lists =
        std::span(reply.answers).subspan(batch.starts[i], batch.starts[i + 1] - batch.starts[i]);
    if (first_failure(lists) != nullptr) break;
    std::size_t& fullest = batch.fullest.emplace_back();
    for (const auto& answer : lists) {
      const auto& [logs, removed] = std::get<LogList>(answer);
      // Nothing but removed logs means that the node has orphaned the block, which may yet come
      // back.
      if (!are_of_block(logs, header) || (logs.empty() && removed > 0)) {
        return doubt(batch, header.number);
      }
      fullest = std::max(fullest, logs.size());
      fetched.logs.append_range(logs);
    }
    fetched.headers.push_back(header);
  }
  fetched.end_with(fetched.headers.back());
  const BlockSpan blocks{fetched.headers.front().number, fetched.through.block};
  if (!reply.answers.empty()) sizer_->accepted(blocks.size(), fetched.logs.size(), reply.bytes);
  if (const auto block = TRY(sort_out(*node_, sizer_->query(), blocks, fetched))) {
    return doubt(batch, *block);
  }
  node_->endpoint().learn([&](Endpoint::Facts& facts) {
    facts.record.earn(cost_of(reply));
    for (const auto& header : fetched.headers)
      facts.record.earn(LogSampler::cost_of_header(header));
    if (batch.by == AskBy::kNumber) ++facts.logs.hash_failures;
    if (batch.by == AskBy::kHash && !fetched.logs.empty()) facts.logs.hash_failures = 0;
  });
  return fetched;
}

Result<std::vector<BlockHeader>> RecentReader::choose_unproven(Batch& batch,
                                                               const FetchedLogs& fetched) {
  std::set<std::int64_t> chosen;
  for (const auto& block : always_proven(batch, fetched.headers)) chosen.insert(block.number);
  const auto is_open = [&](const BlockHeader& block) {
    return !chosen.contains(block.number) && sampler_->may_match(block);
  };
  const auto is_silent = [&](const BlockHeader& block) {
    return is_open(block) && logs_in(fetched.logs, block.number).empty();
  };
  const auto newest_first = fetched.headers | std::views::reverse;

  // A node that lags, or answers for another block, does so for the newest if for any.
  if (const auto block = std::ranges::find_if(newest_first, is_silent);
      block != newest_first.end()) {
    const auto finding = TRY(sampler_->probe({&*block, 1}, fetched.logs, batch.by));
    batch.is_suspect = finding.lacking.has_value();
    if (batch.is_suspect) return always_proven(batch, fetched.headers);
  }

  const TrackRecord record = node_->endpoint().facts().record;
  Cost spent;
  const auto choose = [&](const BlockHeader& block) {
    if (chosen.insert(block.number).second) spent += sampler_->cost_of_receipts(block);
  };
  // The newest block is read whole at any price, but that leaves less for the others.
  if (chosen.size() < fetched.headers.size() && chosen.erase(fetched.through.block) > 0) {
    choose(fetched.headers.back());
  }
  const auto fullest = std::ranges::max_element(batch.fullest);
  if (*fullest >= kLowestCap && record.may_be_cut(*fullest)) {
    choose(fetched.headers[fullest - batch.fullest.begin()]);
  }
  for (const auto [i, number] :
       blocks_to_show_numbering(*node_, fetched.logs) | std::views::enumerate) {
    const BlockHeader& block = fetched.headers[number - fetched.headers.front().number];
    if (i == 0 || (record.allowance() - spent).covers(sampler_->cost_of_receipts(block)))
      choose(block);
  }
  for (const BlockHeader& block : fetched.headers) {
    const bool is_certain =
        block.promises_logs() && sizer_->query().wants_every_log_of(block.number);
    if (block.is_hollow || (is_certain && is_silent(block))) choose(block);
  }
  const double share = static_cast<double>(fetched.headers.size()) /
                       static_cast<double>(batch.last - fetched.headers.front().number + 1);
  const auto choose_where = [&](const auto& condition, Cost budget) {
    for (const BlockHeader& block : newest_first) {
      if (condition(block) && (budget - spent).covers(sampler_->cost_of_receipts(block)))
        choose(block);
    }
  };
  choose_where([&](const auto& one) { return is_silent(one) && is_sparse(one.bloom); },
               record.allowance());
  choose_where(is_silent, record.allowance() * share);
  choose_where(is_open, record.allowance() * share);
  node_->endpoint().spend(spent);

  const auto is_chosen = [&](const BlockHeader& block) { return chosen.contains(block.number); };
  return std::vector(std::from_range, fetched.headers | std::views::filter(is_chosen));
}

std::vector<Call> RecentReader::plan_calls(Batch& batch) const {
  batch.by = way_to_ask(batch.headers.front().number);
  batch.starts = {0};
  std::vector<Call> calls;
  for (const auto& header : batch.headers) {
    calls.append_range(sizer_->query().calls_for(header, batch.by));
    batch.starts.push_back(calls.size());
  }
  return calls;
}

Result<Exchange> RecentReader::send(const Batch& batch, std::vector<Call> calls, bool with_proof) {
  const BlockSpan blocks{batch.headers.front().number, batch.headers.back().number};
  auto exchange = TRY(node_->start(std::move(calls), reply_limit(blocks)));
  // So that a new block waits for one round trip, not two.
  if (with_proof) TRY(whole_->request_ahead(always_proven(batch, batch.headers)));
  return exchange;
}

Result<> RecentReader::expect(std::span<const BlockHeader> announced) {
  expected_.reset();
  // An answer for a number says nothing of its fork, so it has to follow the header.
  if (announced.empty() || way_to_ask(announced.front().number) != AskBy::kHash) return {};
  Batch batch{.headers = {announced.begin(), announced.end()}};
  std::vector<Call> calls = plan_calls(batch);
  auto exchange = TRY(send(batch, calls, /*with_proof=*/true));
  expected_ = {std::move(calls), std::move(exchange)};
  return {};
}

Result<std::optional<RecentReader::Answered>> RecentReader::read(std::vector<BlockHeader> headers,
                                                                 std::int64_t last,
                                                                 std::int64_t head) {
  Batch batch{.headers = std::move(headers), .last = last};
  node_->endpoint().learn([&](Endpoint::Facts& facts) {
    if (!facts.record.first_proven) facts.record.first_proven = head;
    batch.first_new = *facts.record.first_proven;
  });
  for (;;) {
    const BlockSpan blocks{batch.headers.front().number, batch.headers.back().number};
    std::vector<Call> calls = plan_calls(batch);
    auto expected = std::exchange(expected_, std::nullopt);
    if (expected && expected->calls != calls) expected.reset();
    auto exchange = expected ? Result<Exchange>(std::move(expected->exchange))
                             : send(batch, std::move(calls), blocks.first >= batch.first_new);
    Reply reply = TRY(node_->finish(TRY(std::move(exchange))));
    // It was asked before the node had shown the block, so a failure proves nothing.
    if (expected && first_failure(reply.answers) != nullptr) continue;
    batch.had_null = take_null_as_empty(*node_, reply.answers, blocks.first);

    const Answer* failure = first_failure(std::span(reply.answers).first(batch.starts[1]));
    if (failure == nullptr) {
      auto fetched = TRY(accept(batch, std::move(reply)));
      if (!fetched) return std::nullopt;
      auto unproven = TRY(choose_unproven(batch, *fetched));
      return Answered{.fetched = *std::move(fetched),
                      .unproven = std::move(unproven),
                      .fullest = std::ranges::max(batch.fullest),
                      .had_null = batch.had_null};
    }
    if (batch.by == AskBy::kHash && !is_about_size(*failure) &&
        !std::holds_alternative<NullResult>(*failure)) {
      node_->endpoint().count(Setback::kHashFailed, blocks.first);
    }
    if (is_not_yet(*failure)) return std::nullopt;
    const Remedy remedy = TRY(remedy_for(*node_, *sizer_, *failure, blocks));
    if (remedy == Remedy::kUseReceipts) return std::nullopt;
    if (remedy == Remedy::kRescueBlock) return Answered{.failure = *failure};
    batch.headers.resize(
        std::min(batch.headers.size(), static_cast<std::size_t>(sizer_->blocks())));
  }
}

}  // namespace penstock::evm
