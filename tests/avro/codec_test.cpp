#include <arrow/record_batch.h>
#include <gmock/gmock.h>

#include "avro/binary.h"
#include "avro/decoder.h"
#include "avro/encoder.h"
#include "base/text/json.h"
#include "base/wide/wide_int.h"
#include "formats/json_cells.h"
#include "formats/json_row.h"
#include "support/check.h"

namespace penstock::avro {
namespace {

using test::must;

const auto kColumns = arrow::schema(
    {arrow::field("small", arrow::int8()), arrow::field("long", arrow::int64()),
     arrow::field("unsigned", arrow::uint64()), arrow::field("wide", int256_type()),
     arrow::field("price", arrow::decimal128(30, 2)), arrow::field("text", arrow::utf8()),
     arrow::field("at", arrow::timestamp(arrow::TimeUnit::MILLI, "UTC")),
     arrow::field("nested", arrow::list(arrow::struct_({arrow::field("n", uint256_type())})))});

template <class Number>
Number any() {
  return *rc::gen::resize(100, rc::gen::arbitrary<Number>());
}

std::shared_ptr<arrow::RecordBatch> any_row() {
  const Uint256 bits{
      {any<std::uint64_t>(), any<std::uint64_t>(), any<std::uint64_t>(), any<std::uint64_t>()}};
  std::string text = "null";
  if (any<bool>()) append_json_string(text = "", any<std::string>());
  return must(row_from_json(
      fmt::format(R"({{"small":{},"long":{},"unsigned":{},"wide":{},"price":{}.05,"text":{},)"
                  R"("at":"1969-12-31T23:59:59.{}Z","nested":[null,{{"n":{}}},{{}}]}})",
                  int{any<std::int8_t>()}, any<std::int64_t>(), any<std::uint64_t>(),
                  bits.to_signed_decimal(), any<std::int64_t>(), text, *rc::gen::inRange(0, 1000),
                  bits.to_decimal()),
      kColumns));
}

std::string as_json(const arrow::RecordBatch& row) {
  std::string json;
  append_json_row(json, row, 0);
  return json;
}

TEST(Avro, NumbersHaveTheBytesOfTheSpecification) {
  const auto bytes = [](std::int64_t value) {
    std::string out;
    write_long(out, value);
    return out;
  };
  EXPECT_EQ(bytes(-1), "\x01");
  EXPECT_EQ(bytes(-64), "\x7f");
  EXPECT_EQ(bytes(64), "\x80\x01");
  EXPECT_EQ(decimal_bytes("0"), std::string(1, '\0'));
  EXPECT_EQ(decimal_bytes("128"), std::string("\0\x80", 2));
  EXPECT_EQ(decimal_bytes("-128"), "\x80");
  EXPECT_EQ(decimal_bytes("-129"), "\xff\x7f");
}

TEST(Avro, ARowIsReadAsItWasWritten) {
  const SchemaPointer schema = must(parse_schema(must(schema_for(*kColumns))));
  test::for_all([&] {
    const auto row = any_row();
    std::string bytes;
    append_row(bytes, *row, 0);
    std::string_view rest = bytes;
    std::string json;
    must(append_as_json(json, rest, *schema, schema.get()));
    RC_ASSERT(rest.empty());
    RC_ASSERT(as_json(*must(row_from_json(json, kColumns))) == as_json(*row));
  });
}

TEST(Avro, DamageGivesAnErrorOrWellFormedJson) {
  const SchemaPointer schema = must(parse_schema(must(schema_for(*kColumns))));
  test::for_all(
      [&] {
        std::string bytes;
        append_row(bytes, *any_row(), 0);
        const std::size_t place = any<std::size_t>() % bytes.size();
        std::string_view cut = std::string_view(bytes).substr(0, place);
        std::string json;
        RC_ASSERT(!append_as_json(json, cut, *schema));
        bytes[place] = any<char>();
        std::string_view rest = bytes;
        json.clear();
        if (append_as_json(json, rest, *schema))
          RC_ASSERT(Documents(json).read(json.size()).has_value());
      },
      2000);
}

TEST(Avro, ADamagedSchemaIsRefusedOrUsable) {
  const std::string whole = must(schema_for(*kColumns));
  test::for_all(
      [&] {
        std::string text = whole;
        text.erase(any<std::size_t>() % text.size(), *rc::gen::inRange(1, 40));
        const auto schema = parse_schema(text);
        if (!schema) return RC_ASSERT(!schema.error().message.empty());
        RC_ASSERT(!unread_field(**schema, **schema));
        std::ignore = columns_of(**schema, Maps::kAsMaps);
      },
      2000);
}

TEST(Avro, SmallInputsCannotGrowWithoutBound) {
  std::string bytes;
  write_long(bytes, std::int64_t{1} << 40U);
  std::string_view rest = bytes;
  std::string json;
  EXPECT_FALSE(
      append_as_json(json, rest, *must(parse_schema(R"({"type":"array","items":"null"})"))));

  std::string types = R"({"type":"fixed","name":"t0","size":1})";
  for (int level = 1; level < 40; ++level) {
    types += fmt::format(
        R"(,{{"type":"record","name":"t{}","fields":[{{"name":"a","type":"t{}"}},{{"name":"b","type":"t{}"}}]}})",
        level, level - 1, level - 1);
  }
  const auto schema = parse_schema('[' + types + ']');
  ASSERT_FALSE(schema);
  EXPECT_THAT(schema.error().message, testing::HasSubstr("over 20000 types"));
}

TEST(Avro, DefaultsThatHoldEachOtherStaySmall) {
  std::string type =
      R"({"type":"record","name":"r0","fields":[{"name":"a","type":"int","default":1}]})";
  std::string many = "{}";
  for (int i = 1; i < 300; ++i) many += ",{}";
  for (int level = 1; level < 6; ++level) {
    type = fmt::format(
        R"({{"type":"record","name":"r{}","fields":[{{"name":"a","type":{{"type":"array","items":{}}},"default":[{}]}}]}})",
        level, type, many);
    EXPECT_EQ(must(parse_schema(type))->fields.front().fallback.has_value(), level == 1);
  }
}

}  // namespace
}  // namespace penstock::avro
