#include "sources/kafka/kafka_source.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "config/secrets.h"
#include "engine/key_deletes.h"
#include "sources/file/column_types.h"
#include "sources/file/declared_schema.h"
#include "sources/kafka/decoder.h"
#include "sources/kafka/group.h"
#include "sources/kafka/partition_reader.h"

namespace penstock::sources {
namespace {

using config::Key;
using config::Kind;
using config::Use;
using consumer::OnTombstone;
using consumer::Subscription;
using engine::NodeContext;
using std::chrono::seconds;

constexpr seconds kUsualSessionTimeout{20};
constexpr seconds kLongestSessionTimeout{300};
constexpr std::size_t kBufferBytes = std::size_t{2} << 20U;
constexpr std::size_t kLongestTopic = 249;
constexpr std::string_view kNoAvro = "it is for Avro; use `data_format: json` with a `schema`";

constexpr std::array kKeys{
    Key{"topic", Kind::kText, Use::kRequired, "the topic to read"},
    Key{"secret_name", Kind::kText, Use::kRequired, "the secret that names the brokers"},
    Key{"data_format", Kind::kChoice, Use::kOptional,
        "how messages are written; json by default, and avro is refused", "json avro"},
    Key{"schema", Kind::kMap, Use::kOptional, "the columns and their types; json needs it"},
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
    Key{"validate_writer_schema_ordering", Kind::kAny, Use::kUnsupported, kNoAvro},
    Key{"schema_id_overrides", Kind::kAny, Use::kUnsupported, kNoAvro},
    Key{"skip_schema_resolution", Kind::kAny, Use::kUnsupported, kNoAvro},
    Key{"skip_schema_resolution_for_reader_schema_ids", Kind::kAny, Use::kUnsupported, kNoAvro},
};

class TopicPartition final : public engine::Partition {
 public:
  TopicPartition(const Subscription& subscription, const engine::SourceShape& shape,
                 std::int32_t partition, std::int64_t first_offset, Log log)
      : subscription_(subscription),
        shape_(shape),
        partition_(partition),
        first_offset_(first_offset),
        log_(std::move(log)) {}

  const engine::SourceShape& shape() const override { return shape_; }

  Result<engine::Extent> locate(const engine::ScanFilter& /*filter*/,
                                std::stop_token stop) override {
    engine::Extent extent{consumer::cursor_through(first_offset_ - 1), first_offset_ - 1};
    // Offsets mean nothing in a topic that was created anew, or in another cluster's.
    const auto client = TRY(kafka::Client::open(RD_KAFKA_CONSUMER, subscription_.cluster, {}));
    const std::string id = TRY(client.topic_id(subscription_.topic, partition_, stop));
    if (!id.empty()) extent.start.identity = "the topic with id " + id;
    return extent;
  }

  Result<engine::Cursor> surviving(const engine::Cursor& cursor,
                                   std::stop_token /*stop*/) override {
    return cursor;
  }

  std::unique_ptr<engine::Reader> read(engine::ReadRequest request) override {
    return consumer::read_partition(subscription_, partition_, request, log_);
  }

 private:
  const Subscription& subscription_;
  const engine::SourceShape& shape_;
  std::int32_t partition_;
  std::int64_t first_offset_;
  Log log_;
};

class Topic final : public engine::PartitionedSource, public engine::KeyDeleter {
 public:
  explicit Topic(Subscription subscription)
      : subscription_(std::move(subscription)),
        shape_{.schema = consumer::schema_of(subscription_),
               .unit_name = "offset",
               .definition = "kafka " + subscription_.topic,
               .location = subscription_.cluster.brokers} {
    for (const auto& column : subscription_.payload) {
      shape_.definition +=
          fmt::format(" {}:{}", column->name(), file::name_of_type(column->type()));
    }
  }

  const engine::SourceShape& shape() const override { return shape_; }

  Result<engine::Extent> locate(const engine::ScanFilter& /*filter*/,
                                std::stop_token stop) override {
    const kafka::Client client = TRY(connect());
    TRY(consumer::partitions_of(client, subscription_.topic, stop));
    if (subscription_.dead_letter_topic) {
      TRY(consumer::partitions_of(client, *subscription_.dead_letter_topic, stop));
    }
    return engine::Extent{.last_unit = -1};
  }

  Result<engine::PartitionIds> partitions(std::stop_token stop) override {
    return consumer::partitions_of(TRY(connect()), subscription_.topic, stop);
  }

  std::string name_of(std::int32_t partition) const override {
    return fmt::format("{}/{}", subscription_.topic, partition);
  }

  std::unique_ptr<engine::Partition> open(std::int32_t partition, std::int64_t first_offset,
                                          const Log& log) const override {
    return std::make_unique<TopicPartition>(subscription_, shape_, partition, first_offset, log);
  }

  Result<std::unique_ptr<engine::Membership>> join() const override {
    return consumer::join_group(subscription_);
  }

  std::vector<std::string> explain(const sql::Condition& /*wanted*/) const override {
    return {fmt::format("topic '{}', in group '{}'", subscription_.topic, subscription_.group)};
  }

  std::vector<std::string> columns_left_out() const override {
    if (subscription_.on_tombstone != OnTombstone::kDelete) return {};
    std::vector<std::string> names = arrow::Schema(subscription_.payload).field_names();
    std::erase_if(names,
                  [&](const auto& name) { return std::ranges::contains(subscription_.key, name); });
    return names;
  }

 private:
  Result<kafka::Client> connect() const {
    return kafka::Client::open(RD_KAFKA_CONSUMER, subscription_.cluster, {});
  }

  Subscription subscription_;
  engine::SourceShape shape_;
};

std::string read_topic(const NodeContext& context, std::string_view key) {
  const config::Text* text = context.settings.text(key);
  if (text == nullptr) return {};
  const auto is_legal = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           c == '_' || c == '-';
  };
  const std::string& topic = text->value;
  if (topic.empty() || topic.size() > kLongestTopic || !std::ranges::all_of(topic, is_legal)) {
    context.diagnostics.error(text->span, fmt::format("{:?} is not a topic's name", topic),
                              "name one topic, in up to 249 letters, digits, '.', '_' and '-'");
  }
  return topic;
}

// Empty after a mistake.
std::optional<arrow::FieldVector> read_payload(const NodeContext& context) {
  const config::Settings& settings = context.settings;
  const std::string format = settings.text_or("data_format", "");
  const bool has_schema = settings.yaml("schema") != nullptr;
  if (format == "avro" || (format.empty() && !has_schema)) {
    context.diagnostics.error(
        settings.span("data_format"),
        format.empty() ? "`avro` messages, which a source without `schema` reads, are not supported"
                       : "`avro` messages are not supported",
        "use `data_format: json`, and list the columns and their types under `schema`");
    return std::nullopt;
  }
  auto columns = file::read_schema(context);
  if (!columns) return std::nullopt;
  std::erase_if(*columns, [](const auto& column) { return column->name() == kOperationColumn; });
  if (columns->empty()) {
    context.diagnostics.error(settings.span("schema"), "JSON messages need a `schema`",
                              "list the columns and their types, such as `id: string`");
    return std::nullopt;
  }
  return columns;
}

// The groups of a file's sources.
using Groups = std::set<std::string>;

void read_group(const NodeContext& context, Subscription& subscription, Groups& groups) {
  const config::Settings& settings = context.settings;
  subscription.group =
      settings.text_or("group_id", fmt::format("penstock.{}.{}", context.pipeline, context.name));
  if (subscription.group.empty()) {
    context.diagnostics.error(settings.span("group_id"), "the group's id is empty",
                              "give one, or remove the key");
  } else if (!groups.insert(subscription.group).second) {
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
  subscription.session_timeout = timeout;
}

void read_dead_letters(const NodeContext& context, Subscription& subscription) {
  const config::Settings& settings = context.settings;
  const bool has_topic = settings.text("dead_letter_topic") != nullptr;
  if (has_topic != (settings.text_or("on_error", "") == "dead_letter")) {
    context.diagnostics.error(settings.span(has_topic ? "dead_letter_topic" : "on_error"),
                              "`on_error: dead_letter` and `dead_letter_topic` go together",
                              "set both, or neither");
  }
  if (!has_topic) return;
  subscription.dead_letter_topic = read_topic(context, "dead_letter_topic");
  if (subscription.dead_letter_topic == subscription.topic) {
    context.diagnostics.error(settings.span("dead_letter_topic"),
                              "bad messages would be read again without end", "name another topic");
  }
}

void read_tombstones(const NodeContext& context, Subscription& subscription) {
  const config::Settings& settings = context.settings;
  for (const auto& column : settings.list("primary_key")) subscription.key.push_back(column.value);
  // Even with a topic for dead letters, since one that is put aside leaves a deleted row in the
  // sinks.
  const std::string choice = settings.text_or("on_tombstone", "stop");
  const Span span = settings.span("on_tombstone");
  if (choice == "skip") {
    subscription.on_tombstone = OnTombstone::kSkip;
  } else if (choice == "dead_letter") {
    subscription.on_tombstone = OnTombstone::kDeadLetter;
    if (subscription.dead_letter_topic) return;
    context.diagnostics.error(span, "there is no topic for dead letters",
                              "set `on_error: dead_letter` and `dead_letter_topic`");
  } else if (choice == "delete") {
    const auto is_in_payload = [&](const std::string& name) {
      return std::ranges::contains(subscription.payload, name, &arrow::Field::name);
    };
    if (!subscription.key.empty() && std::ranges::all_of(subscription.key, is_in_payload)) {
      subscription.on_tombstone = OnTombstone::kDelete;
      return;
    }
    context.diagnostics.error(span, "to delete by a message's key, the source needs a primary_key",
                              "name the columns of `schema` that the key holds, in its order");
  }
}

std::unique_ptr<engine::Source> make_source(const NodeContext& context, Groups& groups) {
  const config::Settings& settings = context.settings;
  if (context.job) {
    context.diagnostics.error(
        settings.span("type"),
        fmt::format("a job must end, and the topic of source '{}' has no end", context.name),
        "remove `job: true`, and stop the pipeline once its lag is 0");
  }
  Subscription subscription{
      .stream = context.name,
      .topic = read_topic(context, "topic"),
      .starts_at_latest = settings.text_or("starting_offsets", "") == "latest",
      .includes_metadata = settings.boolean("include_metadata").value_or(false),
      .linger = settings.duration("batch_flush_interval").value_or(seconds(0)),
      .buffer_bytes = context.resources.scaled(kBufferBytes)};
  read_group(context, subscription, groups);
  read_dead_letters(context, subscription);
  if (auto cluster = config::read_secret<kafka::Cluster>(context)) {
    subscription.cluster = *std::move(cluster);
  }
  auto payload = read_payload(context);
  if (!payload) return nullptr;
  subscription.payload = *std::move(payload);
  read_tombstones(context, subscription);
  if (!consumer::schema_of(subscription)->HasDistinctFieldNames()) {
    context.diagnostics.error(settings.span("include_metadata"),
                              "`schema` has a column that `include_metadata` adds",
                              "remove the __kafka_ columns from `schema`");
    return nullptr;
  }
  return std::make_unique<Topic>(std::move(subscription));
}

}  // namespace

engine::SourceType kafka_source(std::shared_ptr<kafka::Routes> routes) {
  return {.name = "kafka",
          .keys = {kKeys.begin(), kKeys.end()},
          .make = [groups = std::make_shared<Groups>(),
                   routes = std::move(routes)](const NodeContext& context) {
            routes->add_source(context);
            return make_source(context, *groups);
          }};
}

}  // namespace penstock::sources
