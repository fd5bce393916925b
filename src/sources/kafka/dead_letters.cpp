#include "sources/kafka/dead_letters.h"

#include <array>

#include <fmt/format.h>

namespace penstock::sources::consumer {
namespace {

constexpr int kDeliveryPollMs = 100;

void note_refusal(rd_kafka_t* /*client*/, const rd_kafka_message_t* message, void* /*opaque*/) {
  if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
    *static_cast<rd_kafka_resp_err_t*>(message->_private) = message->err;
  }
}

rd_kafka_headers_t* headers_of(const rd_kafka_message_t& message) {
  rd_kafka_headers_t* own = nullptr;
  return rd_kafka_message_headers(&message, &own) == RD_KAFKA_RESP_ERR_NO_ERROR
             ? rd_kafka_headers_copy(own)
             : rd_kafka_headers_new(4);
}

}  // namespace

Result<> DeadLetters::add(const rd_kafka_message_t& message, const std::string& reason) {
  if (!producer_) {
    // Whether a message is too large is for the brokers to say.
    producer_ = TRY(kafka::Client::open(
        RD_KAFKA_PRODUCER, options_.cluster,
        {{"enable.idempotence", "true"},
         {"compression.type", "lz4"},
         {"message.max.bytes", "1000000000"},
         {"message.timeout.ms", "30000"}},
        [](rd_kafka_conf_t* settings) { rd_kafka_conf_set_dr_msg_cb(settings, note_refusal); }));
  }
  rd_kafka_headers_t* headers = headers_of(message);
  const auto add_header = [&](const char* name, const std::string& value) {
    rd_kafka_header_add(headers, name, -1, value.data(), std::ssize(value));
  };
  add_header("penstock.error", reason);
  add_header("penstock.topic", options_.topic);
  add_header("penstock.partition", std::to_string(message.partition));
  add_header("penstock.offset", std::to_string(message.offset));

  const std::array<rd_kafka_vu_t, 6> parts{{
      {RD_KAFKA_VTYPE_TOPIC, {.cstr = options_.dead_letter_topic->c_str()}},
      {RD_KAFKA_VTYPE_KEY, {.mem = {message.key, message.key_len}}},
      {RD_KAFKA_VTYPE_VALUE, {.mem = {message.payload, message.len}}},
      {RD_KAFKA_VTYPE_MSGFLAGS, {.i = RD_KAFKA_MSG_F_COPY}},
      {RD_KAFKA_VTYPE_OPAQUE, {.ptr = &refusal_}},
      {RD_KAFKA_VTYPE_HEADERS, {.headers = headers}},
  }};
  rd_kafka_error_t* error = rd_kafka_produceva(producer_->get(), parts.data(), parts.size());
  if (error == nullptr) return {};  // The headers are now the producer's.
  const rd_kafka_resp_err_t code = rd_kafka_error_code(error);
  rd_kafka_error_destroy(error);
  rd_kafka_headers_destroy(headers);
  return failure(code);
}

Result<> DeadLetters::flush(std::stop_token stop) {
  while (producer_ &&
         rd_kafka_flush(producer_->get(), kDeliveryPollMs) != RD_KAFKA_RESP_ERR_NO_ERROR) {
    if (stop.stop_requested()) return stopped();
  }
  if (refusal_ != RD_KAFKA_RESP_ERR_NO_ERROR) return failure(refusal_);
  return {};
}

std::unexpected<Error> DeadLetters::failure(rd_kafka_resp_err_t code) const {
  return producer_->failure(
      code, fmt::format("writing to the dead-letter topic '{}'", *options_.dead_letter_topic));
}

}  // namespace penstock::sources::consumer
