#include "sinks/kafka/messages.h"

#include <utility>

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include "avro/encoder.h"
#include "base/text/json.h"
#include "connector/operation.h"

namespace penstock::sinks::kafka {
namespace {

// More than the header, and the framing of a message and its batch.
constexpr std::int64_t kFramingBytes = 128;
constexpr std::size_t kKeyBytesShown = 200;

// Text as it is, NULL as nothing, and the rest as in the payload but with no quotes around it.
void append_key_part(std::string& key, const arrow::Array& column, std::int64_t row) {
  if (column.IsNull(row)) return;
  if (column.type_id() == arrow::Type::STRING) {
    key += static_cast<const arrow::StringArray&>(column).GetView(row);
    return;
  }
  const std::size_t start = key.size();
  append_json_value(key, column, row);
  if (key[start] == '"') key.erase(start, 1).pop_back();
}

std::unexpected<Error> too_large(const Message& message, const Topic& topic) {
  std::string key;
  append_json_string(key, std::string_view(message.key).substr(0, kKeyBytesShown));
  return fail(
      fmt::format("the message with the key {} takes {} bytes, over the limit of {}", key,
                  message.bytes(), topic.max_message_bytes),
      "raise 'message_max_bytes' and the topic's max.message.bytes, or shorten the row in SQL");
}

}  // namespace

std::int64_t Message::bytes() const { return std::ssize(key) + std::ssize(value) + kFramingBytes; }

Result<std::vector<Message>> messages_of(const arrow::RecordBatch& rows, const Topic& topic,
                                         std::optional<std::int32_t> schema_id) {
  const connector::OperationReader operations(rows);
  arrow::ArrayVector key_columns;
  for (const std::string& name : topic.key) key_columns.push_back(rows.GetColumnByName(name));
  std::vector<Message> messages;
  messages.reserve(static_cast<std::size_t>(rows.num_rows()));
  for (std::int64_t row = 0; row < rows.num_rows(); ++row) {
    Message message;
    for (std::size_t part = 0; part < key_columns.size(); ++part) {
      if (part > 0) message.key += ':';
      // A row that was kept from before a change of the SQL may lack the column.
      if (key_columns[part]) append_key_part(message.key, *key_columns[part], row);
    }
    if (schema_id) {
      avro::append_frame(message.value, *schema_id);
      avro::append_row(message.value, rows, row);
    } else {
      append_json_row(message.value, rows, row);
    }
    if (const char operation = operations.at(row); operation != 'i') message.operation = operation;
    if (message.bytes() > topic.max_message_bytes) return too_large(message, topic);
    messages.push_back(std::move(message));
  }
  return messages;
}

}  // namespace penstock::sinks::kafka
