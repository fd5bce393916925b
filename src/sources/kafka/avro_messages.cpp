#include "sources/kafka/avro_messages.h"

#include <array>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "avro/decoder.h"
#include "base/retry.h"
#include "kafka/registry_setting.h"

namespace penstock::sources::consumer {
namespace {

constexpr std::array kOverrideKeys{
    config::Key{"from", config::Kind::kInteger, config::Use::kRequired, "the id that messages have",
                "", 0, INT32_MAX},
    config::Key{"to", config::Kind::kInteger, config::Use::kRequired,
                "the id of the schema to read them with", "", 0, INT32_MAX}};

std::map<std::int32_t, std::int32_t> read_id_overrides(const config::NodeContext& node) {
  std::map<std::int32_t, std::int32_t> overrides;
  const config::Yaml* list = node.settings.yaml("schema_id_overrides");
  if (list == nullptr) return overrides;
  if (list->kind != config::Yaml::Kind::kList) {
    node.diagnostics.error(list->text.span, "'schema_id_overrides' must be a list",
                           "write [{from: 1, to: 2}]");
  }
  for (const config::Yaml& item : list->items) {
    const auto pair = config::Settings::read(item, kOverrideKeys, "this override", item.text.span,
                                             node.diagnostics);
    overrides.emplace(pair.integer("from").value_or(0), pair.integer("to").value_or(0));
  }
  return overrides;
}

Result<arrow::FieldVector> ask_for_columns(const config::NodeContext& node, AvroOptions& options) {
  const std::string& topic = options.topic;
  const auto ask = [&] { return options.registry->latest(topic, {}); };
  const auto latest =
      TRY(node.is_patient ? retry(node.settings.owner(), node.log, {}, ask) : ask());
  if (!latest) {
    return fail(
        fmt::format("the schema registry at {} has no subject '{}-value'",
                    options.registry->origin(), topic),
        "start the topic's producer first, or list the columns and their types under `schema`");
  }
  options.reader = *latest;
  return during(avro::columns_of(*latest->schema, avro::Maps::kAsMaps),
                [&] { return fmt::format("the schema of '{}-value'", topic); });
}

}  // namespace

std::optional<AvroOptions> read_avro_options(const config::NodeContext& node,
                                             const kafka::Cluster& cluster,
                                             const std::string& topic,
                                             arrow::FieldVector& payload) {
  const config::Settings& settings = node.settings;
  AvroOptions options{
      .registry = kafka::read_registry(node, cluster),
      .topic = topic,
      .id_overrides = read_id_overrides(node),
      .stops_at_new_fields = settings.boolean("validate_writer_schema_ordering").value_or(true)};
  if (!payload.empty()) return options;
  if (node.offline) {
    node.diagnostics.warning(
        settings.where(),
        fmt::format("the columns of {} are in its schema registry", settings.owner()),
        "offline and without a `schema`, what reads it is not checked");
  }
  if (!options.registry) return std::nullopt;
  auto columns = ask_for_columns(node, options);
  if (!columns) {
    std::string hint = std::exchange(columns.error().hint, {});
    node.diagnostics.error(settings.span("topic"), columns.error().describe(), std::move(hint));
    return std::nullopt;
  }
  payload = *std::move(columns);
  return options;
}

Result<Result<std::string>> AvroMessages::value_as_json(std::string_view value) {
  return as_json(value, options_.reader.schema.get());
}

Result<Result<std::string>> AvroMessages::key_as_json(std::string_view key) {
  return as_json(key, nullptr);
}

Result<> AvroMessages::check_loses_no_field(std::int32_t id, const avro::Schema& writer) {
  const avro::Schema& reader = *options_.reader.schema;
  const auto field = avro::unread_field(writer, reader);
  if (!field) return {};
  // The field may be one that has been dropped. But a newer version also has a lower id, if another
  // subject had it first.
  if (id < options_.reader.id) {
    const auto latest = TRY(options_.registry->latest(options_.topic, stop_));
    if (!latest || !avro::unread_field(*latest->schema, reader)) return {};
  }
  return fail(
      fmt::format("messages now have schema {}, whose new field '{}' would be lost", id, *field),
      "start the pipeline again, which takes the newest schema; to go on without new fields, set "
      "`validate_writer_schema_ordering: false`");
}

Result<Result<std::string>> AvroMessages::as_json(std::string_view message,
                                                  const avro::Schema* reader) {
  const auto bad = [](std::string problem) {
    return Result<Result<std::string>>(std::in_place, fail(std::move(problem)));
  };
  auto id = avro::take_frame(message);
  if (!id)
    return bad("it is not Avro with a schema id; JSON needs `data_format: json` and a `schema`");
  if (options_.id_overrides.contains(*id)) id = options_.id_overrides.at(*id);
  auto writer = writers_.find(*id);
  if (writer == writers_.end()) {
    writer = writers_.emplace(*id, TRY(options_.registry->find(*id, stop_))).first;
    if (reader != nullptr && writer->second && options_.stops_at_new_fields)
      TRY(check_loses_no_field(*id, **writer->second));
  }
  if (!writer->second)
    return bad(fmt::format("it has schema {}, and {}", *id, writer->second.error().message));
  std::string json;
  auto read = avro::append_as_json(json, message, **writer->second, reader);
  if (read && !message.empty()) read = fail("bytes are left over");
  if (!read) return bad(fmt::format("it does not fit schema {}: {}", *id, read.error().describe()));
  return Result<Result<std::string>>(std::in_place, std::move(json));
}

}  // namespace penstock::sources::consumer
