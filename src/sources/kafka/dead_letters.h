#pragma once

#include <cstddef>
#include <optional>
#include <stop_token>
#include <string>

#include "kafka/client.h"
#include "sources/kafka/options.h"

namespace penstock::sources::consumer {

// Copies bad messages to the dead-letter topic. It connects when the first one comes.
class DeadLetters {
 public:
  explicit DeadLetters(const SourceOptions& options) : options_(options) {}
  DeadLetters(const DeadLetters&) = delete;
  DeadLetters& operator=(const DeadLetters&) = delete;

  Result<> add(const rd_kafka_message_t& message, const std::string& reason);
  // Success: the brokers have confirmed all that were added.
  Result<> flush(std::stop_token stop);

 private:
  std::unexpected<Error> failure(rd_kafka_resp_err_t code) const;

  const SourceOptions& options_;
  rd_kafka_resp_err_t refusal_ = RD_KAFKA_RESP_ERR_NO_ERROR;
  std::optional<kafka::Client> producer_;
};

}  // namespace penstock::sources::consumer
