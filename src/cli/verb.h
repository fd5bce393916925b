#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"
#include "base/error.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace penstock::cli {

enum class Exit : std::uint8_t { kSuccess = 0, kFailure = 1, kInvalidInput = 2 };

// A sub-command: its declared arguments, and what to do once they are parsed.
struct Verb {
  CLI::App* command;
  std::function<Exit(const Environment&)> run;
};

Verb add_init(CLI::App& app);
Verb add_schema(CLI::App& app);
Verb add_completion(CLI::App& app);
Verb add_help(CLI::App& app);
Verb add_run(CLI::App& app);
Verb add_rebuild(CLI::App& app);
Verb add_validate(CLI::App& app);
Verb add_dead_letters(CLI::App& app);
Verb add_replay(CLI::App& app);
Verb add_test(CLI::App& app);
Verb add_why(CLI::App& app);
Verb add_sql(CLI::App& app);
Verb add_table(CLI::App& app);
Verb add_dataset(CLI::App& app);
Verb add_devnet(CLI::App& app);
Verb add_secret(CLI::App& app);
Verb add_chain(CLI::App& app);
Verb add_db(CLI::App& app);
Verb add_cache(CLI::App& app);
Verb add_estimate(CLI::App& app);

// Writes all of `text` to standard output, or reports that it could not.
Exit print_result(std::string_view text);

// Prints the error on standard error and returns `code`.
Exit report(const Error& error, Exit code = Exit::kFailure);
// The same, for a mistake in what the user gave.
inline Exit refuse(const Error& error) { return report(error, Exit::kInvalidInput); }

// The footer of a verb's help. Each command is given without the program's name.
std::string examples(const std::vector<std::string>& commands);

}  // namespace penstock::cli
