#include "sinks/kafka/producer.h"

#include <algorithm>
#include <chrono>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "avro/encoder.h"
#include "kafka/client.h"
#include "kafka/handles.h"
#include "sinks/kafka/messages.h"

namespace penstock::sinks::kafka {
namespace {

using Clock = std::chrono::steady_clock;
using outbox::Chunk;
using penstock::kafka::Client;
using penstock::kafka::TopicHandle;

constexpr int kPollMs = 50;
constexpr std::chrono::seconds kLongestWait{10};

// Messages that are handed over together, and what has become of them.
struct Wave {
  std::size_t size = 0;  // Zero if none is under way.
  std::size_t unsettled = 0;
  rd_kafka_resp_err_t failure = RD_KAFKA_RESP_ERR_NO_ERROR;  // The first.
  bool may_have_landed = false;

  void note(rd_kafka_resp_err_t code) {
    if (failure == RD_KAFKA_RESP_ERR_NO_ERROR) failure = code;
  }
};

void on_report(rd_kafka_t* /*handle*/, const rd_kafka_message_t* message, void* /*opaque*/) {
  Wave& wave = *static_cast<Wave*>(message->_private);
  --wave.unsettled;
  wave.note(message->err);
  wave.may_have_landed |= rd_kafka_message_status(message) != RD_KAFKA_MSG_STATUS_NOT_PERSISTED;
}

struct Connection {
  Client client;
  TopicHandle topic;
};

Result<std::unique_ptr<Connection>> connect(const Topic& topic, std::stop_token stop) {
  Client client = TRY(
      Client::open(RD_KAFKA_PRODUCER, topic.cluster,
                   {{"enable.idempotence", "true"},
                    {"acks", "all"},
                    {"message.timeout.ms", "0"},
                    // A wave stays together until it is flushed.
                    {"linger.ms", "900000"},
                    {"partitioner", "murmur2"},
                    {"sticky.partitioning.linger.ms", "0"},
                    {"compression.type", topic.compression},
                    {"message.max.bytes", std::to_string(topic.max_message_bytes)}},
                   [](rd_kafka_conf_t* conf) { rd_kafka_conf_set_dr_msg_cb(conf, on_report); }));
  auto* handle = rd_kafka_topic_new(client.get(), topic.name.c_str(), nullptr);
  if (handle == nullptr) return client.failure(rd_kafka_last_error(), "opening the topic");
  auto connection = std::make_unique<Connection>(std::move(client));
  connection->topic.reset(handle);
  if (TRY(connection->client.partitions(topic.name, stop))) return connection;
  return fail_for_now(fmt::format("topic '{}' does not exist", topic.name),
                      "if it was deleted, create it or restart the pipeline");
}

// A chunk goes in waves, each small enough to make one batch for each partition. With two under
// way, librdkafka takes the second's success for that of the first, which loses messages wherever
// a broker does not check sequence numbers, as for a producer that it does not remember.
//
// A message is never timed out: in an outage `send` fails, so that the outage is reported, and its
// repeat goes on waiting for the same wave. Only the producer's own retries keep their sequence
// numbers, by which a broker drops repeats and latecomers. When a message does fail, the producer
// is replaced, but not while it has a request under way.
class Producer final : public outbox::Sender {
 public:
  explicit Producer(const Topic& topic) : topic_(topic) {}

  Result<> send(const Chunk& chunk, std::stop_token stop) override {
    if (chunk.id != chunk_id_) {
      if (wave_.size > 0) TRY(settle(stop));
      const auto schema_id = TRY(schema_id_of(chunk.rows->schema(), stop));
      messages_ = TRY(outbox::blame_a_row(messages_of(*chunk.rows, topic_, schema_id)));
      chunk_id_ = chunk.id;
      confirmed_ = 0;
      is_taken_in_part_ = false;
    }
    auto sent = send_rest(stop);
    if (sent) {
      chunk_id_.clear();
      messages_.clear();
    } else if (sent.error().retry == Retry::kNever && (is_taken_in_part_ || wave_.size > 0)) {
      sent.error().kind = Error::Kind::kTakenInPart;
    }
    return sent;
  }

 private:
  // Rows that were kept from before a change of the SQL have a schema of their own.
  Result<std::optional<std::int32_t>> schema_id_of(const std::shared_ptr<arrow::Schema>& columns,
                                                   std::stop_token stop) {
    if (!topic_.registry) return std::nullopt;
    if (!registered_ || !registered_->Equals(*columns)) {
      schema_id_ = TRY(topic_.registry->add(topic_.name, TRY(avro::schema_for(*columns)), stop));
      registered_ = columns;
    }
    return schema_id_;
  }

  Result<> send_rest(std::stop_token stop) {
    if (!connection_) connection_ = TRY(connect(topic_, stop));
    while (confirmed_ < messages_.size()) {
      if (wave_.size == 0) launch();
      TRY(settle(stop));
    }
    return {};
  }

  void launch() {
    std::int64_t room = std::min(topic_.max_message_bytes, kUsualMessageBytes);
    for (Message& message : std::span(messages_).subspan(confirmed_)) {
      room -= message.bytes();
      if (room < 0 && wave_.size > 0) return;
      ++wave_.size;
      wave_.note(rd_kafka_producev(client().get(), RD_KAFKA_V_RKT(connection_->topic.get()),
                                   RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                                   RD_KAFKA_V_KEY(message.key.data(), message.key.size()),
                                   RD_KAFKA_V_VALUE(message.value.data(), message.value.size()),
                                   RD_KAFKA_V_HEADER("dbz.op", &message.operation, 1),
                                   RD_KAFKA_V_OPAQUE(&wave_), RD_KAFKA_V_END));
      if (wave_.failure != RD_KAFKA_RESP_ERR_NO_ERROR) return;
      ++wave_.unsettled;
    }
  }

  Result<> settle(std::stop_token stop) {
    const auto doing = [&] { return fmt::format("writing to topic '{}'", topic_.name); };
    TRY(during(await_reports(stop), doing));
    const Wave wave = std::exchange(wave_, {});
    is_taken_in_part_ |= wave.may_have_landed;
    if (wave.failure == RD_KAFKA_RESP_ERR_NO_ERROR) {
      confirmed_ += wave.size;
      return {};
    }
    auto failure = client().failure(is_broken() ? RD_KAFKA_RESP_ERR__FATAL : wave.failure, doing());
    connection_.reset();
    if (wave.failure == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
        wave.failure == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE) {
      failure.error().hint = fmt::format(
          "raise the topic's max.message.bytes to {}, or lower 'message_max_bytes' to match it",
          topic_.max_message_bytes);
    } else if (wave.failure != RD_KAFKA_RESP_ERR_INVALID_RECORD) {
      return failure;
    }
    return outbox::blame_a_row<void>(std::move(failure));
  }

  Result<> await_reports(std::stop_token stop) {
    const auto deadline = Clock::now() + kLongestWait;
    while (true) {
      rd_kafka_flush(client().get(), kPollMs);
      if (wave_.unsettled == 0) return {};
      if (wave_.failure != RD_KAFKA_RESP_ERR_NO_ERROR || is_broken()) {
        // This drops only what waits. Requests that are under way are left to be answered.
        rd_kafka_purge(client().get(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_NON_BLOCKING);
      }
      if (stop.stop_requested()) return stopped();
      TRY(client().health());
      if (Clock::now() >= deadline) {
        return fail_for_now(fmt::format("Kafka at {} has not confirmed messages within {} s",
                                        topic_.cluster.brokers, kLongestWait.count()),
                            "check that each partition has a leader and enough replicas in sync");
      }
    }
  }

  const Client& client() const { return connection_->client; }
  bool is_broken() const {
    return rd_kafka_fatal_error(client().get(), nullptr, 0) != RD_KAFKA_RESP_ERR_NO_ERROR;
  }

  const Topic& topic_;
  std::shared_ptr<arrow::Schema> registered_;
  std::int32_t schema_id_ = 0;
  std::string chunk_id_;
  std::vector<Message> messages_;
  std::size_t confirmed_ = 0;
  bool is_taken_in_part_ = false;
  Wave wave_;  // Outlives the connection, whose messages point to it.
  std::unique_ptr<Connection> connection_;
};

class TopicReceiver final : public outbox::Receiver {
 public:
  TopicReceiver(Topic topic, Log log) : topic_(std::move(topic)), log_(std::move(log)) {}

  Result<> check(std::stop_token stop) override { return check_access(topic_, stop); }
  Result<outbox::Incarnation> prepare(std::stop_token stop) override {
    TRY(create_if_missing(topic_, log_, stop));
    return {};
  }
  std::unique_ptr<outbox::Sender> sender() override { return std::make_unique<Producer>(topic_); }

 private:
  Topic topic_;
  Log log_;
};

}  // namespace

std::unique_ptr<outbox::Receiver> receiver_for(Topic topic, Log log) {
  return std::make_unique<TopicReceiver>(std::move(topic), std::move(log));
}

}  // namespace penstock::sinks::kafka
