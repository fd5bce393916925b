#include "sinks/kafka/topic.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "base/duration.h"
#include "kafka/client.h"
#include "kafka/handles.h"

namespace penstock::sinks::kafka {
namespace {

using penstock::kafka::AdminOptions;
using penstock::kafka::Client;
using penstock::kafka::Event;
using penstock::kafka::Metadata;
using penstock::kafka::Owned;
using penstock::kafka::Queue;

constexpr int kBrokersDefault = -1;
constexpr int kCreationMs = 20'000;
constexpr int kReplyMs = 5'000;
constexpr int kAdminPollMs = 50;
// Brokers learn of a new topic a little after it is made.
constexpr int kLooks = 15;
constexpr std::chrono::milliseconds kBetweenLooks{200};

// The admin API waits for a controller, which a cluster that does not offer it never names.
Result<bool> has_controller(const Client& client) {
  const rd_kafka_metadata_t* reply = nullptr;
  const auto code = rd_kafka_metadata(client.get(), 0, nullptr, &reply, kReplyMs);
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return client.failure(code, "listing the brokers");
  const Metadata metadata(reply);
  const std::span brokers(metadata->brokers, static_cast<std::size_t>(metadata->broker_cnt));
  return std::ranges::contains(brokers, rd_kafka_controllerid(client.get(), kAdminPollMs),
                               &rd_kafka_metadata_broker_t::id);
}

void request_creation(const Client& client, const Topic& topic, rd_kafka_queue_t* replies) {
  std::array<char, 256> unused{};
  const Owned<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> wanted(rd_kafka_NewTopic_new(
      topic.name.c_str(), static_cast<int>(topic.partitions.value_or(kBrokersDefault)),
      kBrokersDefault, unused.data(), unused.size()));
  if (topic.max_message_bytes > kUsualMessageBytes) {
    rd_kafka_NewTopic_set_config(wanted.get(), "max.message.bytes",
                                 std::to_string(topic.max_message_bytes).c_str());
  }
  const AdminOptions options(
      rd_kafka_AdminOptions_new(client.get(), RD_KAFKA_ADMIN_OP_CREATETOPICS));
  rd_kafka_AdminOptions_set_operation_timeout(options.get(), kCreationMs, unused.data(),
                                              unused.size());
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kCreationMs + kReplyMs, unused.data(),
                                            unused.size());
  std::array list{wanted.get()};
  rd_kafka_CreateTopics(client.get(), list.data(), list.size(), options.get(), replies);
}

struct Answer {
  rd_kafka_resp_err_t code;
  std::string words;
};

Answer answer_in(rd_kafka_event_t* event) {
  if (const auto code = rd_kafka_event_error(event))
    return {code, rd_kafka_event_error_string(event)};
  std::size_t count = 0;
  const auto** results =
      rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event), &count);
  if (count != 1) return {RD_KAFKA_RESP_ERR__BAD_MSG, ""};
  const char* words = rd_kafka_topic_result_error_string(*results);
  return {rd_kafka_topic_result_error(*results), words == nullptr ? "" : words};
}

Result<Answer> ask_to_create(const Client& client, const Topic& topic, std::stop_token stop) {
  if (!TRY(has_controller(client))) {
    return Answer{RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE, "the cluster has no controller"};
  }
  const Queue replies(rd_kafka_queue_new(client.get()));
  request_creation(client, topic, replies.get());
  const Event reply = TRY(penstock::kafka::await_event(replies, stop));
  return answer_in(reply.get());
}

// Zero if the topic does not appear.
Result<std::int64_t> await_partitions(const Client& client, const Topic& topic,
                                      std::stop_token stop) {
  for (int look = 0; look < kLooks; ++look) {
    const auto found = client.partitions(topic.name, stop);
    if (found && *found) return std::ssize(**found);
    if (!found && found.error().code != "LEADER_NOT_AVAILABLE")
      return std::unexpected(found.error());
    if (!sleep_for(kBetweenLooks, stop)) return stopped();
  }
  return 0;
}

// Returns the number of partitions.
Result<std::int64_t> create(const Client& client, const Topic& topic, std::stop_token stop) {
  const Answer answer = TRY(ask_to_create(client, topic, stop));
  const std::string refusal =
      fmt::format("topic '{}' does not exist, and cannot be created: {}", topic.name, answer.words);
  constexpr auto kRemedy = "create it yourself, or grant the secret's user the right to";
  switch (answer.code) {
    case RD_KAFKA_RESP_ERR_NO_ERROR:
    case RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS:
      if (const auto count = TRY(await_partitions(client, topic, stop))) return count;
      return fail_for_now(fmt::format("the new topic '{}' has not appeared yet", topic.name));
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED: {
      // A broker may still create any topic that a producer asks about.
      const Client asker = TRY(
          Client::open(RD_KAFKA_PRODUCER, topic.cluster, {{"allow.auto.create.topics", "true"}}));
      const auto count = await_partitions(asker, topic, stop);
      if (count ? *count > 0 : count.error().retry != Retry::kNever) return count;
      return fail(refusal, kRemedy);
    }
    case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
    case RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR:
    case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
    case RD_KAFKA_RESP_ERR_INVALID_REQUEST:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
      return fail(refusal,
                  "create it yourself, or change 'topic_partitions' or 'message_max_bytes'");
    default:
      return client.failure(answer.code, fmt::format("creating topic '{}'", topic.name));
  }
}

Result<> check_is_not_upstream(const Client& client, const Topic& topic, std::stop_token stop) {
  if (topic.upstream_clusters.empty()) return {};
  const std::string id = TRY(client.topic_id(topic.name, 0, stop));
  if (id.empty()) return {};
  for (const auto& cluster : topic.upstream_clusters) {
    const Client other = TRY(Client::open(RD_KAFKA_PRODUCER, cluster, {}));
    if (TRY(other.topic_id(topic.name, 0, stop)) != id) continue;
    return fail(fmt::format("it would feed itself without end: topic '{}' is the one that a source "
                            "reads from {}",
                            topic.name, cluster.brokers),
                "give the sink another topic");
  }
  return {};
}

}  // namespace

Result<> check_access(const Topic& topic, std::stop_token stop) {
  const Client client = TRY(Client::open(RD_KAFKA_PRODUCER, topic.cluster, {}));
  TRY(client.partitions(topic.name, stop));
  if (topic.registry) TRY(topic.registry->reach(topic.name, stop));
  return check_is_not_upstream(client, topic, stop);
}

Result<> create_if_missing(const Topic& topic, const Log& log, std::stop_token stop) {
  const Client client = TRY(Client::open(RD_KAFKA_PRODUCER, topic.cluster, {}));
  TRY(check_is_not_upstream(client, topic, stop));
  const auto found = TRY(client.partitions(topic.name, stop));
  const std::int64_t count = found ? std::ssize(*found) : TRY(create(client, topic, stop));
  if (!found) log.info("created topic '{}' (partitions: {})", topic.name, count);
  if (topic.partitions && *topic.partitions != count) {
    log.warn("topic_partitions is {}, but topic '{}' has {} and is left so", *topic.partitions,
             topic.name, count);
  }
  return {};
}

}  // namespace penstock::sinks::kafka
