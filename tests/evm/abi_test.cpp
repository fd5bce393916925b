#include <gmock/gmock.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "base/wide/wide_int.h"
#include "evm/abi/encoder.h"
#include "evm/abi/parse.h"
#include "evm/abi/text_form.h"
#include "support/check.h"

namespace penstock::evm::abi {
namespace {

using test::must;
using testing::HasSubstr;
using Kind = Type::Kind;

int below(int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); }

std::string bare_word(std::size_t number) { return fmt::format("{:064x}", number); }

std::string random_type(int depth) {
  const int bytes = 1 + below(32);
  switch (below(depth == 0 ? 7 : 10)) {
    case 0:
      return fmt::format("uint{}", 8 * bytes);
    case 1:
      return fmt::format("int{}", 8 * bytes);
    case 2:
      return fmt::format("bytes{}", bytes);
    case 3:
      return "address";
    case 4:
      return "bool";
    case 5:
      return "bytes";
    case 6:
      return "string";
    case 7:
      return random_type(depth - 1) + "[]";
    case 8:
      return fmt::format("{}[{}]", random_type(depth - 1), 1 + below(3));
    default:
      return fmt::format("({},{})", random_type(depth - 1), random_type(depth - 1));
  }
}

// A random value: its encoding, written from the ABI specification, and its text form.
struct Sample {
  std::string hex;
  std::string text;
};

std::string random_hex(std::size_t bytes) {
  return to_hex(*rc::gen::resize(100, rc::gen::container<std::vector<std::uint8_t>>(
                                          bytes, rc::gen::arbitrary<std::uint8_t>())));
}

std::string padded(std::string hex) { return hex.append((64 - (hex.size() % 64)) % 64, '0'); }

Sample random_value(const Type& type);

Sample random_members(const std::vector<const Type*>& types) {
  std::vector<Sample> values;
  std::size_t head_bytes = 0;
  for (const Type* type : types) {
    values.push_back(random_value(*type));
    head_bytes += type->is_dynamic ? 32 : values.back().hex.size() / 2;
  }
  Sample all;
  std::string tail;
  for (std::size_t i = 0; i < types.size(); ++i) {
    all.hex += types[i]->is_dynamic ? bare_word(head_bytes + (tail.size() / 2)) : values[i].hex;
    if (types[i]->is_dynamic) tail += values[i].hex;
    all.text += (i > 0 ? "," : "") + values[i].text;
  }
  all.hex += tail;
  return all;
}

Sample random_number(const Type& type) {
  std::string hex = random_hex(type.size / 8);
  const bool negative = type.kind == Kind::kSigned && hex[0] >= '8';
  hex.insert(0, 64 - hex.size(), negative ? 'f' : '0');
  std::array<std::uint8_t, 32> bytes{};
  decode_hex(hex, bytes);
  const Uint256 bits = Uint256::from_big_endian(bytes);
  return {hex, negative ? bits.to_signed_decimal() : bits.to_decimal()};
}

Sample random_value(const Type& type) {
  if (type.is_number()) return random_number(type);
  if (type.kind == Kind::kBool)
    return below(2) ? Sample{bare_word(1), "true"} : Sample{bare_word(0), "false"};
  if (type.kind == Kind::kAddress) {
    const std::string hex = random_hex(20);
    return {std::string(24, '0') + hex, "0x" + hex};
  }
  if (type.kind == Kind::kFixedBytes || type.kind == Kind::kBytes) {
    const std::string hex = random_hex(type.size > 0 ? type.size : below(70));
    return {(type.size > 0 ? "" : bare_word(hex.size() / 2)) + padded(hex), hex};
  }
  if (type.kind == Kind::kString) {
    const std::string text = std::string(below(40), 'x') + "é";
    return {bare_word(text.size()) + padded(to_hex(bytes_of(text))), text};
  }
  std::vector<const Type*> types;
  types.reserve(type.members.size());
  for (const Parameter& member : type.members) types.push_back(&member.type);
  if (type.kind == Kind::kTuple) {
    const Sample members = random_members(types);
    return {members.hex, "(" + members.text + ")"};
  }
  types.resize(type.size > 0 ? type.size : below(4), types.front());
  const Sample elements = random_members(types);
  return {(type.size > 0 ? "" : bare_word(types.size())) + elements.hex, "[" + elements.text + "]"};
}

struct RandomLog {
  Event event;
  Sample data;
};

RandomLog random_log() {
  const std::string signature = fmt::format("E({},{})", random_type(3), random_type(3));
  RandomLog log{must(parse_events(signature)).at(0)};
  RC_ASSERT(log.event.signature() == signature);
  log.data = random_members({&log.event.parameters[0].type, &log.event.parameters[1].type});
  return log;
}

TEST(Encoding, OfAValuesTextIsTheSpecifications) {
  test::for_all([] {
    const auto& [event, data] = random_log();
    const Parameter both{.type = must(Type::tuple(event.parameters))};
    const std::string hex = must(encode({&both, 1}, std::array{Argument{"(" + data.text + ")"}}));
    RC_ASSERT(hex == (both.type.is_dynamic ? bare_word(32) : "") + data.hex);
  });
}

std::optional<std::string> decoded(const Event& event, const std::string& hex) {
  Decoder decoder;
  if (!decoder.decode(event, "0x" + bare_word(0), "0x" + hex)) return std::nullopt;
  std::string text;
  for (std::size_t i = 0; i < event.parameters.size(); ++i) {
    auto values = decoder.parameter(i);
    append_text_form(text += i > 0 ? "," : "", event.parameters[i], values);
  }
  return text;
}

TEST(AbiDecoder, ReadsBackAnyValueOfAnyType) {
  test::for_all(
      [] {
        const auto [event, data] = random_log();
        RC_ASSERT(decoded(event, data.hex).value_or("malformed") == data.text);
      },
      400);
}

TEST(AbiDecoder, ADamagedLogNeverDecodesToMuchMoreThanItsSize) {
  test::for_all(
      [] {
        auto [event, data] = random_log();
        const int words = static_cast<int>(data.hex.size() / 64);
        for (int edits = 1 + below(3); edits > 0; --edits) {
          const std::vector<std::string> claims{bare_word(32 * below(words + 1)),
                                                bare_word(below(words * 32)), bare_word(0xffffffff),
                                                std::string(64, 'f'), "8" + std::string(63, '0')};
          data.hex.replace(64 * below(words), 64, claims[below(5)]);
        }
        if (below(3) == 0) data.hex.resize(2 * below(words * 32));
        const std::string text = decoded(event, data.hex).value_or("");
        RC_ASSERT(find_invalid_utf8(text) == std::string::npos);
        RC_ASSERT(text.size() <= 2 * Decoder::kMaxExpansion * data.hex.size());
      },
      600);
}

TEST(AbiDecoder, RefusesAStrayBitAnywhereInANumbersPadding) {
  for (int bytes = 1; bytes <= 32; ++bytes) {
    for (const char* type : {"uint", "int"}) {
      const Event event = must(parse_events(fmt::format("E({}{})", type, 8 * bytes))).at(0);
      for (int place = 0; place < 32; ++place) {
        const bool is_padding = place < 32 - bytes;
        std::string hex(64, '0');
        hex[(2 * place) + 1] = '1';
        EXPECT_EQ(decoded(event, hex).has_value(), !is_padding);
        hex.assign(64, 'f')[(2 * place) + 1] = 'e';
        EXPECT_EQ(decoded(event, hex).has_value(), bytes == 32 || (!is_padding && *type == 'i'));
      }
    }
  }
}

TEST(AbiDecoder, RefusesOffsetsThatMultiplyTheData) {
  // Each of 100 lists is the same list of 100 numbers.
  std::string hex = bare_word(32) + bare_word(100);
  for (int i = 0; i < 100; ++i) hex += bare_word(100 * 32);
  hex += bare_word(100);
  for (int i = 0; i < 100; ++i) hex += bare_word(i);
  EXPECT_FALSE(decoded(must(parse_events("E(uint256[][])")).at(0), hex));
}

TEST(AbiParser, ReadsEveryFormOfAnAbi) {
  const std::string entry =
      R"({"type": "event", "name": "E", "inputs": [{"name": "a", "type": "uint", "indexed": true},
          {"type": "tuple[2][]", "components": [{"type": "bool"}, {"type": "string"}]}]})";
  const std::string declared = "event E(uint indexed a, tuple(bool b, string s)[2][] more)";
  for (const std::string& abi : std::vector<std::string>{
           entry, R"([{"type": "function", "inputs": [{"type": "odd"}]}, )" + entry + "]",
           R"({"contractName": "C", "abi": [)" + entry + "]}", declared,
           "function f(uint x) view returns (uint);\n" + declared + ";",
           R"json(["error Bad(uint)", ")json" + declared + "\"]"}) {
    const auto events = must(parse_events(abi));
    ASSERT_EQ(events.size(), 1) << abi;
    EXPECT_EQ(events[0].signature(), "E(uint256,(bool,string)[2][])");
    EXPECT_TRUE(events[0].parameters[0].indexed);
    EXPECT_EQ(events[0].parameters[0].name, "a");
  }
}

TEST(AbiParser, RefusesWhatIsPastItsLimits) {
  const auto refusal = [](const std::string& abi) {
    return parse_events(abi).transform([](auto&&) { return ""; }).error_or(Error{}).message;
  };
  const auto repeated = [](std::string_view piece, int times) {
    return fmt::to_string(fmt::join(std::vector(times, piece), ""));
  };
  EXPECT_THAT(refusal("E" + repeated("(", 100'000)), HasSubstr("nested deeper"));
  EXPECT_THAT(refusal("E(bool" + repeated("[]", 100'000) + ")"), HasSubstr("nested deeper"));
  EXPECT_THAT(refusal(repeated("[", 100'000) + repeated("]", 100'000)), HasSubstr("too deep"));
  EXPECT_THAT(refusal("E(uint[60000000][60000000])"), HasSubstr("takes more than"));
  EXPECT_THAT(refusal(repeated("E();", 1001)), HasSubstr("over 1000 events"));
  EXPECT_THAT(refusal("E(" + repeated("bool,", 300) + "bool)"), HasSubstr("over 256"));
  EXPECT_THAT(refusal("[" + std::string(kMaxAbiBytes, ' ') + "]"), HasSubstr("larger than 4 MiB"));
}

TEST(AbiParser, WhatItAcceptsReadsBackFromItsSignature) {
  const std::vector<std::string> pieces{"(", ")",     ",",     "[",         "]",      "[]",
                                        "2", "uint",  "bytes", " indexed ", "fixed",  "x",
                                        "8", "tuple", " ",     ";",         "string", "é"};
  test::for_all(
      [&] {
        const auto chosen = *rc::gen::resize(
            6, rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(pieces)));
        const auto events = parse_events(fmt::format("E({})", fmt::join(chosen, "")));
        for (const Event& event : events.value_or(std::vector<Event>{})) {
          RC_ASSERT(must(parse_events("event " + event.signature())).at(0).signature() ==
                    event.signature());
        }
      },
      5000);
}

}  // namespace
}  // namespace penstock::evm::abi
