#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/verb.h"

namespace penstock::cli {

// `apply` and the other verbs for pipelines in the background.
std::vector<Verb> add_lifecycle(CLI::App& app);

// What to use in place of a word that people take for one of those verbs.
std::optional<std::string> verb_meant_by(std::string_view word);

}  // namespace penstock::cli
