#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "avro/registry.h"
#include "config/node_context.h"
#include "kafka/cluster.h"

namespace penstock::sources::consumer {

// How a source reads Avro.
struct AvroOptions {
  std::shared_ptr<avro::Registry> registry;
  std::string topic;
  avro::Registry::Version reader;  // Has no schema if the source declares its columns.
  std::map<std::int32_t, std::int32_t> id_overrides;
  bool stops_at_new_fields = true;
};

// This asks the registry for `payload`, unless that is declared. Empty after a mistake, and if the
// columns cannot be known offline.
std::optional<AvroOptions> read_avro_options(const config::NodeContext& node,
                                             const kafka::Cluster& cluster,
                                             const std::string& topic, arrow::FieldVector& payload);

// Turns the messages of one batch into JSON.
class AvroMessages {
 public:
  AvroMessages(const AvroOptions& options, std::stop_token stop)
      : options_(options), stop_(std::move(stop)) {}

  // The inner error says what is wrong with the message, and the outer one is no fault of its.
  Result<Result<std::string>> value_as_json(std::string_view value);
  Result<Result<std::string>> key_as_json(std::string_view key);

 private:
  Result<> check_loses_no_field(std::int32_t id, const avro::Schema& writer);
  Result<Result<std::string>> as_json(std::string_view message, const avro::Schema* reader);

  const AvroOptions& options_;
  std::stop_token stop_;
  std::map<std::int32_t, Result<avro::SchemaPointer>> writers_;
};

}  // namespace penstock::sources::consumer
