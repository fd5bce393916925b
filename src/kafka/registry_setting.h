#pragma once

#include <memory>

#include "avro/registry.h"
#include "config/node_context.h"
#include "kafka/cluster.h"

namespace penstock::kafka {

inline constexpr config::Key kRegistryKey{
    "schema_registry_url", config::Kind::kText, config::Use::kOptional,
    "the schema registry, for Avro; the one in the secret by default"};

bool names_registry(const config::NodeContext& node, const Cluster& cluster);
// Null after reporting a mistake, or if the node has no secret.
std::shared_ptr<avro::Registry> read_registry(const config::NodeContext& node,
                                              const Cluster& cluster);

}  // namespace penstock::kafka
