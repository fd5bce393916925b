#include "sinks/s3/parquet_file.h"

#include <algorithm>
#include <utility>

#include <arrow/array.h>
#include <arrow/io/memory.h>
#include <arrow/table.h>
#include <parquet/arrow/writer.h>
#include <parquet/properties.h>

#include "base/text/json.h"
#include "sql/exec/writer.h"
#include "sql/numbers/rules.h"

namespace penstock::sinks {
namespace {

using arrow::Type;

constexpr int kMostDecimalDigits = 38;
constexpr std::int64_t kRowGroupRows = 128 << 10;

bool is_written_as_text(const arrow::Array& column) {
  const sql::Type& type = column.type();
  // A reader refuses a whole file for one ill-formed character.
  if (type->id() == Type::STRING)
    return !static_cast<const arrow::StringArray&>(column).ValidateUTF8().ok();
  if (type->id() == Type::STRUCT) return type->num_fields() == 0;
  if (sql::is_decimal(type)) {
    const auto [precision, scale] = sql::numbers::size_of(type);
    return precision > kMostDecimalDigits || scale < 0;
  }
  return sql::is_big(type) || type->id() == Type::NA || type->id() == Type::DURATION ||
         type->id() == Type::INTERVAL_MONTH_DAY_NANO;
}

Result<sql::ArrayPtr> as_text(const arrow::Array& column) {
  sql::Writer<std::string_view> texts(arrow::utf8(), column.length());
  for (std::int64_t row = 0; row < column.length(); ++row) {
    if (column.IsNull(row)) {
      texts.append_null();
    } else {
      texts.append(unquoted_text(column, row));
    }
  }
  return TRY(texts.finish()).array();
}

Result<sql::ArrayPtr> as_written(const sql::ArrayPtr& column) {
  if (is_written_as_text(*column)) return as_text(*column);
  if (!arrow::is_nested(column->type_id())) return column;
  const auto data = column->data()->Copy();
  arrow::FieldVector fields = data->type->fields();
  for (std::size_t i = 0; i < fields.size(); ++i) {
    data->child_data[i] = TRY(as_written(arrow::MakeArray(data->child_data[i])))->data();
    fields[i] = fields[i]->WithType(data->child_data[i]->type);
  }
  switch (data->type->id()) {
    case Type::STRUCT:
      data->type = arrow::struct_(fields);
      break;
    case Type::MAP:
      data->type = TRY(arrow::MapType::Make(fields.front()));
      break;
    case Type::LARGE_LIST:
      data->type = arrow::large_list(fields.front());
      break;
    default:
      data->type = arrow::list(fields.front());
  }
  return arrow::MakeArray(data);
}

}  // namespace

Result<std::shared_ptr<arrow::Buffer>> parquet_file_of(const arrow::RecordBatch& rows) {
  arrow::FieldVector fields;
  arrow::ArrayVector columns;
  for (int i = 0; i < rows.num_columns(); ++i) {
    columns.push_back(TRY(as_written(rows.column(i))));
    fields.push_back(arrow::field(rows.column_name(i), columns.back()->type()));
  }
  const auto file = TRY(arrow::io::BufferOutputStream::Create());
  const auto properties = parquet::WriterProperties::Builder()
                              .compression(parquet::Compression::ZSTD)
                              ->enable_page_checksum()
                              ->build();
  TRY(parquet::arrow::WriteTable(
      *arrow::Table::Make(arrow::schema(fields), columns, rows.num_rows()),
      arrow::default_memory_pool(), file, kRowGroupRows, properties));
  return TRY(file->Finish());
}

}  // namespace penstock::sinks
