#pragma once

// Descriptions of the pipeline file, made from the declarations that its parser reads.

#include <string>

#include "engine/connector.h"

namespace penstock::cli {

// A JSON Schema (draft 7, which editors know best).
std::string key_schema(const engine::Connectors& connectors);

// The page docs/keys.md, in Markdown.
std::string key_reference(const engine::Connectors& connectors);

}  // namespace penstock::cli
