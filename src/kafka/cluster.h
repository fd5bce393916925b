#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/error.h"

namespace penstock::kafka {

// librdkafka's settings, by name.
using Properties = std::map<std::string, std::string>;

// A secret of Turbo's type `kafka`. A node gets its own from `config::read_secret<Cluster>(node)`.
struct Cluster {
  static constexpr std::string_view kExample = "kafka://broker-1:9092,broker-2:9092";
  // For a node with no `secret_name`, which Turbo allows since its brokers are engine settings.
  static constexpr std::string_view kDefaultName = "KAFKA";

  // The error does not quote `text`. `environment` may say which authorities to trust.
  static Result<Cluster> parse(std::string_view text, const Environment& environment = {});

  std::string brokers;    // Safe to show.
  Properties properties;  // They may hold a password.
  // Its schema registry, if it names one. Any of these may hold a key.
  std::string registry_url;
  std::string registry_user;
  std::string registry_password;
};

}  // namespace penstock::kafka
