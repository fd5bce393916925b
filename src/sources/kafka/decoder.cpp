#include "sources/kafka/decoder.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/json.h"
#include "base/text/text.h"
#include "formats/json_cells.h"
#include "sql/exec/writer.h"

namespace penstock::sources::consumer {
namespace {

constexpr std::size_t kLongestQuote = 40;

// Null if the object lacks it.
Result<const Cell*> member_of(const Cell& object, std::string_view name) {
  const Cell* found = nullptr;
  for (const Cell& member : object.members) {
    if (member.name == name && std::exchange(found, &member) != nullptr) {
      return fail(fmt::format("it has the key {:?} twice", name));
    }
  }
  return found;
}

Result<std::string_view> operation_of(const Envelope& message, const Cell& object) {
  const Cell* own = TRY(member_of(object, kOperationColumn));
  if (own != nullptr && own->kind != Cell::Kind::kNull) {
    for (const std::string_view known : {"i", "u", "d"}) {
      if (equals_ignoring_case(own->text, known)) return known;
    }
    return fail(fmt::format("its {} is {:?}, not i, u or d", kOperationColumn,
                            own->text.substr(0, kLongestQuote)));
  }
  const std::string_view header = message.operation.value_or("c");
  if (header == "c" || header == "r") return "i";
  if (header == "u" || header == "d") return header;
  return fail(
      fmt::format("its header dbz.op is {:?}, not c, r, u or d", header.substr(0, kLongestQuote)));
}

// A tombstone's key as a JSON object. Any other key is the values as text, joined by colons, as the
// `kafka` sink writes them. Empty if it has too few or too many.
std::string object_of_key(std::string_view key, const std::vector<std::string>& columns) {
  if (key.starts_with('{')) return std::string(key);
  const auto values = columns.size() == 1 ? std::vector{key} : split(key, ':');
  if (key.empty() || values.size() != columns.size() || repair_utf8(key) != key) return {};
  // Avro's framing, and what Kafka Connect's string converter makes of a key.
  if (key.starts_with('\0') || key.starts_with("Struct{")) return {};
  const bool is_json_string = values.size() == 1 && key.starts_with('"') && key.ends_with('"');
  std::string object;
  for (std::size_t i = 0; i < values.size(); ++i) {
    append_json_string(object += i == 0 ? '{' : ',', columns[i]);
    object += ':';
    if (is_json_string) {
      object += key;
    } else if (values[i].empty()) {
      object += "null";
    } else {
      append_json_string(object, values[i]);
    }
  }
  return object + '}';
}

class Decoding {
 public:
  Decoding(const SourceOptions& options, std::span<const Envelope> messages,
           std::map<std::size_t, std::string> problems)
      : options_(options),
        fields_(options.payload),
        messages_(messages),
        documents_(joined()),
        cells_(messages.size() * fields_.size()),
        operations_(messages.size()),
        problems_(std::move(problems)) {}

  Result<Decoded> run(std::int32_t partition) && {
    for (std::size_t i = 0; i < messages_.size(); ++i) {
      if (auto parsed = parse(i); !parsed)
        problems_.try_emplace(i, std::move(parsed).error().message);
    }
    auto columns = payload_columns();
    if (!columns) {
      find_misfits();
      columns = payload_columns();
    }
    if (!columns) return fail(columns.error().problem);

    const std::vector<std::size_t> good = good_messages();
    if (options_.includes_metadata) {
      columns->push_back(TRY(column<std::int32_t>(arrow::int32(), good,
                                                  [&](std::size_t /*i*/) { return partition; })));
      columns->push_back(TRY(column<std::int64_t>(
          arrow::int64(), good, [&](std::size_t i) { return messages_[i].offset; })));
      columns->push_back(
          TRY(column<std::int64_t>(arrow::timestamp(arrow::TimeUnit::MILLI), good,
                                   [&](std::size_t i) { return messages_[i].timestamp_ms; })));
    }
    columns->push_back(TRY(column<std::string_view>(
        arrow::utf8(), good, [&](std::size_t i) { return operations_[i]; })));
    Batch batch{options_.stream,
                arrow::RecordBatch::Make(schema_of(options_), std::ssize(good), *columns)};
    for (const std::size_t i : good) batch.positions.push_back({messages_[i].offset, 0});
    return Decoded{std::move(batch), std::move(problems_)};
  }

 private:
  // Also notes the size of each message's part.
  std::string joined() {
    std::string text;
    for (const Envelope& message : messages_) {
      const std::size_t start = text.size();
      if (message.payload) {
        text += *message.payload;
      } else if (options_.on_tombstone == OnTombstone::kDelete) {
        text += object_of_key(message.key, options_.key);
      }
      sizes_.push_back(text.size() - start);
    }
    return text;
  }

  bool is_skipped(std::size_t i) const {
    return !messages_[i].payload && options_.on_tombstone == OnTombstone::kSkip;
  }

  template <class T, class ValueOf>
  static Result<std::shared_ptr<arrow::Array>> column(const sql::Type& type,
                                                      const std::vector<std::size_t>& chosen,
                                                      ValueOf value_of) {
    sql::Writer<T> writer(type, std::ssize(chosen));
    for (const std::size_t i : chosen) {
      const std::optional<T> value = value_of(i);
      value ? writer.append(*value) : writer.append_null();
    }
    return TRY(writer.finish()).array();
  }

  const Cell*& cell(std::size_t message, std::size_t field) {
    return cells_[(message * fields_.size()) + field];
  }

  Result<> parse(std::size_t i) {
    const Envelope& message = messages_[i];
    if (!message.payload) return is_skipped(i) ? Result<>() : parse_tombstone(i);
    const auto object = documents_.read(sizes_[i]);
    if (!object) return fail("it " + object.error().message);
    operations_[i] = TRY(operation_of(message, **object));
    for (std::size_t field = 0; field < fields_.size(); ++field) {
      cell(i, field) = TRY(member_of(**object, fields_[field]->name()));
    }
    return {};
  }

  Result<> parse_tombstone(std::size_t i) {
    if (options_.on_tombstone != OnTombstone::kDelete) {
      return fail("it has no payload (a tombstone)");
    }
    const auto unusable = [&] {
      return fail(fmt::format("it is a tombstone, and its key {:?} does not give primary_key",
                              messages_[i].key.substr(0, kLongestQuote)));
    };
    const auto parsed = documents_.read(sizes_[i]);
    if (!parsed) return unusable();
    const Cell* object = *parsed;
    // Kafka Connect wraps a key that it writes with its schema.
    const Cell* wrapped = TRY(member_of(*object, "payload"));
    if (wrapped != nullptr && wrapped->kind == Cell::Kind::kObject &&
        TRY(member_of(*object, "schema")) != nullptr) {
      object = wrapped;
    }
    for (std::size_t field = 0; field < fields_.size(); ++field) {
      const std::string& name = fields_[field]->name();
      if (!std::ranges::contains(options_.key, name)) continue;
      const Cell* value = cell(i, field) = TRY(member_of(*object, name));
      if (value == nullptr || value->kind == Cell::Kind::kNull) return unusable();
    }
    operations_[i] = "d";
    return {};
  }

  std::vector<std::size_t> good_messages() const {
    std::vector<std::size_t> good;
    for (std::size_t i = 0; i < messages_.size(); ++i) {
      if (!problems_.contains(i) && !is_skipped(i)) good.push_back(i);
    }
    return good;
  }

  Fitted<arrow::ArrayVector> payload_columns() {
    const std::vector<std::size_t> good = good_messages();
    std::vector<const Cell*> cells(good.size());
    arrow::ArrayVector columns;
    for (std::size_t field = 0; field < fields_.size(); ++field) {
      for (std::size_t row = 0; row < good.size(); ++row) cells[row] = cell(good[row], field);
      auto made = make_column(cells, fields_[field]->type(), /*is_declared=*/true);
      if (!made) return std::unexpected(std::move(made).error());
      columns.push_back(*std::move(made));
    }
    return columns;
  }

  // A column tells only of its first misfit, so each cell is tried alone.
  void find_misfits() {
    for (const std::size_t i : good_messages()) {
      for (std::size_t field = 0; field < fields_.size(); ++field) {
        const auto made =
            make_column({&cell(i, field), 1}, fields_[field]->type(), /*is_declared=*/true);
        if (made) continue;
        problems_[i] = fmt::format("in '{}', {}", fields_[field]->name(), made.error().problem);
        break;
      }
    }
  }

  const SourceOptions& options_;
  const arrow::FieldVector& fields_;
  std::span<const Envelope> messages_;
  std::vector<std::size_t> sizes_;  // Before the documents, which fill it.
  Documents documents_;
  std::vector<const Cell*> cells_;
  std::vector<std::string_view> operations_;
  std::map<std::size_t, std::string> problems_;
};

}  // namespace

std::shared_ptr<arrow::Schema> schema_of(const SourceOptions& options) {
  arrow::FieldVector fields = options.payload;
  if (options.includes_metadata) {
    fields.push_back(arrow::field("__kafka_partition", arrow::int32()));
    fields.push_back(arrow::field("__kafka_offset", arrow::int64()));
    fields.push_back(arrow::field("__kafka_timestamp", arrow::timestamp(arrow::TimeUnit::MILLI)));
  }
  fields.push_back(arrow::field(std::string(kOperationColumn), arrow::utf8()));
  return arrow::schema(std::move(fields));
}

Result<Decoded> decode(const SourceOptions& options, std::int32_t partition,
                       std::span<const Envelope> messages, std::stop_token stop) {
  if (!options.avro) return Decoding(options, messages, {}).run(partition);
  AvroMessages avro(*options.avro, std::move(stop));
  std::vector<Envelope> as_json(std::from_range, messages);
  std::vector<std::string> texts(messages.size());
  std::map<std::size_t, std::string> problems;
  for (auto&& [i, message, text] : std::views::zip(std::views::iota(0UZ), as_json, texts)) {
    const bool needs_key =
        options.on_tombstone == OnTombstone::kDelete && message.key.starts_with('\0');
    if (!message.payload && !needs_key) continue;
    auto json =
        TRY(message.payload ? avro.value_as_json(*message.payload) : avro.key_as_json(message.key));
    if (!json) problems[i] = json.error().message;
    text = std::move(json).value_or("");
    (message.payload ? *message.payload : message.key) = text;
  }
  return Decoding(options, as_json, std::move(problems)).run(partition);
}

}  // namespace penstock::sources::consumer
