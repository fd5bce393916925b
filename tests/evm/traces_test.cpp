#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "base/text/json.h"
#include "base/text/text.h"
#include "evm/datasets/trace_table.h"
#include "evm/rpc/reply_parser.h"
#include "evm/traces/normal_form.h"
#include "support/check.h"

namespace penstock::evm {
namespace {

int some_below(int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); }

std::string account(int number) { return fmt::format("0x{:040x}", number); }

constexpr int kPrecompile = 2;
constexpr int kFirstContract = 0x1000;

struct CallTree {
  std::string type = "call";
  int from = kFirstContract;
  int to = kFirstContract;
  int value = 0;
  int failure = 0;  // 1 reverts, and 2 runs out of gas.
  std::vector<CallTree> calls;
};

CallTree random_tree(const CallTree* parent, int depth) {
  CallTree tree{.from = parent != nullptr ? parent->to : kFirstContract,
                .to = kFirstContract + some_below(5),
                .value = some_below(3),
                .failure = std::max(some_below(6) - 3, 0)};
  const int kind = parent == nullptr ? 0 : some_below(5);
  if (kind == 1) tree.type = "delegatecall";
  if (kind == 1) tree.value = parent->value;
  if (kind == 2) tree.type = "create";
  if (kind == 3) return {"staticcall", tree.from, kPrecompile};
  for (int left = depth < 4 ? some_below(4) : 0; left > 0; --left)
    tree.calls.push_back(random_tree(&tree, depth + 1));
  return tree;
}

// As an old geth writes it.
std::string nested(const CallTree& tree) {
  constexpr std::array kErrors{"", R"(,"error":"execution reverted")", R"(,"error":"out of gas")"};
  const bool has_value = tree.type == "call" || tree.type == "create";
  return fmt::format(
      R"({{"calls":[{}],"from":"{}","to":"{}","gas":"0x9","gasUsed":"0x9","input":"0xAB"{}{},"type":"{}"}})",
      fmt::join(tree.calls | std::views::transform(nested), ","), account(tree.from),
      account(tree.to), has_value ? fmt::format(R"(,"value":"{:#x}")", tree.value) : "",
      kErrors[tree.failure], ascii_upper(tree.type));
}

void add_flat(const CallTree& tree, std::vector<int> path, std::vector<std::string>& entries) {
  constexpr std::array kErrors{"", R"(,"error":"Reverted")", R"(,"error":"Out of gas")"};
  auto listed = tree.calls | std::views::filter([](auto& one) { return one.to != kPrecompile; });
  const bool creates = tree.type == "create";
  const std::string result =
      creates ? fmt::format(R"({{"gasUsed":"0x9","code":"0x","address":"{}"}})", account(tree.to))
              : R"({"gasUsed":"0x9","output":"0x"})";
  const std::string action = creates ? R"("init":"0xab")"
                                     : fmt::format(R"("input":"0xab","to":"{}","callType":"{}")",
                                                   account(tree.to), tree.type);
  entries.push_back(fmt::format(
      R"({{"action":{{"from":"{}","gas":"0x9","value":"{:#x}",{}}},"result":{}{},"subtraces":{},)"
      R"("traceAddress":[{}],"blockHash":"0x{:064}","transactionHash":"0x{:064}",)"
      R"("transactionPosition":0,"type":"{}"}})",
      account(tree.from), tree.value, action, tree.failure == 2 && !path.empty() ? "null" : result,
      kErrors[tree.failure], std::ranges::distance(listed), fmt::join(path, ","), 1, 2,
      creates ? "create" : "call"));
  path.push_back(0);
  for (const CallTree& call : listed) {
    add_flat(call, path, entries);
    ++path.back();
  }
}

// As JSON lines. Empty if the answer is refused.
std::optional<std::string> rows_from(const CallTree& top, const std::string& entries,
                                     Results shape) {
  std::string body = fmt::format(R"({{"id":1,"result":[{}]}})", entries);
  auto envelopes = ReplyParser().parse(body, shape);
  auto* list = envelopes ? std::get_if<TraceList>(&envelopes->front().answer) : nullptr;
  FullBlock block{.header = {.number = 1, .hash = fmt::format("0x{:064}", 1)},
                  .transactions = {{.hash = fmt::format("0x{:064}", 2),
                                    .from = account(top.from),
                                    .to = account(top.to),
                                    .value = {.limbs = {static_cast<std::uint64_t>(top.value)}}}}};
  if (list == nullptr || !add_traces(std::move(*list), block)) return std::nullopt;
  const Batch batch = test::must(frame_rows({&block, 1}));
  std::string lines;
  for (std::int64_t row = 0; row < batch.size(); ++row)
    append_json_row(lines += '\n', *batch.rows, row);
  return lines;
}

std::optional<std::string> rows_from_nested(const CallTree& top) {
  return rows_from(top, fmt::format(R"({{"result":{}}})", nested(top)), Results::kCallFrames);
}

std::optional<std::string> rows_from_flat(const CallTree& top,
                                          const std::vector<std::string>& entries) {
  return rows_from(top, fmt::to_string(fmt::join(entries, ",")), Results::kFlatTraces);
}

TEST(Traces, BothShapesGiveTheSameRowsInAnyOrder) {
  test::for_all([] {
    const CallTree top = random_tree(nullptr, 0);
    std::vector<std::string> entries;
    add_flat(top, {}, entries);
    std::ranges::shuffle(entries, std::minstd_rand(some_below(1000)));
    const auto rows = rows_from_nested(top);
    RC_ASSERT(rows.has_value());
    RC_ASSERT(std::ranges::count(*rows, '\n') == std::ssize(entries));
    RC_ASSERT(rows == rows_from_flat(top, entries));
  });
}

TEST(Traces, AListWithoutAnyOneFrameOrWithOneTwiceIsRefused) {
  test::for_all([] {
    const CallTree top = random_tree(nullptr, 0);
    std::vector<std::string> entries;
    add_flat(top, {}, entries);
    const int chosen = some_below(static_cast<int>(entries.size()));
    entries.push_back(entries[chosen]);
    RC_ASSERT(!rows_from_flat(top, entries));
    entries.pop_back();
    entries.erase(entries.begin() + chosen);
    RC_ASSERT(!rows_from_flat(top, entries));
  });
}

TEST(Traces, ADamagedAnswerIsRefusedOrGivesValidRows) {
  test::for_all([] {
    const CallTree top = random_tree(nullptr, 0);
    std::vector<std::string> entries;
    add_flat(top, {}, entries);
    const bool is_flat = some_below(2) == 0;
    std::string text = is_flat ? fmt::to_string(fmt::join(entries, ","))
                               : fmt::format(R"({{"result":{}}})", nested(top));
    const Results shape = is_flat ? Results::kFlatTraces : Results::kCallFrames;
    const int at = some_below(static_cast<int>(text.size()));
    RC_ASSERT(!rows_from(top, text.substr(0, at), shape));
    text[at] = R"(",:[]{}0xg )"[some_below(11)];
    const auto rows = rows_from(top, text, shape);
    if (rows) RC_ASSERT(rows->starts_with("\n{\"id\":\"trace_call_0x"));
  });
}

TEST(Traces, MayBeAsDeepAsTheEvmAllowsAndNoDeeper) {
  const auto rows_at = [](int depth) {
    const std::string open = fmt::format(R"({{"type":"CALL","from":"{0}","to":"{0}","calls":[)",
                                         account(kFirstContract));
    std::string text = R"({"result":)";
    for (int i = 0; i <= depth; ++i) text += open;
    for (int i = 0; i <= depth; ++i) text += "]}";
    return rows_from({}, text + "}", Results::kCallFrames);
  };
  EXPECT_EQ(std::ranges::count(rows_at(1024).value_or(""), '\n'), 1025);
  EXPECT_FALSE(rows_at(100'000));
}

}  // namespace
}  // namespace penstock::evm
