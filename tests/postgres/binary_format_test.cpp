#include "postgres/binary_format.h"

#include <arrow/builder.h>
#include <arrow/extension_type.h>
#include <arrow/json/from_string.h>
#include <arrow/util/decimal.h>
#include <gmock/gmock.h>

#include "base/wide/wide_decimal.h"
#include "base/wide/wide_int.h"
#include "support/postgres.h"

namespace penstock::postgres {
namespace {

using test::must;
using Texts = std::vector<std::string>;

std::shared_ptr<arrow::Array> wide(const std::shared_ptr<arrow::DataType>& type,
                                   const std::vector<Uint256>& values) {
  arrow::FixedSizeBinaryBuilder builder(arrow::fixed_size_binary(Uint256::kBytes));
  for (const Uint256& value : values) must(builder.Append(value.to_big_endian().data()));
  return arrow::ExtensionType::WrapArray(type, must(builder.Finish()));
}

// The server itself is the judge of each encoding.
class BinaryFormat : public test::WithPostgres {
 protected:
  // What Postgres prints for the values, which must be the same by COPY and as a parameter.
  Texts stored(const std::shared_ptr<arrow::Array>& column) {
    const ColumnType type = ColumnType::of(*column->type());
    sql(fmt::format("DROP TABLE IF EXISTS pg_temp.t; CREATE TEMP TABLE t (v {})", type.name));
    std::string data(kCopyHeader);
    ArrayParameter array(type);
    for (std::int64_t row = 0; row < column->length(); ++row) {
      append_copy_row(data, {&type, 1}, {column}, row);
      array.append(*column, row);
    }
    sql("COPY t FROM STDIN (FORMAT binary)");
    must(connection->send_copy_data(data += kCopyTrailer, {}));
    must(connection->finish_copy({}));

    const Texts copied = texts(sql("SELECT coalesce(v::text, 'NULL') FROM t"));
    EXPECT_EQ(copied, texts(sql("SELECT coalesce(v::text, 'NULL') FROM unnest($1) v",
                                {std::move(array).finish()})));
    return copied;
  }

  void expect(const std::shared_ptr<arrow::DataType>& type, std::string_view name,
              std::string_view json, const Texts& printed) {
    EXPECT_EQ(ColumnType::of(*type).name, name);
    // A slice, since batches are often slices.
    const auto values = fmt::format("[null, {}]", json);
    EXPECT_EQ(stored(must(arrow::json::ArrayFromJSONString(type, values))->Slice(1)), printed);
  }

  static Texts texts(const Reply& reply) {
    Texts all;
    for (int row = 0; row < reply.size(); ++row) all.emplace_back(reply.text(row, 0));
    return all;
  }
};

TEST_F(BinaryFormat, KeepsTheExtremesOfEachType) {
  expect(arrow::boolean(), "BOOLEAN", "true, false, null", {"true", "false", "NULL"});
  expect(arrow::int8(), "SMALLINT", "-128", {"-128"});
  expect(arrow::int16(), "SMALLINT", "-32768", {"-32768"});
  expect(arrow::uint8(), "INTEGER", "255", {"255"});
  expect(arrow::uint16(), "INTEGER", "65535", {"65535"});
  expect(arrow::int32(), "INTEGER", "-2147483648", {"-2147483648"});
  expect(arrow::uint32(), "BIGINT", "4294967295", {"4294967295"});
  expect(arrow::int64(), "BIGINT", "-9223372036854775808", {"-9223372036854775808"});
  expect(arrow::uint64(), "NUMERIC(20,0)", "18446744073709551615, 0",
         {"18446744073709551615", "0"});
  expect(arrow::float32(), "REAL", "1.5", {"1.5"});
  expect(arrow::float64(), "DOUBLE PRECISION", "1e308, NaN", {"1e+308", "NaN"});
  expect(arrow::decimal128(9, 5), "NUMERIC(9,5)", R"("-0.00001", "1000.10000", "0.00000")",
         {"-0.00001", "1000.10000", "0.00000"});
  expect(arrow::utf8(), "TEXT", R"("", "é'\\\n", null)", {"", "é'\\\n", "NULL"});
  expect(arrow::binary(), "BYTEA", R"("a\u0000")", {"\\x6100"});
  expect(arrow::fixed_size_binary(2), "BYTEA", R"("ab")", {"\\x6162"});
  expect(arrow::date32(), "DATE", "0, -1, 19723", {"1970-01-01", "1969-12-31", "2024-01-01"});
  expect(arrow::timestamp(arrow::TimeUnit::SECOND), "TIMESTAMP", "1700000000",
         {"2023-11-14 22:13:20"});
  expect(arrow::timestamp(arrow::TimeUnit::NANO, "UTC"), "TIMESTAMP", "-1",
         {"1969-12-31 23:59:59.999999"});
  expect(arrow::time64(arrow::TimeUnit::NANO), "TIME", "3600000001000", {"01:00:00.000001"});
  expect(arrow::list(arrow::utf8()), "JSONB", R"(["a\u0000", null], [])",
         {"[\"a\uFFFD\", null]", "[]"});
  expect(arrow::struct_({arrow::field("n", arrow::int64())}), "JSONB", R"({"n": 1})",
         {R"({"n": 1})"});
  expect(arrow::map(arrow::int32(), arrow::utf8()), "JSONB", R"([[1, "a"]])", {R"({"1": "a"})"});
}

TEST_F(BinaryFormat, RefusesATimestampThatPostgresCannotHold) {
  const auto type = arrow::timestamp(arrow::TimeUnit::SECOND);
  for (const auto* value : {"[9223372036854775807]", "[-9223372036854775807]"}) {
    ArrayParameter array(ColumnType::of(*type));
    array.append(*must(arrow::json::ArrayFromJSONString(type, value)), 0);
    const auto reply = connection->execute("SELECT $1", {std::move(array).finish()}, {});
    ASSERT_FALSE(reply);
    EXPECT_THAT(reply.error().message, testing::HasSubstr("out of range"));
  }
}

TEST_F(BinaryFormat, KeepsAnyWideInteger) {
  test::for_all(
      [&](const std::vector<std::array<std::uint64_t, 4>>& drawn) {
        std::vector<Uint256> values{{}, {{~0ULL, ~0ULL, ~0ULL, ~0ULL}}, {{0, 0, 0, 1ULL << 63U}}};
        for (const auto& limbs : drawn) {
          values.push_back({limbs});
          values.push_back({{limbs[0] % 1000 * 100'000'000}});
        }
        Texts plain;
        Texts with_sign;
        for (const Uint256& value : values) {
          plain.push_back(value.to_decimal());
          with_sign.push_back(value.to_signed_decimal());
        }
        RC_ASSERT(stored(wide(uint256_type(), values)) == plain);
        RC_ASSERT(stored(wide(int256_type(), values)) == with_sign);
      },
      30);
}

TEST_F(BinaryFormat, KeepsWideDecimals) {
  const auto expect_kept = [&](DecimalSize size, const Texts& values) {
    arrow::StringBuilder builder;
    must(builder.AppendValues(values));
    const auto type = wide_decimal_type(size);
    EXPECT_EQ(ColumnType::of(*type).name,
              fmt::format("NUMERIC({},{})", size.precision, size.scale));
    EXPECT_EQ(stored(arrow::ExtensionType::WrapArray(type, must(builder.Finish()))), values);
  };
  expect_kept({78, 0}, {"0", "-1", "10000", std::string(78, '9')});
  expect_kept({96, 5}, {"0.00000", "-0.00001", "12345.60000", "100000000.00000"});
  expect_kept({1000, 500}, {"-" + std::string(500, '9') + "." + std::string(500, '9')});
}

TEST_F(BinaryFormat, KeepsAnyDecimalAtAnyScale) {
  test::for_all(
      [&](std::int64_t high, std::uint64_t low) {
        const int scale = *rc::gen::inRange(0, 77);
        const arrow::Decimal256 value(arrow::Decimal128(high, low));
        arrow::Decimal256Builder builder(arrow::decimal256(76, scale));
        must(builder.Append(value));
        const auto expected = sql(
            fmt::format("SELECT '{}e-{}'::numeric(76, {})", value.ToIntegerString(), scale, scale));
        RC_ASSERT(stored(must(builder.Finish())) == texts(expected));
      },
      100);
}

}  // namespace
}  // namespace penstock::postgres
