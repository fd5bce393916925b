#pragma once

// Descriptions of the pipeline file, made from the declarations that its parser reads.

#include <string>

#include "connector/node_types.h"

namespace penstock::cli {

// A JSON Schema (draft 7, which editors know best).
std::string key_schema(const connector::Connectors& connectors);

// The page docs/keys.md, in Markdown.
std::string key_reference(const connector::Connectors& connectors);

}  // namespace penstock::cli
