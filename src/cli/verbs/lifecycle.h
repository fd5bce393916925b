#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/verb.h"
#include "ops/lifecycle/pipeline_folder.h"

namespace penstock::cli {

// `apply` and the other verbs for pipelines in the background.
std::vector<Verb> add_lifecycle(CLI::App& app);

// What is stored of the file at `path`, whose text has no mistakes.
Result<ops::lifecycle::Definition> definition_to_apply(const std::string& path,
                                                       const std::string& text,
                                                       const std::string& listen,
                                                       const Environment& environment);

// After a rebuild's swap: has the pipeline run under the new definition, and waits until it does.
Result<> go_on_in_background(const ops::lifecycle::PipelineFolder& place,
                             const ops::lifecycle::Definition& definition,
                             const Environment& environment);

// What to use in place of a word that people take for one of those verbs.
std::optional<std::string> verb_meant_by(std::string_view word);

}  // namespace penstock::cli
