#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include <arrow/io/compressed.h>
#include <arrow/io/memory.h>
#include <arrow/json/from_string.h>
#include <arrow/table.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/compression.h>
#include <arrow/util/utf8.h>
#include <gmock/gmock.h>
#include <parquet/arrow/writer.h>

#include "base/sqlite.h"
#include "base/text/json.h"
#include "base/text/text.h"
#include "base/wide/wide_int.h"
#include "formats/column_types.h"
#include "sources/file/row_stream.h"
#include "sources/file/scan/catalogue.h"
#include "sources/file/table_file.h"
#include "sql/numbers/exact.h"
#include "support/check.h"
#include "support/temporary_folder.h"

namespace penstock::sources::file {
namespace {

using test::must;
using testing::ElementsAre;
using testing::HasSubstr;
using Strings = std::vector<std::string>;

Strings json_rows(const arrow::RecordBatch& batch) {
  Strings rows(batch.num_rows());
  for (std::int64_t row = 0; row < batch.num_rows(); ++row) append_json_row(rows[row], batch, row);
  return rows;
}

struct Delivered {
  Strings rows;
  std::vector<connector::Cursor> cursors;  // After each row.
};

class Folder {
 public:
  explicit Folder(Format format) : format_(format) { std::filesystem::create_directory(path("")); }

  std::filesystem::path path(const std::string& name) const { return home_.path() / "in" / name; }
  std::filesystem::path ledger() const { return home_.path() / address_.pipeline / address_.name; }
  LedgerStore ledger_store() const { return {state::Home(home_.path()), address_}; }

  void write(const std::string& name, std::string_view bytes) const {
    std::ofstream(path(name), std::ios::binary) << bytes;
  }

  // One run of a job whose sink stands at `after`.
  Result<Delivered> run(const connector::Cursor& after = Mark().cursor(),
                        arrow::FieldVector declared = {}, std::size_t parallelism = 1) const {
    declared.push_back(arrow::field("_gs_op", arrow::utf8()));
    Catalogue catalogue({.files = {.location = {path(""), format_}},
                         .declared = declared,
                         .home = state::Home(home_.path()),
                         .ledger = address_});
    TRY(catalogue.open());
    TRY(catalogue.adopt({after}, {}));
    const auto reader = make_row_stream(catalogue, "files", {.after = after}, parallelism);
    Delivered all;
    while (const auto message = TRY(reader->next({}))) {
      if (const auto* rows = std::get_if<connector::Rows>(&*message)) {
        TRY(rows->batch.rows->ValidateFull());
        all.rows.append_range(json_rows(*rows->batch.rows));
        all.cursors.append_range(*rows->resume_points);
      }
    }
    return all;
  }

  std::string failure(const connector::Cursor& after = Mark().cursor()) const {
    const auto outcome = run(after);
    return outcome ? "" : outcome.error().describe();
  }

 private:
  test::TemporaryFolder home_;
  Format format_;
  state::Address address_{"pipeline", "ledger.sqlite"};
};

using JsonColumns = std::vector<std::tuple<std::string, sql::Type, std::string>>;

std::string parquet_of(const JsonColumns& columns, std::int64_t group_rows = 1000) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [name, type, json] : columns) {
    fields.push_back(arrow::field(name, type));
    arrays.push_back(must(arrow::json::ArrayFromJSONString(type, json)));
  }
  const auto out = must(arrow::io::BufferOutputStream::Create());
  must(parquet::arrow::WriteTable(
      *arrow::Table::Make(arrow::schema(fields), arrays), arrow::default_memory_pool(), out,
      group_rows, parquet::default_writer_properties(),
      parquet::ArrowWriterProperties::Builder().store_schema()->build()));
  return must(out->Finish())->ToString();
}

std::string gzipped(std::string_view text) {
  const auto codec = must(arrow::util::Codec::Create(arrow::Compression::GZIP));
  const auto out = must(arrow::io::BufferOutputStream::Create());
  const auto packer = must(arrow::io::CompressedOutputStream::Make(codec.get(), out));
  must(packer->Write(text));
  must(packer->Close());
  return must(out->Finish())->ToString();
}

std::string utf16(std::string_view text, bool is_big_endian = false) {
  std::u16string units = must(arrow::util::UTF8StringToUTF16(text));
  if (is_big_endian) std::ranges::transform(units, units.begin(), std::byteswap<char16_t>);
  return {reinterpret_cast<const char*>(units.data()), units.size() * 2};
}

std::string replaced(std::string_view text, char old, std::string_view with) {
  return fmt::to_string(fmt::join(split(text, old), with));
}

std::string quoted_json(std::string_view text) {
  std::string json;
  append_json_string(json, text);
  return json;
}

// Writes random tables in random ways, and knows what their rows are.
class Author {
 public:
  explicit Author(std::uint64_t seed) : random_(seed) {}

  std::size_t below(std::size_t bound) { return random_() % bound; }
  const Strings& expected() const { return expected_; }

  std::string next_file(Format format) {
    Strings notes(below(12) == 0 ? kChunkRows + below(2000) : 1 + below(30));
    const std::size_t first = expected_.size();
    Strings ids;
    for (std::string& note : notes) {
      for (std::size_t count = below(7); count > 0; --count) {
        note += pick({"a", ",", ";", "\t", "|", "\"", "\n", " ", "é", "😀", "7", "="});
      }
      note += 'x';
      ids.push_back(std::to_string(expected_.size()));
      expected_.push_back(
          fmt::format(R"({{"id":{},"note":{},"_gs_op":"i"}})", ids.back(), quoted_json(note)));
    }
    if (format == Format::kCsv) return saved(csv(ids, notes));
    if (format == Format::kJson) {
      return saved(fmt::format("{}\n", fmt::join(std::span(expected_).subspan(first), "\n")));
    }
    std::ranges::transform(notes, notes.begin(), quoted_json);
    return parquet_of({{"id", arrow::int64(), fmt::format("[{}]", fmt::join(ids, ","))},
                       {"note", arrow::utf8(), fmt::format("[{}]", fmt::join(notes, ","))}},
                      static_cast<std::int64_t>(1 + below(notes.size()) + (notes.size() / 20)));
  }

 private:
  std::string pick(const Strings& choices) { return choices[below(choices.size())]; }

  std::string csv(const Strings& ids, const Strings& notes) {
    const std::string gap = pick({",", ";", "\t"});
    const std::string end = pick({"\n", "\n", gap + "\n"});
    std::string text = pick({"", "", "\n", "Made in March\n", "Export\n\n", "sep=" + gap + "\n"});
    text += fmt::format("id{}note{}", gap, end);
    for (std::size_t row = 0; row < ids.size(); ++row) {
      const bool is_bare = notes[row].find_first_of(",;\t|\"\n ") == std::string::npos;
      const std::string note =
          is_bare ? notes[row] : fmt::format("\"{}\"", replaced(notes[row], '"', "\"\""));
      text += fmt::format("{}{}{}{}{}", ids[row], gap, note, end, below(9) == 0 ? "\n" : "");
    }
    return text;
  }

  std::string saved(std::string_view clean) {
    std::string text = pick({"", "\uFEFF"}) + replaced(clean, '\n', pick({"\n", "\r\n", "\r"}));
    if (text.starts_with("\uFEFF") && below(2) == 0) text = utf16(text, below(2) == 0);
    return below(4) == 0 ? gzipped(text) : text;
  }

  std::mt19937_64 random_;
  Strings expected_;
};

TEST(FileSource, AnyDialectAndAnyResumePointGiveTheSameRows) {
  const auto property = [] {
    Author author(*rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>())));
    const std::size_t kind = author.below(3);
    const auto format = static_cast<Format>(kind);
    const Folder folder(format);
    Strings rows;
    std::vector<connector::Cursor> cursors{Mark().cursor()};
    // Each later file sorts before the earlier ones.
    for (int file = 3; file > 0; --file) {
      folder.write(fmt::format("{}.{}", file, Strings{"csv", "jsonl", "parquet"}[kind]),
                   author.next_file(format));
      rows.resize(author.below(rows.size() + 1));
      const std::vector<connector::Cursor> before = cursors;
      cursors.resize(rows.size() + 1);
      const Delivered more = must(folder.run(cursors.back(), {}, 1 + author.below(3)));
      rows.append_range(more.rows);
      cursors.append_range(more.cursors);
      RC_ASSERT(rows == author.expected());
      RC_ASSERT(std::ranges::equal(before, std::span(cursors).first(before.size())));
    }
    RC_ASSERT(must(folder.run(cursors.back())).rows.empty());
  };
  test::for_all(property, 40);
}

TEST(FileSource, AFileCutAnywhereGivesOnlyWholeRowsAndLaterTheRest) {
  const std::string csv = "id,note\r\n10,\"a\r\nb\"\r\n20,é\r\n";
  const std::string json = "{\"id\":10,\"note\":\"a\\nb\"}\n{\"id\":20,\"note\":\"é\"}\n";
  const std::string parquet =
      parquet_of({{"id", arrow::int64(), "[10, 20]"}, {"note", arrow::utf8(), R"(["a\nb", "é"])"}});
  for (const auto& [name, bytes] : std::map<std::string, std::string>{
           {"a.csv", csv}, {"a.csv.gz", gzipped(csv)}, {"a.json", json}, {"a.parquet", parquet}}) {
    const Folder folder(format_of(name).value_or(Format::kCsv));
    FileScanner scanner({.location = {folder.path(""), format_of(name).value_or(Format::kCsv)},
                         .is_continuous = true});
    const auto columns =
        Columns::of({arrow::field("id", arrow::int64()), arrow::field("note", arrow::utf8())}, {});
    Strings rows;
    const auto keep = [&](const RawTable& table, const Chunk& chunk,
                          const std::string& /*path*/) -> Result<> {
      rows.append_range(json_rows(*TRY(columns.convert(table, chunk))));
      return {};
    };
    Ledger ledger;
    for (std::size_t size = 0; size <= bytes.size(); ++size) {
      folder.write(name, bytes.substr(0, size));
      const auto outcome = scanner.update(ledger, keep, {});
      ASSERT_TRUE(outcome) << name << " at " << size << ": " << outcome.error().describe();
      ASSERT_FALSE(*outcome) << name << " at " << size;
    }
    EXPECT_THAT(rows, ElementsAre(R"({"id":10,"note":"a\nb"})", R"({"id":20,"note":"é"})")) << name;
  }
}

TEST(FileSource, ParquetTypesMapToOursAndSurviveARestart) {
  const Folder folder(Format::kParquet);
  folder.write(
      "a.parquet",
      parquet_of({{"small", arrow::int16(), "[1]"},
                  {"word", arrow::dictionary(arrow::int32(), arrow::utf8()), R"(["w"])"},
                  {"long", arrow::large_list(arrow::large_utf8()), R"([["x"]])"},
                  {"price", arrow::decimal128(10, 2), R"(["1.50"])"},
                  {"at", arrow::timestamp(arrow::TimeUnit::MILLI, "Asia/Tokyo"), "[1000]"},
                  {"pair", arrow::struct_({arrow::field("b", arrow::boolean())}), "[[true]]"}}));
  const std::string row =
      R"({"small":1,"word":"w","long":["x"],"price":"1.50","at":"1970-01-01T00:00:01Z","pair":{"b":true})";
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(must(folder.run()).rows, ElementsAre(row + R"(,"_gs_op":"i"})"));
  }
  EXPECT_THAT(json_rows(*must(read_table(folder.path("a.parquet"), "t", {})).rows),
              ElementsAre(row + "}"));
}

TEST(FileSource, ParquetThatDoesNotFitIsRefusedByColumn) {
  const Folder folder(Format::kParquet);
  folder.write("a.parquet", parquet_of({{"m", arrow::map(arrow::utf8(), arrow::int8()), "[[]]"}}));
  EXPECT_THAT(folder.failure(), HasSubstr("column 'm' has the type map"));

  folder.write("a.parquet", parquet_of({{"n", arrow::int32(), "[1]"}}));
  folder.write("b.parquet", parquet_of({{"n", arrow::int64(), "[5000000000]"}}));
  const Delivered first = must(folder.run());
  EXPECT_THAT(first.rows, ElementsAre(HasSubstr(":1,"), HasSubstr(":5000000000,")));

  folder.write("c.parquet", parquet_of({{"n", arrow::utf8(), R"(["99999999999999999999"])"}}));
  EXPECT_THAT(folder.failure(), HasSubstr("c.parquet: column 'n' is string here, and int64 in"));
  EXPECT_THAT(must(folder.run(first.cursors.back(), {arrow::field("n", uint256_type())})).rows,
              ElementsAre(R"({"n":"99999999999999999999","_gs_op":"i"})"));

  folder.write("c.parquet", "PAR1 and no footer");
  EXPECT_THAT(folder.failure(first.cursors.back()), HasSubstr("it has no Parquet footer"));
}

TEST(FileSource, DeclaredTypesNeverRound) {
  const auto read = [](const std::string& type, const std::string& value) -> std::string {
    const Folder folder(Format::kCsv);
    folder.write("a.csv", fmt::format("v\n{}\n", value));
    const auto all = folder.run(Mark().cursor(), {arrow::field("v", must(type_named(type)))});
    if (!all) return all.error().message.contains("line 2, column 'v'") ? "refused" : "?";
    const std::string& row = all->rows.front();
    return row.substr(5, row.find(",\"_gs_op") - 5);
  };
  EXPECT_EQ(read("uint8", "007"), "7");
  EXPECT_EQ(read("uint8", "256"), "refused");
  EXPECT_EQ(read("int64", "1.5"), "refused");
  EXPECT_EQ(read("int64", "5.0"), "5");
  EXPECT_EQ(read("uint256", "-1"), "refused");
  EXPECT_EQ(read("uint256", "1e+21"), fmt::format("\"1{:021}\"", 0));
  EXPECT_EQ(read("decimal(80,1)", "-0.50"), R"("-0.5")");
  EXPECT_EQ(read("decimal(80,1)", "0.55"), "refused");
  EXPECT_EQ(read("decimal128(4,2)", "-12.500"), R"("-12.50")");
  EXPECT_EQ(read("decimal128(4,2)", "1.005"), "refused");
  EXPECT_EQ(read("decimal128(4,2)", "100"), "refused");
  EXPECT_EQ(read("decimal256(50,0)", "1e40"), fmt::format("\"1{:040}\"", 0));
  EXPECT_EQ(read("timestamp", "2024-01-02 03:04:05+01:00"), R"("2024-01-02T02:04:05")");
  EXPECT_EQ(read("timestamp", "01/02/2024"), "refused");
  EXPECT_EQ(read("boolean", "1"), "true");
}

const std::string kReleasedCsv =
    "\uFEFFOur payouts\r\n\r\nid;note;long;ratio\r\n1; \"a;\r\nb\";9.000000000000000001;1e+21\r\n"
    "\r\n2;é;20.5;0.10000000000000001\r\n";

// The values in these two tests were stored by version 0.1.0.
TEST(FileSource, NumbersRowsAsTheFirstReleaseDid) {
  const auto pieces_of = [](const Folder& folder) {
    Strings pieces;
    for (const Piece& each : must(folder.ledger_store().load({})).pieces) {
      pieces.push_back(fmt::format("{} {} {} {}", each.start.offset, each.start.line, each.bytes,
                                   static_cast<std::int64_t>(each.to.digest)));
    }
    return pieces;
  };
  const Folder csv(Format::kCsv);
  csv.write("a.csv", kReleasedCsv);
  csv.write("b.csv", utf16("\uFEFFsep=|\nid|note\n3|😀\n"));
  csv.write("c.csv", utf16("\uFEFFnote\tid\r€\t4\r", /*is_big_endian=*/true));
  EXPECT_EQ(must(csv.run()).cursors.back().anchor, "deac4f99503fb71");
  EXPECT_THAT(pieces_of(csv),
              ElementsAre("38 4 66 7257203460748397883", "17 3 7 -1364408994218420840",
                          "11 2 6 -3351818292263859475"));

  const Folder json(Format::kJson);
  json.write("a.jsonl", utf16("\uFEFF{\"id\": 1}\r\n\r\n {\"id\":2,\"tags\":[\"é\"]}\n"));
  EXPECT_EQ(must(json.run()).cursors.back().anchor, "d1f6a051f92f70c");
  EXPECT_THAT(pieces_of(json), ElementsAre("0 1 33 -2591836295461703907"));
}

TEST(FileSource, ALedgerOfTheFirstReleaseKeepsItsRowsAndTypes) {
  const Folder folder(Format::kCsv);
  Sqlite ledger = must(Sqlite::open(folder.ledger(), ""));
  for (const char* statement : {
           "CREATE TABLE files (id INTEGER PRIMARY KEY, name TEXT, stamp TEXT, first_row_hash "
           "INTEGER, is_present INTEGER)",
           "INSERT INTO files VALUES (0, 'a.csv', '', 8303906375092576811, 1)",
           "CREATE TABLE pieces (id INTEGER PRIMARY KEY, file INTEGER, start INTEGER, line "
           "INTEGER, bytes INTEGER, last_row INTEGER, digest INTEGER)",
           "INSERT INTO pieces VALUES (0, 0, 38, 4, 66, 2, 7257203460748397883)",
           "CREATE TABLE ledger (version INTEGER, revision INTEGER, columns TEXT)",
           "INSERT INTO ledger VALUES (1, 2, '"
           "FFFFFFFF080100001000000000000A000C000600050008000A000000000104000C000000080008000000"
           "0400080000000400000004000000A40000006400000038000000040000007CFFFFFF0000010310000000"
           "1C000000040000000000000005000000726174696F000600080006000600000000000200ACFFFFFF0000"
           "010510000000180000000400000000000000040000006C6F6E6700000000D8FFFFFFD4FFFFFF00000105"
           "100000001C0000000400000000000000040000006E6F7465000000000400040004000000100014000800"
           "060007000C00000010001000000000000102100000001C00000004000000000000000200000069640000"
           "08000C0008000700080000000000000140000000"
           "')",
       }) {
    must(ledger.execute(statement));
  }
  const connector::Cursor delivered = Mark{2, 7257203460748397883}.cursor();
  folder.write("a.csv", kReleasedCsv + "3;x;1.5;0.30000000000000004\r\n");
  EXPECT_THAT(
      must(folder.run(delivered)).rows,
      ElementsAre(R"({"id":3,"note":"x","long":"1.5","ratio":0.30000000000000004,"_gs_op":"i"})"));
}

TEST(FileSource, BadBytesAreNamedByLineAndSpoilNoEarlierRow) {
  const Folder folder(Format::kCsv);
  std::string text = "n\r";
  for (int row = 0; row < 70'000; ++row) text += "éé\r";
  folder.write("a.csv", text);
  const connector::Cursor last = must(folder.run()).cursors.back();
  folder.write("a.csv", text + "\xe9t\xe9\r");
  EXPECT_THAT(folder.failure(last), HasSubstr("line 70002 is not valid UTF-8"));
  folder.write("a.csv", text + "été\r");
  EXPECT_THAT(must(folder.run(last)).rows, ElementsAre(HasSubstr("été")));
}

TEST(FileSource, ANumberThatAColumnWouldChangeStopsIt) {
  for (const auto& [first, late, cure] : std::vector<std::array<std::string, 3>>{
           {"1", "2.5", "decimal(96,18)"},
           {"0.5", "1.0000000000000001", "decimal(96,18)"},
           {"0.5", "9007199254740993", "decimal(96,18)"},
           {"0.5", "1e+21", "decimal(96,18)"},
           {"9.000000000000000001", "1e-20", "decimal(98,20)"}}) {
    const Folder folder(Format::kCsv);
    folder.write("a.csv", fmt::format("v\n{}\n", first));
    const connector::Cursor last = must(folder.run()).cursors.back();
    folder.write("b.csv", fmt::format("v\n{}\n", late));
    EXPECT_THAT(folder.failure(last), HasSubstr(fmt::format("add `v: {}`", cure))) << late;
    EXPECT_TRUE(folder.run(last, {arrow::field("v", must(type_named(cure)))})) << late;
  }
}

TEST(FileSource, EveryNumberArrivesWithItsValueAlsoAfterARestart) {
  const auto property = [] {
    const auto digits = [](int most) {
      return *rc::gen::container<std::string>(*rc::gen::inRange(1, most + 1),
                                              rc::gen::element('0', '1', '7', '9'));
    };
    const int most = *rc::gen::element(3, 9, 25, 90);
    Strings numbers(*rc::gen::inRange(1, 4));
    std::string text;
    for (std::string& number : numbers) {
      number = *rc::gen::element<std::string>("3", "-4") + digits(most);
      if (*rc::gen::arbitrary<bool>()) number += "." + digits(most);
      number += *rc::gen::element<std::string>("", "", "", "e+21", "E-7");
      text += fmt::format("{{\"v\": [{}]}}\n", number);
    }
    const Folder folder(Format::kJson);
    folder.write("a.jsonl", text);
    const Strings rows = must(folder.run()).rows;
    RC_ASSERT(must(folder.run()).rows == rows);
    const auto value_of = [](std::string_view number) {
      return sql::numbers::WrittenDecimal::parse(number)->at_scale(200)->get_str();
    };
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const std::string list = rows[i].substr(6, rows[i].find(']') - 6);
      RC_ASSERT(value_of(replaced(list, '"', "")) == value_of(numbers[i]));
    }
  };
  test::for_all(property, 60);
}

TEST(FileSource, KeysThatAreDataTakeLittleMemoryAtAnyDepth) {
  constexpr int kRows = 10'000;
  // {0} takes 200 values, {1} is new in each row, and {2} takes 1,500.
  for (const char* shape : {
           R"({{"held":{{"w{0}":{{"t{1}":"x{1}"}}}}}})",
           R"({{"a":{{"b":{{"w{0}":[{{"t{1}":"x{1}"}}]}}}}}})",
           R"({{"held":[{{"t{2}":"x{1}"}},{{"u{0}":1}}]}})",
           R"({{"w{0}":{{"t{1}":"x{1}"}}}})",
           R"({{"w{2}":"x{1}"}})",
           R"({{"w{1}":{{"t":"x{1}"}}}})",
       }) {
    std::string text;
    for (int n = 0; n < kRows; ++n) {
      const std::string row = fmt::format(fmt::runtime(shape), n % 200, n, n % 1500);
      text += fmt::format("{{\"id\":{{\"n\":{}}},{}\n", n, row.substr(1));
    }
    const Folder folder(Format::kJson);
    folder.write("a.jsonl", text);
    const auto rows = must(read_table(folder.path("a.jsonl"), "t", {})).rows;
    ASSERT_EQ(rows->num_rows(), kRows) << shape;
    EXPECT_LT(arrow::util::TotalBufferSize(*rows), 16 << 20) << shape;
    for (const int n : {0, 4321, kRows - 1}) {
      const std::string row = json_rows(*rows->Slice(n, 1)).front();
      EXPECT_THAT(row, testing::StartsWith(fmt::format(R"({{"id":{{"n":{}}},)", n))) << shape;
      EXPECT_THAT(row, HasSubstr(fmt::format("\"x{}", n))) << shape;
    }
  }
}

}  // namespace
}  // namespace penstock::sources::file
