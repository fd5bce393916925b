#include "sinks/kafka/kafka_sink.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "avro/encoder.h"
#include "config/secrets.h"
#include "connector/dead_letters.h"
#include "kafka/client.h"
#include "kafka/registry_setting.h"
#include "sinks/kafka/producer.h"
#include "sinks/outbox/outbox_sink.h"

namespace penstock::sinks {
namespace {

using connector::NodeContext;
using penstock::kafka::Cluster;
using penstock::kafka::Routes;

constexpr std::int64_t kMostRows = 20'000;
constexpr std::size_t kMostBytes = std::size_t{8} << 20U;

bool is_topic_name(std::string_view name) {
  return penstock::kafka::fits_topic_name(name) && name != "." && name != "..";
}

std::unique_ptr<connector::Sink> make(const std::shared_ptr<Routes>& routes,
                                      const NodeContext& node, const connector::SinkInput& input) {
  const config::Settings& settings = node.settings;
  kafka::Topic topic{.cluster = config::read_secret<Cluster>(node).value_or(Cluster()),
                     .name = settings.text_or("topic", ""),
                     .partitions = settings.integer("topic_partitions"),
                     .key = input.own_or_upstream_key(),
                     .compression = settings.text_or("compression", "lz4"),
                     .max_message_bytes =
                         settings.integer("message_max_bytes").value_or(kafka::kUsualMessageBytes)};
  topic.upstream_clusters =
      routes->add_sink(node, std::views::keys(input.definitions) | std::ranges::to<std::set>());
  if (settings.text("topic") != nullptr && !is_topic_name(topic.name)) {
    node.diagnostics.error(
        settings.span("topic"), "this cannot be the name of a topic",
        fmt::format("use up to {} letters, digits, dots, underscores and hyphens",
                    penstock::kafka::kLongestTopicName));
  }
  const bool has_registry = penstock::kafka::names_registry(node, topic.cluster);
  if (settings.text_or("data_format", has_registry ? "avro" : "json") == "avro") {
    topic.registry = penstock::kafka::read_registry(node, topic.cluster);
    if (const auto schema = input.schema ? avro::schema_for(*input.schema) : ""; !schema)
      node.diagnostics.error(settings.span("from"), schema.error().message, schema.error().hint);
  }
  if (input.schema && topic.key.empty()) {
    node.diagnostics.error(settings.where(), settings.owner() + " needs a primary_key",
                           "name the columns that make a message's key, such as id");
  }
  outbox::Options options{
      .target = topic.name,
      .address = topic.cluster.brokers,
      .chunk_rows = std::min(settings.integer("batch_size").value_or(kMostRows), kMostRows),
      .chunk_bytes = kMostBytes,
      .deduplicates = settings.boolean("deduplicate").value_or(!keeps_dead_letters(settings)),
      .backfills = settings.boolean(outbox::kBackfillKey.name).value_or(false)};
  return outbox::make_sink(node, input, std::move(options),
                           kafka::receiver_for(std::move(topic), node.log));
}

}  // namespace

connector::SinkType kafka_sink(std::shared_ptr<Routes> routes) {
  using config::Kind;
  using config::Use;
  return {
      .name = "kafka",
      .keys = {{"topic", Kind::kText, Use::kRequired, "the topic, which is created if missing"},
               {"secret_name", Kind::kText, Use::kOptional,
                "the secret that names the brokers; KAFKA by default"},
               {"data_format", Kind::kChoice, Use::kOptional,
                "how messages are written; avro (json if no schema registry is named) by default",
                "json avro"},
               {"topic_partitions", Kind::kInteger, Use::kOptional,
                "the partitions of a topic that is created; the broker's number by default", "", 1,
                100'000},
               {"deduplicate", Kind::kBoolean, Use::kOptional,
                "whether only the last of a key's rows in a batch is sent; true (false with "
                "dead_letter) by default"},
               {"compression", Kind::kChoice, Use::kOptional,
                "how messages are compressed; lz4 by default", "lz4 gzip snappy zstd none"},
               {"message_max_bytes", Kind::kInteger, Use::kOptional,
                "the largest message, before compression; 1000000 by default", "", 1000,
                1'000'000'000},
               penstock::kafka::kRegistryKey,
               outbox::kBackfillKey},
      .make = std::bind_front(make, std::move(routes))};
}

}  // namespace penstock::sinks
