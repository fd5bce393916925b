#include <memory>
#include <string>

#include <CLI/CLI.hpp>

#include "cli/load.h"
#include "cli/stop_signals.h"
#include "cli/verb.h"
#include "engine/runner.h"

namespace penstock::cli {

Verb add_run(CLI::App& app) {
  struct Arguments {
    std::string file;
    engine::RunOptions options;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("run", "Run a pipeline in the foreground");
  command->add_option("file,-f,--file", arguments->file, "The pipeline file; - is standard input")
      ->required();
  command->add_flag("--clear-state", arguments->options.clear_state,
                    "Forget the stored positions, and the keys that it added to dynamic tables");

  return {command, [arguments](const Environment& environment) {
            const Log log = Log::to_standard_error();
            const auto plan = load_pipeline(arguments->file, environment, log, /*offline=*/false,
                                            arguments->options.clear_state);
            if (!plan) return Exit::kInvalidInput;
            const StopSignals signals;
            const auto ran = engine::run(*plan, arguments->options, log, signals.token());
            return ran ? Exit::kSuccess : report(ran.error());
          }};
}

}  // namespace penstock::cli
