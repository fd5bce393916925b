#include "sources/kafka/partition_reader.h"

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "kafka/client.h"
#include "kafka/handles.h"
#include "sources/kafka/dead_letters.h"
#include "sources/kafka/decoder.h"

namespace penstock::sources::consumer {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostMessages = 16'384;
constexpr int kPollMs = 50;
constexpr int kQueryMs = 5000;

Envelope envelope_of(const rd_kafka_message_t& message) {
  Envelope envelope{.offset = message.offset,
                    .key = {static_cast<const char*>(message.key), message.key_len}};
  if (message.payload != nullptr) {
    envelope.payload = {static_cast<const char*>(message.payload), message.len};
  }
  if (const std::int64_t time = rd_kafka_message_timestamp(&message, nullptr); time >= 0) {
    envelope.timestamp_ms = time;
  }
  rd_kafka_headers_t* headers = nullptr;
  const void* value = nullptr;
  std::size_t size = 0;
  if (rd_kafka_message_headers(&message, &headers) == RD_KAFKA_RESP_ERR_NO_ERROR &&
      rd_kafka_header_get_last(headers, "dbz.op", &value, &size) == RD_KAFKA_RESP_ERR_NO_ERROR) {
    envelope.operation = {static_cast<const char*>(value), size};
  }
  return envelope;
}

class PartitionReader final : public connector::Reader {
 public:
  PartitionReader(const SourceOptions& options, std::int32_t partition,
                  const connector::ReadRequest& request, Log log)
      : options_(options),
        partition_(partition),
        through_(request.after.through.unit),
        last_(request.filter.last_unit.value_or(INT64_MAX)),
        log_(std::move(log)),
        dead_letters_(options) {}

  Result<std::optional<connector::Message>> next(std::stop_token stop) override {
    if (!client_) TRY(connect());
    while (ready_.empty()) {
      if (failure_) return std::unexpected(*failure_);
      if (through_ >= last_) return std::nullopt;
      TRY(pass_on(TRY(gather(stop)), stop));
    }
    connector::Message message = std::move(ready_.front());
    ready_.pop_front();
    return message;
  }

 private:
  // Offsets without a message are those of compacted messages and of transactions' markers.
  struct Polled {
    std::vector<kafka::Fetched> messages;
    std::int64_t through = -1;
    bool is_at_end = false;
  };

  Result<> connect() {
    client_ = TRY(kafka::Client::open(
        RD_KAFKA_CONSUMER, options_.cluster,
        {{"group.id", options_.group},
         {"enable.auto.commit", "false"},
         {"enable.auto.offset.store", "false"},
         {"enable.partition.eof", "true"},
         {"auto.offset.reset", "error"},
         {"isolation.level", "read_committed"},
         {"check.crcs", "true"},
         {"queued.max.messages.kbytes", std::to_string(options_.buffer_bytes >> 10U)},
         {"fetch.queue.backoff.ms", "10"},
         {"fetch.wait.max.ms", "250"}}));
    rd_kafka_poll_set_consumer(client_->get());
    const kafka::PartitionList list(rd_kafka_topic_partition_list_new(1));
    rd_kafka_topic_partition_list_add(list.get(), options_.topic.c_str(), partition_)->offset =
        through_ + 1;
    const rd_kafka_resp_err_t code = rd_kafka_assign(client_->get(), list.get());
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
      return client_->failure(code, "reading " + place(through_ + 1));
    return {};
  }

  Result<Polled> gather(std::stop_token stop) {
    Polled polled{.through = through_};
    std::size_t bytes = 0;
    Clock::time_point due;
    while (polled.messages.size() < kMostMessages && bytes < options_.buffer_bytes &&
           polled.through < last_ && !failure_) {
      if (stop.stop_requested()) return stopped();
      const bool has_news = polled.through > through_ || polled.is_at_end;
      const bool is_due = has_news && Clock::now() >= due;
      kafka::Fetched message(rd_kafka_consumer_poll(client_->get(), is_due ? 0 : kPollMs));
      if (!message) {
        if (is_due) break;
        if (!has_news) TRY(client_->health());
      } else if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        polled.through = std::clamp(message->offset - 1, polled.through, last_);
        polled.is_at_end = true;
      } else if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        failure_ = explain(*message, polled.through + 1).error();
      } else if (message->offset > last_) {
        polled.through = last_;
      } else if (message->offset > polled.through) {
        if (polled.messages.empty()) due = Clock::now() + options_.linger;
        polled.through = message->offset;
        polled.is_at_end = false;
        bytes += message->len + message->key_len;
        polled.messages.push_back(std::move(message));
      }
    }
    // The end is announced only after a fetch that brings nothing, which a trickle never allows.
    std::int64_t low = 0;
    std::int64_t high = -1;
    rd_kafka_get_watermark_offsets(client_->get(), options_.topic.c_str(), partition_, &low, &high);
    polled.is_at_end |= polled.through + 1 == high;
    return polled;
  }

  Result<> pass_on(Polled polled, std::stop_token stop) {
    std::vector<Envelope> envelopes;
    envelopes.reserve(polled.messages.size());
    for (const kafka::Fetched& message : polled.messages)
      envelopes.push_back(envelope_of(*message));
    Decoded decoded =
        envelopes.empty() ? Decoded() : TRY(decode(options_, partition_, envelopes, stop));
    Batch& batch = decoded.batch;

    std::vector<std::string> put_aside;
    for (const auto& [index, problem] : decoded.problems) {
      const Envelope& message = envelopes[index];
      std::string report =
          fmt::format("the message at {} is bad: {}", place(message.offset), problem);
      if (const auto remedy = remedy_for(message)) {
        failure_ = Error{std::move(report), *remedy};
        polled.through = message.offset - 1;
        const auto end = std::ranges::lower_bound(batch.positions, Position{message.offset, 0});
        batch = batch.slice(0, end - batch.positions.begin());
        break;
      }
      TRY(dead_letters_.add(*polled.messages[index], problem));
      put_aside.push_back(std::move(report));
    }
    if (!put_aside.empty()) {
      TRY(dead_letters_.flush(stop));
      log_.warn("{}; it and {} more went to topic '{}'", put_aside.front(), put_aside.size() - 1,
                *options_.dead_letter_topic);
    }
    if (batch.size() > 0) {
      auto points = std::make_shared<std::vector<connector::Cursor>>();
      points->reserve(batch.positions.size());
      for (const Position& each : batch.positions) points->push_back(cursor_through(each.unit));
      ready_.emplace_back(connector::Rows{std::move(batch), std::move(points)});
    }
    // Progress would pass for a recovery, and shorten the wait before the next attempt.
    if (failure_ && polled.through == through_) return {};
    through_ = polled.through;
    ready_.emplace_back(
        connector::Progress{options_.stream, cursor_through(through_), polled.is_at_end});
    return {};
  }

  // Empty for a bad message that goes to the dead-letter topic.
  std::optional<std::string> remedy_for(const Envelope& message) const {
    if (!message.payload && options_.on_tombstone == OnTombstone::kStop) {
      return "set `on_tombstone: delete` to delete the row that its key names, or `on_tombstone: "
             "skip` to keep that row";
    }
    if (options_.dead_letter_topic) return std::nullopt;
    if (!options_.avro && message.payload && message.payload->starts_with('\0'))
      return "it begins as Avro does; if it is, set `data_format: avro`";
    return "if the message is right, give its columns fitting types under `schema`; to put such "
           "messages aside, set `on_error: dead_letter` and `dead_letter_topic`";
  }

  std::string place(std::int64_t offset) const {
    return fmt::format("topic '{}', partition {}, offset {}", options_.topic, partition_, offset);
  }

  std::unexpected<Error> explain(const rd_kafka_message_t& message, std::int64_t wanted) const {
    rd_kafka_resp_err_t code = message.err;
    const std::string doing = "reading " + place(wanted);
    if (code != RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET &&
        code != RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE) {
      return client_->failure(code, doing);
    }
    // librdkafka has no code of its own for this.
    if (std::string_view(rd_kafka_message_errstr(&message)).contains("truncation")) {
      return fail(doing +
                      ": the brokers have lost messages that were read, as after an unclean leader "
                      "election",
                  "check the sinks against the topic; starting again goes on at this offset, and "
                  "--clear-state starts over");
    }
    std::int64_t low = 0;
    std::int64_t high = 0;
    code = rd_kafka_query_watermark_offsets(client_->get(), options_.topic.c_str(), partition_,
                                            &low, &high, kQueryMs);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return client_->failure(code, doing);
    if (wanted < low) {
      return fail(
          fmt::format("{} is next, but retention has removed all before offset {}", place(wanted),
                      low),
          fmt::format(
              "to go on without those messages, stop the workers, set this partition's "
              "offset in group '{}' to {} or later, and delete only those rows of shard '{}/{}/{}' "
              "in _penstock_positions that stand before it; or start over with --clear-state",
              options_.group, low, options_.stream, options_.topic, partition_));
    }
    if (wanted > high) {
      return fail(fmt::format("{} is next, but the partition ends at offset {}: the topic has "
                              "been created anew or cut short, or this is another cluster",
                              place(wanted), high),
                  "check the secret; to read this topic from its start, use --clear-state");
    }
    return fail_for_now(doing + ": the broker does not have that offset yet");
  }

  const SourceOptions& options_;
  std::int32_t partition_;
  std::int64_t through_;
  std::int64_t last_;
  Log log_;
  DeadLetters dead_letters_;
  std::optional<kafka::Client> client_;
  std::deque<connector::Message> ready_;
  std::optional<Error> failure_;  // It comes after what is ready.
};

}  // namespace

connector::Cursor cursor_through(std::int64_t offset) {
  return {Position::end_of(offset), Position::end_of(offset)};
}

std::unique_ptr<connector::Reader> read_partition(const SourceOptions& options,
                                                  std::int32_t partition,
                                                  const connector::ReadRequest& request, Log log) {
  return std::make_unique<PartitionReader>(options, partition, request, std::move(log));
}

}  // namespace penstock::sources::consumer
