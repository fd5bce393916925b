#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/error.h"

namespace penstock::kafka {

// librdkafka's settings, by name.
using Properties = std::map<std::string, std::string>;

// A secret of Turbo's type `kafka`.
struct Cluster {
  static constexpr std::string_view kExample = "kafka://broker-1:9092,broker-2:9092";

  // The error does not quote `text`.
  static Result<Cluster> parse(std::string_view text);

  std::string brokers;    // Safe to show.
  Properties properties;  // They may hold a password.
};

}  // namespace penstock::kafka
