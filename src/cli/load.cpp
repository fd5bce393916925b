#include "cli/load.h"

#include <fmt/format.h>

#include "base/text_file.h"
#include "cli/verb.h"
#include "engine/planner.h"
#include "sinks/blackhole/blackhole_sink.h"
#include "sinks/postgres/postgres_sink.h"
#include "sinks/print/print_sink.h"
#include "sources/dataset/dataset_source.h"
#include "sources/file/file_source.h"

namespace penstock::cli {
namespace {

// `build` takes the file's text, the options and the diagnostics.
template <class Built, class Build>
Built load(const std::string& path, const Environment& environment, const Log& log, bool offline,
           bool clear_state, Build build) {
  const auto text = read_text_file(path, config::kMaxFileBytes);
  if (!text) {
    report(text.error());
    return {};
  }
  const engine::Connectors connectors{
      .sources = {sources::dataset_source(), sources::file_source()},
      .sinks = {sinks::postgres_sink(), sinks::print_sink(), sinks::blackhole_sink()},
  };
  const engine::PlanOptions options{
      connectors, environment, log, offline, std::filesystem::path(path).parent_path(),
      clear_state};
  Diagnostics diagnostics;
  Built built = build(*text, options, diagnostics);
  fmt::print(stderr, "{}", diagnostics.render(path == "-" ? "<stdin>" : path, *text));
  if (const std::size_t count = diagnostics.error_count(); count > 0) {
    fmt::print(stderr, "{} error{}\n", count, count > 1 ? "s" : "");
  }
  return built;
}

}  // namespace

std::optional<engine::Plan> load_pipeline(const std::string& path, const Environment& environment,
                                          const Log& log, bool offline, bool clear_state) {
  return load<std::optional<engine::Plan>>(path, environment, log, offline, clear_state,
                                           engine::make_plan);
}

std::shared_ptr<lookup::DynamicTable> load_table(const std::string& path, const std::string& name,
                                                 const Environment& environment, const Log& log) {
  return load<std::shared_ptr<lookup::DynamicTable>>(
      path, environment, log, /*offline=*/false, /*clear_state=*/false,
      [&](std::string_view text, const engine::PlanOptions& options, Diagnostics& diagnostics) {
        return engine::plan_table(text, name, options, diagnostics);
      });
}

}  // namespace penstock::cli
