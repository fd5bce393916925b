#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/pipeline_file.h"
#include "engine/plan/planner.h"

namespace penstock::engine {

bool has_type(const config::Node& node, std::string_view type);

// Reads what the nodes of a file have in common, and reports their mistakes.
struct NodeReader {
  const config::PipelineFile& file;
  const PlanOptions& options;
  Diagnostics& diagnostics;

  // `role` is "source", "transform" or "sink". Null after reporting a mistake.
  template <class Type>
  const Type* find_type(const config::Node& node, const std::vector<Type>& types,
                        std::string_view role) const {
    std::vector<std::string> names;
    for (const Type& type : types) {
      if (has_type(node, type.name)) return &type;
      names.emplace_back(type.name);
    }
    refuse_type(node, role, std::move(names));
    return nullptr;
  }

  config::Settings settings(const config::Node& node, std::string_view role,
                            std::span<const config::Key> own,
                            std::span<const config::Key> shared = {}) const;
  NodeContext context(const config::Node& node, const config::Settings& settings) const;
  // The node's `primary_key`, checked against its columns if those are known.
  std::vector<std::string> key(const config::Settings& settings, const arrow::Schema* schema) const;
  Emit emit(const config::Settings& settings) const;

  void refuse_type(const config::Node& node, std::string_view role,
                   std::vector<std::string> ours) const;
};

}  // namespace penstock::engine
