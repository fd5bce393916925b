#include "sources/kafka/kafka_source.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "config/secrets.h"
#include "formats/column_types.h"
#include "formats/declared_schema.h"
#include "kafka/client.h"
#include "kafka/registry_setting.h"
#include "sources/kafka/decoder.h"
#include "sources/kafka/group.h"
#include "sources/kafka/partition_reader.h"

namespace penstock::sources {
namespace {

using config::Key;
using config::Kind;
using config::Use;
using connector::NodeContext;
using consumer::OnTombstone;
using consumer::SourceOptions;
using std::chrono::seconds;

constexpr seconds kUsualSessionTimeout{20};
constexpr seconds kLongestSessionTimeout{300};
constexpr std::size_t kBufferBytes = std::size_t{2} << 20U;
constexpr std::string_view kAlwaysResolved = "Avro fields are always matched by their names";

constexpr std::array kKeys{
    Key{"topic", Kind::kText, Use::kRequired, "the topic to read"},
    Key{"secret_name", Kind::kText, Use::kRequired, "the secret that names the brokers"},
    Key{"data_format", Kind::kChoice, Use::kOptional,
        "how messages are written; avro (json with a `schema`) by default", "json avro"},
    Key{"schema", Kind::kMap, Use::kOptional,
        "the columns and their types, which json needs and avro takes from its registry"},
    Key{"starting_offsets", Kind::kChoice, Use::kOptional,
        "where a new group starts; earliest by default", "earliest latest"},
    Key{"include_metadata", Kind::kBoolean, Use::kOptional,
        "whether rows get their partition, offset and timestamp; false by default"},
    Key{"group_id", Kind::kText, Use::kOptional,
        "the consumer group; penstock.PIPELINE.SOURCE by default"},
    Key{"session_timeout", Kind::kDuration, Use::kOptional,
        "how long a silent worker keeps its partitions; 20s by default"},
    Key{"on_error", Kind::kChoice, Use::kOptional, "what a bad message does; stop by default",
        "stop dead_letter"},
    Key{"dead_letter_topic", Kind::kText, Use::kOptional,
        "the topic that takes bad messages under on_error: dead_letter"},
    Key{"on_tombstone", Kind::kChoice, Use::kOptional,
        "what a message with no payload does; stop by default", "stop skip delete dead_letter"},
    Key{"batch_flush_interval", Kind::kDuration, Use::kOptional,
        "how long messages wait for a fuller batch; 0 by default"},
    Key{"parallelism", Kind::kAny, Use::kStray, "each partition has a thread of its own"},
    kafka::kRegistryKey,
    Key{"validate_writer_schema_ordering", Kind::kBoolean, Use::kOptional,
        "whether an Avro message with a field that is newer than the start stops it; true by "
        "default"},
    Key{"schema_id_overrides", Kind::kAny, Use::kOptional,
        "a list of {from, to}: Avro messages with the one schema id are read with the other"},
    Key{"skip_schema_resolution", Kind::kAny, Use::kStray, kAlwaysResolved},
    Key{"skip_schema_resolution_for_reader_schema_ids", Kind::kAny, Use::kStray, kAlwaysResolved},
};

class TopicPartition final : public connector::Partition {
 public:
  TopicPartition(const SourceOptions& options, const connector::SourceShape& shape,
                 std::int32_t partition, std::int64_t first_offset, Log log)
      : options_(options),
        shape_(shape),
        partition_(partition),
        first_offset_(first_offset),
        log_(std::move(log)) {}

  const connector::SourceShape& shape() const override { return shape_; }

  Result<connector::SourceBounds> locate(const connector::ScanFilter& /*filter*/,
                                         std::stop_token stop) override {
    connector::SourceBounds bounds{consumer::cursor_through(first_offset_ - 1), first_offset_ - 1};
    // Offsets mean nothing in a topic that was created anew, or in another cluster's.
    const auto client = TRY(kafka::Client::open(RD_KAFKA_CONSUMER, options_.cluster, {}));
    const std::string id = TRY(client.topic_id(options_.topic, partition_, stop));
    if (!id.empty()) bounds.start.identity = "the topic with id " + id;
    return bounds;
  }

  Result<connector::Cursor> surviving(const connector::Cursor& cursor,
                                      std::stop_token /*stop*/) override {
    return cursor;
  }

  std::unique_ptr<connector::Reader> read(connector::ReadRequest request) override {
    return consumer::read_partition(options_, partition_, request, log_);
  }

 private:
  const SourceOptions& options_;
  const connector::SourceShape& shape_;
  std::int32_t partition_;
  std::int64_t first_offset_;
  Log log_;
};

class Topic final : public connector::PartitionedSource {
 public:
  explicit Topic(SourceOptions options)
      : options_(std::move(options)),
        shape_{.schema = consumer::schema_of(options_),
               .unit_name = "offset",
               .definition = "kafka " + options_.topic,
               .location = options_.cluster.brokers} {
    for (const auto& column : options_.payload) {
      shape_.definition += fmt::format(" {}:{}", column->name(), name_of_type(column->type()));
      if (options_.on_tombstone == OnTombstone::kDelete &&
          !std::ranges::contains(options_.key, column->name())) {
        shape_.left_out_of_deletes.push_back(column->name());
      }
    }
  }

  const connector::SourceShape& shape() const override { return shape_; }

  Result<connector::SourceBounds> locate(const connector::ScanFilter& /*filter*/,
                                         std::stop_token stop) override {
    const kafka::Client client = TRY(connect());
    TRY(consumer::partitions_of(client, options_.topic, stop));
    if (options_.dead_letter_topic) {
      TRY(consumer::partitions_of(client, *options_.dead_letter_topic, stop));
    }
    return connector::SourceBounds{.last_unit = -1};
  }

  Result<connector::PartitionIds> partitions(std::stop_token stop) override {
    return consumer::partitions_of(TRY(connect()), options_.topic, stop);
  }

  std::string name_of(std::int32_t partition) const override {
    return fmt::format("{}/{}", options_.topic, partition);
  }

  std::unique_ptr<connector::Partition> open(std::int32_t partition, std::int64_t first_offset,
                                             const Log& log) const override {
    return std::make_unique<TopicPartition>(options_, shape_, partition, first_offset, log);
  }

  Result<std::unique_ptr<connector::Membership>> join() const override {
    return consumer::join_group(options_);
  }

  std::vector<std::string> explain(const sql::Condition& /*wanted*/) const override {
    return {fmt::format("topic '{}', in group '{}'", options_.topic, options_.group)};
  }

 private:
  Result<kafka::Client> connect() const {
    return kafka::Client::open(RD_KAFKA_CONSUMER, options_.cluster, {});
  }

  SourceOptions options_;
  connector::SourceShape shape_;
};

std::string read_topic(const NodeContext& context, std::string_view key) {
  const config::Text* text = context.settings.text(key);
  if (text == nullptr) return {};
  const std::string& topic = text->value;
  if (!kafka::fits_topic_name(topic)) {
    context.diagnostics.error(
        text->span, fmt::format("{:?} is not a topic's name", topic),
        fmt::format("name one topic, in up to {} letters, digits, '.', '_' and '-'",
                    kafka::kLongestTopicName));
  }
  return topic;
}

// False if its columns are not known.
bool read_payload(const NodeContext& context, SourceOptions& options) {
  const config::Settings& settings = context.settings;
  auto columns = read_schema(context);
  if (!columns) return false;
  if (settings.text_or("data_format", settings.yaml("schema") != nullptr ? "json" : "avro") ==
      "avro") {
    options.avro = consumer::read_avro_options(context, options.cluster, options.topic, *columns);
    if (!options.avro) return false;
  }
  std::erase_if(*columns, [](const auto& column) { return column->name() == kOperationColumn; });
  options.payload = *std::move(columns);
  if (!options.payload.empty()) return true;
  context.diagnostics.error(
      settings.span("schema"),
      options.avro ? "its messages have no columns" : "JSON messages need a `schema`",
      "list the columns and their types, such as `id: string`");
  return false;
}

// The groups of a file's sources.
using Groups = std::set<std::string>;

void read_group(const NodeContext& context, SourceOptions& options, Groups& groups) {
  const config::Settings& settings = context.settings;
  options.group =
      settings.text_or("group_id", fmt::format("penstock.{}.{}", context.pipeline, context.name));
  if (options.group.empty()) {
    context.diagnostics.error(settings.span("group_id"), "the group's id is empty",
                              "give one, or remove the key");
  } else if (!groups.insert(options.group).second) {
    context.diagnostics.error(
        settings.span("group_id"),
        "another source is in this group, so each would get only some partitions",
        "give each source its own group, or remove the key");
  }
  const auto timeout = settings.duration("session_timeout").value_or(kUsualSessionTimeout);
  if (timeout < seconds(1) || timeout > kLongestSessionTimeout) {
    context.diagnostics.error(settings.span("session_timeout"),
                              "session_timeout must be from 1s to 5m");
  }
  options.session_timeout = timeout;
}

void read_dead_letters(const NodeContext& context, SourceOptions& options) {
  const config::Settings& settings = context.settings;
  const bool has_topic = settings.text("dead_letter_topic") != nullptr;
  if (has_topic != (settings.text_or("on_error", "") == "dead_letter")) {
    context.diagnostics.error(settings.span(has_topic ? "dead_letter_topic" : "on_error"),
                              "`on_error: dead_letter` and `dead_letter_topic` go together",
                              "set both, or neither");
  }
  if (!has_topic) return;
  options.dead_letter_topic = read_topic(context, "dead_letter_topic");
  if (options.dead_letter_topic == options.topic) {
    context.diagnostics.error(settings.span("dead_letter_topic"),
                              "bad messages would be read again without end", "name another topic");
  }
}

void read_tombstones(const NodeContext& context, SourceOptions& options) {
  const config::Settings& settings = context.settings;
  for (const auto& column : settings.list("primary_key")) options.key.push_back(column.value);
  // Even with a topic for dead letters, since one that is put aside leaves a deleted row in the
  // sinks.
  const std::string choice = settings.text_or("on_tombstone", "stop");
  const Span span = settings.span("on_tombstone");
  if (choice == "skip") {
    options.on_tombstone = OnTombstone::kSkip;
  } else if (choice == "dead_letter") {
    options.on_tombstone = OnTombstone::kDeadLetter;
    if (options.dead_letter_topic) return;
    context.diagnostics.error(span, "there is no topic for dead letters",
                              "set `on_error: dead_letter` and `dead_letter_topic`");
  } else if (choice == "delete") {
    const auto is_in_payload = [&](const std::string& name) {
      return std::ranges::contains(options.payload, name, &arrow::Field::name);
    };
    if (!options.key.empty() && std::ranges::all_of(options.key, is_in_payload)) {
      options.on_tombstone = OnTombstone::kDelete;
      return;
    }
    context.diagnostics.error(span, "to delete by a message's key, the source needs a primary_key",
                              "name the columns of `schema` that the key holds, in its order");
  }
}

std::unique_ptr<connector::Source> make_source(const NodeContext& context, Groups& groups) {
  const config::Settings& settings = context.settings;
  if (context.job) {
    context.diagnostics.error(
        settings.span("type"),
        fmt::format("a job must end, and the topic of source '{}' has no end", context.name),
        "remove `job: true`, and stop the pipeline once its lag is 0");
  }
  SourceOptions options{.stream = context.name,
                        .topic = read_topic(context, "topic"),
                        .starts_at_latest = settings.text_or("starting_offsets", "") == "latest",
                        .includes_metadata = settings.boolean("include_metadata").value_or(false),
                        .linger = settings.duration("batch_flush_interval").value_or(seconds(0)),
                        .buffer_bytes = context.resources.scaled(kBufferBytes)};
  read_group(context, options, groups);
  read_dead_letters(context, options);
  if (auto cluster = config::read_secret<kafka::Cluster>(context)) {
    options.cluster = *std::move(cluster);
  }
  if (!read_payload(context, options)) return nullptr;
  read_tombstones(context, options);
  if (!consumer::schema_of(options)->HasDistinctFieldNames()) {
    context.diagnostics.error(settings.span("include_metadata"),
                              "`schema` has a column that `include_metadata` adds",
                              "remove the __kafka_ columns from `schema`");
    return nullptr;
  }
  return std::make_unique<Topic>(std::move(options));
}

}  // namespace

connector::SourceType kafka_source(std::shared_ptr<kafka::Routes> routes) {
  return {.name = "kafka",
          .keys = {kKeys.begin(), kKeys.end()},
          .make = [groups = std::make_shared<Groups>(),
                   routes = std::move(routes)](const NodeContext& context) {
            routes->add_source(context);
            return make_source(context, *groups);
          }};
}

}  // namespace penstock::sources
