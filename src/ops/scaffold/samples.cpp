#include "ops/scaffold/samples.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/hex.h"
#include "evm/abi/encoder.h"
#include "evm/keccak.h"

namespace penstock::ops {
namespace {

namespace abi = evm::abi;

constexpr std::size_t kMostSampleValues = 400;

// A list of no fixed length is empty.
abi::Argument sample_argument(const abi::Type& type, std::size_t place, std::size_t& count) {
  using enum abi::Type::Kind;
  ++count;
  if (type.is_number()) return {fmt::to_string((place % 100) + 1)};
  if (type.kind == kAddress) return {sample_address(0x100 + place)};
  if (type.kind == kBool) return {"true"};
  if (type.kind == kString) return {"text"};
  if (type.kind == kBytes) return {"0x"};
  if (type.kind == kFixedBytes) return {"0x" + std::string(2 * type.size, '1')};
  std::vector<abi::Argument> members;
  const std::size_t size = type.kind == kTuple ? type.members.size() : type.size;
  for (std::size_t i = 0; i < size && count <= kMostSampleValues; ++i)
    members.push_back(sample_argument(type.members[type.kind == kTuple ? i : 0].type, i, count));
  return {.members = std::move(members)};
}

void add_lists(std::string& text, std::string_view key, const SampleCase::Lists& lists) {
  if (!lists.empty()) text += fmt::format("    {}:\n", key);
  for (const auto& [node, items] : lists) {
    text += fmt::format("      {}:{}\n", node, items.empty() ? " []" : "");
    for (const std::string& item : items) text += fmt::format("        - {}\n", item);
  }
}

}  // namespace

std::string sample_address(std::size_t number) { return fmt::format("0xe4a{:037x}", number); }

std::string SampleLog::row(std::string_view address, std::string_view more) const {
  return fmt::format("address: '{}'\n          {}{}{}", address, more,
                     more.empty() ? "" : "\n          ", topics_and_data);
}

std::optional<SampleLog> sample_log(const abi::Event& event, std::span<const std::string> values) {
  using enum abi::Type::Kind;
  const auto keccak = evm::Keccak::create();
  if (!keccak) return std::nullopt;
  std::vector topics{to_hex((*keccak)(bytes_of(event.signature())))};
  std::vector<abi::Parameter> unindexed;
  std::vector<abi::Argument> arguments;
  SampleLog log;
  std::size_t count = 0;
  for (const abi::Parameter& parameter : event.parameters) {
    const abi::Type& type = parameter.type;
    const std::size_t place = log.values.size();
    const abi::Argument argument =
        place < values.size() ? abi::Argument{values[place]} : sample_argument(type, place, count);
    const bool is_simple = type.is_number() || type.kind == kBool || type.kind == kString;
    log.values.push_back(is_simple && !parameter.is_hashed() ? argument.text : "");
    if (type.kind == kAddress) log.values.back() = fmt::format("'{}'", argument.text);
    if (!parameter.indexed) {
      unindexed.push_back(parameter);
      arguments.push_back(argument);
      continue;
    }
    const auto word = parameter.is_hashed() ? Result<std::string>(abi::word_of(1))
                                            : abi::encode({&parameter, 1}, {&argument, 1});
    if (!word) return std::nullopt;
    topics.push_back(*word);
  }
  const auto data = abi::encode(unindexed, arguments);
  if (!data || count > kMostSampleValues) return std::nullopt;
  log.topics_and_data = fmt::format("topics:\n            - '0x{}'\n          data: '0x{}'",
                                    fmt::join(topics, "'\n            - '0x"), *data);
  return log;
}

std::string test_file_with(std::span<const SampleCase> cases) {
  std::string text =
      "# `penstock test` runs these cases, with no node or database. Their rows are made up;\n"
      "# `penstock why --tx HASH --save` adds a real transaction.\n"
      "version: 1\ncases:";
  for (const SampleCase& each : cases) {
    text += fmt::format("\n  - name: {}\n", each.name);
    add_lists(text, "keys", each.keys);
    add_lists(text, "rows", each.rows);
    if (!each.reads.empty())
      text += fmt::format("    reads:\n      - {}\n", fmt::join(each.reads, "\n      - "));
    add_lists(text, "expect", each.expect);
  }
  return text;
}

}  // namespace penstock::ops
