#include "evm/traces/trace_fetcher.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include <fmt/format.h>

#include "evm/traces/normal_form.h"

namespace penstock::evm {
namespace {

constexpr std::size_t kTraceBytesPerRequest = std::size_t{12} << 20U;
constexpr int kFailuresBeforeCallTracer = 5;
constexpr std::size_t kMostGrowth = 4;

Call traces_of(const BlockHeader& block, TraceMethod method) {
  if (method == TraceMethod::kTraceBlock)
    return {"trace_block", fmt::format(R"(["{:#x}"])", block.number)};
  // geth gives up on a transaction after 5 s otherwise.
  return {"debug_traceBlockByHash",
          fmt::format(R"(["{}",{{"tracer":"callTracer","timeout":"30s"}}])", block.hash)};
}

// Empty if the block now has its frames. An answer that does not fit may be due to a reorg.
std::optional<Fault> take_traces(Answer answer, FullBlock& block) {
  if (auto* fault = std::get_if<Fault>(&answer)) return std::move(*fault);
  if (is_not_yet(answer)) return Fault{.kind = Fault::Kind::kBehind, .message = "it has none"};
  auto* list = std::get_if<TraceList>(&answer);
  if (list == nullptr) return Fault{.message = "the answer is not a list"};
  if (!list->failure.empty()) return classify_error(0, std::string(list->failure));
  auto added = add_traces(std::move(*list), block);
  if (added) return std::nullopt;
  return Fault{.kind = Fault::Kind::kBehind, .message = std::move(added).error()};
}

bool lacks_method(const Fault& fault) {
  return fault.kind == Fault::Kind::kDisabled || fault.kind == Fault::Kind::kDenied;
}

}  // namespace

std::size_t next_step(std::size_t last_step, std::size_t count, std::size_t bytes,
                      std::size_t target_bytes) {
  return std::clamp(count * target_bytes / std::max(bytes, 1UZ), 1UZ,
                    std::max(last_step, kMostGrowth * count));
}

TraceMethod TraceFetcher::method() const {
  return node_.endpoint().facts().trace_method.value_or(preferred_);
}

bool TraceFetcher::has_traces(const FullBlock& block) const {
  return block.header.number > 0 &&
         (!block.transactions.empty() ||
          (preferred_ == TraceMethod::kTraceBlock && method() == TraceMethod::kTraceBlock));
}

Result<Exchange> TraceFetcher::start(TraceMethod method, std::span<FullBlock* const> blocks,
                                     std::size_t limit) {
  std::vector<Call> calls;
  for (const FullBlock* block : blocks) calls.push_back(traces_of(block->header, method));
  return node_.start(
      std::move(calls), limit,
      method == TraceMethod::kTraceBlock ? Results::kFlatTraces : Results::kCallFrames);
}

void TraceFetcher::resize(std::size_t blocks, std::size_t bytes) {
  const Load load = node_.endpoint().load();
  step_ = std::min(next_step(step_, blocks, bytes, load.requests * kTraceBytesPerRequest),
                   load.requests * load.batch_calls);
}

Result<std::size_t> TraceFetcher::fetch_together(std::span<FullBlock* const> blocks,
                                                 std::list<std::string>& bodies) {
  // A node traces the calls of a batch one after another, so all requests get a share.
  const std::size_t requests = node_.endpoint().load().requests;
  const auto share = static_cast<std::ptrdiff_t>((blocks.size() + requests - 1) / requests);
  std::deque<Exchange> exchanges;
  for (const auto part : blocks | std::views::chunk(share))
    exchanges.push_back(TRY(start(method(), part, kMaxTraceReplyBytes)));

  std::size_t done = 0;
  std::size_t bytes = 0;
  for (Exchange& exchange : exchanges) {
    Reply reply = TRY(node_.finish_if_allowed(std::move(exchange)));
    bodies.splice(bodies.end(), reply.bodies);
    bytes += reply.bytes;
    for (Answer& answer : reply.answers) {
      if (take_traces(std::move(answer), *blocks[done])) {
        step_ = 1;
        return done;
      }
      ++done;
    }
  }
  resize(done, bytes);
  return done;
}

Result<std::optional<Fault>> TraceFetcher::try_method(TraceMethod method, FullBlock& block,
                                                      std::list<std::string>& bodies) {
  Reply reply =
      TRY(node_.finish_if_allowed(TRY(start(method, std::array{&block}, kMaxBlockTraceBytes))));
  auto fault = take_traces(std::move(reply.answers.front()), block);
  if (fault) return fault;
  bodies.splice(bodies.end(), reply.bodies);
  resize(1, reply.bytes);
  return std::nullopt;
}

// Where only trace_block has the rewards, a passing fault must not make callTracer take over.
bool TraceFetcher::may_turn_from(TraceMethod method, const Fault& fault, std::int64_t block) {
  if (method != TraceMethod::kTraceBlock || preferred_ != method) return true;
  Endpoint& endpoint = node_.endpoint();
  if (endpoint.facts().trace_method) return false;
  if (lacks_method(fault)) return true;
  if (endpoint.count(LogMemory::Setback::kTracesFailed, block) < kFailuresBeforeCallTracer)
    return false;
  endpoint.upstream().log.warn("{}; trying callTracer, which has no block rewards",
                               node_.error_for(fault, "trace_block").error().message);
  return true;
}

Result<std::optional<Fault>> TraceFetcher::fetch_alone(FullBlock& block,
                                                       std::list<std::string>& bodies,
                                                       bool is_check) {
  using enum TraceMethod;
  const TraceMethod usual = method();
  std::optional<Fault> cause;
  for (const TraceMethod tried : {usual, usual == kCallTracer ? kTraceBlock : kCallTracer}) {
    auto fault = TRY(try_method(tried, block, bodies));
    // An empty list proves little.
    if (!fault && !is_check && !block.transactions.empty())
      node_.endpoint().learn([&](Endpoint::Facts& facts) { facts.trace_method = tried; });
    if (!fault || (!is_check && !may_turn_from(tried, *fault, block.header.number))) return fault;
    if (!cause && !lacks_method(*fault)) cause = std::move(fault);
  }
  if (cause) return cause;
  return std::unexpected(Error{
      .message = fmt::format("{} has or allows neither debug_traceBlockByHash nor trace_block, "
                             "asked for the traces of block {}",
                             node_.endpoint().url().origin(), block.header.number),
      .hint = "use an endpoint or a plan that has one of them; native_transfers needs neither if "
              "your SQL keeps only the kinds transaction, fee, withdrawal and mint",
      .kind = Error::Kind::kRefused});
}

Result<std::size_t> TraceFetcher::fetch(std::span<FullBlock* const> blocks,
                                        std::list<std::string>& bodies) {
  blocks = blocks.first(std::min(blocks.size(), step_));
  if (blocks.size() > 1) {
    if (const std::size_t done = TRY(fetch_together(blocks, bodies)); done > 0) return done;
  }
  const auto fault = TRY(fetch_alone(*blocks.front(), bodies, /*is_check=*/false));
  if (!fault) return 1;
  const std::int64_t number = blocks.front()->header.number;
  auto error = node_.error_for(*fault, fmt::format("the traces of block {}", number));
  if (fault->kind == Fault::Kind::kBehind) {
    const std::string& origin = node_.endpoint().url().origin();
    node_.not_yet("was" + error.error().message.substr(origin.size() + 1));
    return 0;
  }
  if (fault->kind == Fault::Kind::kTooWide) {
    error.error().retry = Retry::kNever;
    error.error().kind = Error::Kind::kRefused;
    error.error().hint = fmt::format(
        "a block's traces may take {} MiB; if the limit is the endpoint's own, use another",
        kMaxBlockTraceBytes >> 20U);
  }
  return error;
}

Result<> TraceFetcher::check(FullBlock block) {
  std::list<std::string> bodies;
  const auto fault = TRY(fetch_alone(block, bodies, /*is_check=*/true));
  if (!fault || fault->kind == Fault::Kind::kBehind || fault->kind == Fault::Kind::kTooWide)
    return {};
  return node_.error_for(*fault, "the traces of its newest block");
}

}  // namespace penstock::evm
