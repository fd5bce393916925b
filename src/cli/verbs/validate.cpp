#include <memory>
#include <optional>
#include <string>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "base/text/file.h"
#include "cli/load.h"
#include "cli/verb.h"
#include "engine/plan/explain.h"
#include "engine/runner.h"
#include "engine/shards/slicing.h"
#include "ops/database/client_address.h"

namespace penstock::cli {

Verb add_validate(CLI::App& app) {
  struct Arguments {
    std::string file;
    std::optional<std::string> shard;
    bool offline = false;
    bool explain = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand(
      "validate", "Check a pipeline file, then its secrets, nodes and databases");
  command->add_option("file,-f,--file", arguments->file, "The pipeline file; - is standard input")
      ->required();
  command->add_flag("--offline", arguments->offline, "Check only the file; open no connection");
  command->add_flag("--explain", arguments->explain,
                    "Print each node's columns, and what will be asked of the chain's node");
  command->add_option("--shard", arguments->shard, "Check it as `run --shard` would")
      ->type_name("I/N");
  command->footer(examples({"validate wallet.yaml", "validate wallet.yaml --offline --explain"}));

  return {command, [arguments](const Environment& environment) {
            const auto text = read_text_file(arguments->file, config::kMaxFileBytes);
            if (!text) return refuse(text.error());
            auto plan = load_pipeline(arguments->file, environment, Log::to_standard_error(),
                                      {.offline = arguments->offline, .text = *text});
            if (!plan) return Exit::kInvalidInput;
            if (arguments->shard) {
              const auto slice = engine::narrow_to_shard(*plan, *arguments->shard, environment);
              if (!slice) return refuse(slice.error());
              fmt::print("{}\n", engine::describe_shard(*slice));
            }
            if (arguments->explain) fmt::print("{}\n", engine::explain(*plan, arguments->offline));
            const Log log = Log::to_standard_error();
            engine::tell_of_pushed_lists(*plan, log);
            if (!arguments->offline) {
              const std::vector<Error> failures =
                  engine::check_connections(*plan, {}, /*clear_state=*/false, log).failures;
              for (const Error& failure : failures) report(failure);
              if (!failures.empty()) return Exit::kFailure;
              engine::warn_of_empty_lists(*plan, log, {});
              const auto addresses = ops::describe_client_addresses(*text, environment);
              if (!addresses) return report(addresses.error());
              fmt::print("{}", *addresses);
            }
            fmt::print("pipeline '{}' is valid{}\n", plan->name,
                       arguments->offline ? "; its secrets and connections were not checked" : "");
            return Exit::kSuccess;
          }};
}

}  // namespace penstock::cli
