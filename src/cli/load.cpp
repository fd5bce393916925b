#include "cli/load.h"

#include <fmt/format.h>

#include "base/text_file.h"
#include "cli/verb.h"
#include "engine/planner.h"
#include "sinks/blackhole/blackhole_sink.h"
#include "sinks/postgres/postgres_sink.h"
#include "sinks/print/print_sink.h"
#include "sources/dataset/dataset_source.h"

namespace penstock::cli {

std::optional<engine::Plan> load_pipeline(const std::string& path, const Environment& environment,
                                          const Log& log, bool offline) {
  const auto text = read_text_file(path, config::kMaxFileBytes);
  if (!text) {
    report(text.error());
    return std::nullopt;
  }
  const engine::Connectors connectors{
      .sources = {sources::dataset_source()},
      .sinks = {sinks::postgres_sink(), sinks::print_sink(), sinks::blackhole_sink()},
  };
  Diagnostics diagnostics;
  auto plan = engine::make_plan(
      *text, {connectors, environment, log, offline, std::filesystem::path(path).parent_path()},
      diagnostics);
  fmt::print(stderr, "{}", diagnostics.render(path == "-" ? "<stdin>" : path, *text));
  if (const std::size_t count = diagnostics.error_count(); count > 0) {
    fmt::print(stderr, "{} error{}\n", count, count > 1 ? "s" : "");
  }
  return plan;
}

}  // namespace penstock::cli
