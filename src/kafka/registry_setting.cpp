#include "kafka/registry_setting.h"

#include <fmt/format.h>

namespace penstock::kafka {

bool names_registry(const config::NodeContext& node, const Cluster& cluster) {
  return node.settings.text(kRegistryKey.name) != nullptr || !cluster.registry_url.empty();
}

std::shared_ptr<avro::Registry> read_registry(const config::NodeContext& node,
                                              const Cluster& cluster) {
  const config::Settings& settings = node.settings;
  if (cluster.brokers.empty()) return nullptr;
  if (!names_registry(node, cluster)) {
    node.diagnostics.error(settings.span("data_format"),
                           fmt::format("{} needs a schema registry for Avro", settings.owner()),
                           "give its secret a `schemaRegistryUrl`, or ?registry=URL after its "
                           "address; or use `data_format: json`");
    return nullptr;
  }
  auto registry = avro::Registry::at(settings.text_or(kRegistryKey.name, cluster.registry_url),
                                     cluster.registry_user, cluster.registry_password);
  if (registry) return *std::move(registry);
  // At the node's name: what is not an address cannot be masked when its line is quoted.
  node.diagnostics.error(settings.where(),
                         fmt::format("the schema registry of {} cannot be used: {}",
                                     settings.owner(), registry.error().message),
                         "write one such as https://registry.example.com:8081");
  return nullptr;
}

}  // namespace penstock::kafka
