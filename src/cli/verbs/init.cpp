#include "cli/verbs/init.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/file.h"
#include "base/text/text.h"
#include "cli/load.h"
#include "engine/plan/planner.h"
#include "evm/abi/parse.h"
#include "ops/scaffold/sql_names.h"
#include "sources/dataset/catalogue.h"
#include "trial/test_file.h"

namespace penstock::cli {
namespace {

std::string name_from(const std::string& file) {
  std::string name = ops::snake_case(std::filesystem::path(file).stem().string());
  std::ranges::replace(name, '_', '-');
  return name;
}

// An ABI within its own limits can still exceed those of SQL or of a pipeline file.
Result<> check(const std::string& yaml, const Environment& environment) {
  const connector::Connectors connectors = all_connectors();
  const engine::PlanOptions options{connectors, environment, Log::to_standard_error(), true};
  Diagnostics diagnostics;
  if (yaml.size() > config::kMaxFileBytes) {
    return fail("the pipeline would be too large", "choose fewer events with --event");
  }
  if (engine::make_plan(yaml, options, diagnostics)) return {};
  return fail(fmt::format("the pipeline would not be valid:\n{}",
                          trim(diagnostics.render("<draft>", yaml))));
}

Result<ops::Draft> draft(ops::Template kind, const InitArguments& arguments,
                         const Environment& environment) {
  ops::Choices choices = arguments.choices;
  if (!choices.chain.empty()) choices.chain = TRY(sources::check_chain_prefix(choices.chain));
  if (arguments.abi_file) {
    choices.abi = TRY(read_text_file(*arguments.abi_file, evm::abi::kMaxAbiBytes));
  }
  ops::Draft pipeline = TRY(ops::draft_pipeline(kind, std::move(choices)));
  TRY(check(pipeline.yaml, environment));
  return pipeline;
}

Exit save(const std::string& path, const std::string& text, bool force) {
  std::FILE* file = std::fopen(path.c_str(), force ? "we" : "wxe");
  if (file == nullptr && errno == EEXIST) {
    return refuse(
        {fmt::format("{} exists", path), "name another file, or replace it with --force"});
  }
  if (file != nullptr) {
    const bool is_whole = std::fwrite(text.data(), 1, text.size(), file) == text.size();
    if (std::fclose(file) == 0 && is_whole) return Exit::kSuccess;
  }
  const std::string cause = std::generic_category().message(errno);
  if (file != nullptr && !force) std::remove(path.c_str());
  return report({fmt::format("cannot write {}: {}", path, cause)});
}

// A test file is never replaced, since no template can bring back the user's cases.
Exit save_tests(const std::string& pipeline_file, const std::string& tests) {
  std::error_code ignored;
  // A device or a pipe has no folder of the user's around it.
  if (!std::filesystem::is_regular_file(pipeline_file, ignored)) return Exit::kSuccess;
  const std::string file = trial::test_file_of(pipeline_file);
  if (!std::filesystem::exists(file, ignored)) return save(file, tests, /*force=*/false);
  if (read_text_file(file, config::kMaxFileBytes).value_or("") != tests) {
    fmt::print(stderr,
               "note: {} is kept; for the template's cases, remove it and run this again "
               "with --force\n",
               file);
  }
  return Exit::kSuccess;
}

std::string as_argument(const std::string& path) {
  std::string word = path.starts_with('-') ? "./" : "";
  for (const char c : path) word += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  const bool is_plain = ascii_lower(word).find_first_not_of(
                            "abcdefghijklmnopqrstuvwxyz0123456789_-./") == std::string::npos;
  return is_plain ? word : fmt::format("'{}'", word);
}

void print_next_steps(const InitArguments& arguments, const ops::Draft& pipeline) {
  const std::string file = as_argument(arguments.file);
  const std::string& secret = arguments.choices.secret;
  const auto step = [](const std::string& command, std::string_view remark) {
    fmt::print("  {:52}  # {}\n", command, remark);
  };
  fmt::print("wrote {}, which fills {}\nits cases are in {}\n\nNext:\n", file,
             fmt::join(pipeline.tables, ", "), as_argument(trial::test_file_of(arguments.file)));
  step("penstock test " + file, "after each change; it needs no node or database");
  step(fmt::format("penstock chain add {}", pipeline.chain), "your node's address, once");
  if (secret == ops::Choices().secret) {
    step("penstock db start", "or, for your own Postgres: penstock secret create " + secret);
  } else {
    step("penstock secret create " + secret, "your database's address, once");
  }
  if (!pipeline.lack_history.empty()) {
    step(fmt::format("penstock table add {} watchlist {}", file,
                     fmt::join(pipeline.lack_history, " ")),
         "for earlier transfers too; add more at any time");
  } else if (pipeline.has_watchlist) {
    step(fmt::format("penstock table add {} watchlist 0x...{}", file, pipeline.watchlist_columns),
         arguments.choices.addresses.empty() || !pipeline.watchlist_columns.empty()
             ? "what to watch; add more at any time"
             : "to watch more, at any time");
  }
  step("penstock run " + file, "or apply, to run it in the background");
}

}  // namespace

Exit init(ops::Template kind, const std::string& usual_name, InitArguments arguments,
          const Environment& environment) {
  std::string& name = arguments.choices.name;
  if (name.empty()) name = name_from(arguments.file);
  if (name.empty()) name = usual_name;
  if (arguments.file.empty()) arguments.file = name + ".yaml";

  const auto pipeline = draft(kind, arguments, environment);
  if (!pipeline) {
    // An endpoint, with its key, is easily given for --chain.
    return refuse({mask_addresses(pipeline.error().describe())});
  }
  for (const std::string& note : pipeline->notes) fmt::print(stderr, "note: {}\n", note);
  if (arguments.file == "-") return print_result(pipeline->yaml);
  Exit saved = save(arguments.file, pipeline->yaml, arguments.force);
  if (saved != Exit::kSuccess) return saved;
  saved = save_tests(arguments.file, pipeline->tests);
  if (saved != Exit::kSuccess && !arguments.force) std::remove(arguments.file.c_str());
  if (saved == Exit::kSuccess) print_next_steps(arguments, *pipeline);
  return saved;
}

}  // namespace penstock::cli
