#include "cli/program.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "base/text/text.h"
#include "cli/verbs/lifecycle.h"

namespace penstock::cli {

Exit print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return Exit::kSuccess;
  }
  return report({"cannot write to standard output"});
}

Exit report(const Error& error, Exit code) {
  // A mistyped argument, which the message quotes, may be an address with a password.
  Error masked = error;
  if (code == Exit::kInvalidInput) masked.message = mask_addresses(error.message);
  fmt::print(stderr, "error: {}\n", masked.describe());
  return code;
}

std::string examples(const std::vector<std::string>& commands) {
  std::string footer = "Examples:";
  for (const std::string& command : commands) footer += "\n  penstock " + command;
  return footer;
}

Exit run_program(int argc, const char* const* argv) {
  // A closed pipe or socket is reported where it is written to.
  std::signal(SIGPIPE, SIG_IGN);

  CLI::App app("Runs Goldsky Turbo pipeline files on your own machine.", "penstock");
  app.set_version_flag("--version", "penstock " PENSTOCK_VERSION);
  app.require_subcommand(1);
  app.failure_message([](const CLI::App* command, const CLI::Error& error) {
    return mask_addresses(CLI::FailureMessage::simple(command, error));
  });
  app.get_formatter()->enable_footer_formatting(false);  // Examples keep their lines.
  // In the order of the help.
  std::vector verbs{add_init(app), add_validate(app), add_test(app), add_estimate(app),
                    add_run(app)};
  verbs.append_range(add_lifecycle(app));
  verbs.push_back(add_rebuild(app));
  for (const auto add :
       {add_why, add_dead_letters, add_replay, add_secret, add_chain, add_db, add_cache, add_table,
        add_dataset, add_sql, add_devnet, add_schema, add_completion, add_help}) {
    verbs.push_back(add(app));
  }
  // Set last, or the verbs would inherit it.
  app.footer(examples({"init wallet", "run wallet.yaml", "help init"}));

  std::vector<std::string> arguments(argv + 1, argv + argc);
  // So that `alias goldsky=penstock` works.
  if (!arguments.empty() && arguments.front() == "turbo") arguments.erase(arguments.begin());
  if (arguments.empty()) {
    fmt::print(stderr, "{}", app.help());
    return Exit::kInvalidInput;
  }

  std::vector<std::string> names;
  names.reserve(verbs.size());
  for (const Verb& verb : verbs) names.push_back(verb.command->get_name());
  if (const auto& word = arguments.front();
      !word.starts_with('-') && !std::ranges::contains(names, word)) {
    std::erase(names, "supervise");  // Hidden.
    return refuse({fmt::format("the verb '{}' is not supported", word),
                   verb_meant_by(word).value_or(suggest(word, names))});
  }

  try {
    std::ranges::reverse(arguments);  // CLI11 takes them from the back.
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Exit::kSuccess : Exit::kInvalidInput;
  }
  const auto chosen =
      std::ranges::find_if(verbs, [](const Verb& v) { return v.command->parsed(); });
  return chosen->run(Environment::of_process());
}

}  // namespace penstock::cli
