#include <filesystem>
#include <fstream>
#include <memory>
#include <string>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "base/private_file.h"
#include "base/text/file.h"
#include "base/text/text.h"
#include "cli/load.h"
#include "cli/verb.h"
#include "trial/difference.h"
#include "trial/run_case.h"
#include "trial/why.h"

namespace penstock::cli {
namespace {

std::unexpected<Error> needs_a_named_file() {
  return fail("a test file lies beside its pipeline file", "give the file's name, not -");
}

// A test file stands for the pipeline beside it.
std::string pipeline_file_meant_by(const std::string& file) {
  std::filesystem::path stem = std::filesystem::path(file).replace_extension();
  if (stem.extension() != ".test") return file;
  for (const char* extension : {".yaml", ".yml"}) {
    std::error_code ignored;
    const auto pipeline = std::filesystem::path(stem).replace_extension(extension);
    if (std::filesystem::exists(pipeline, ignored)) return pipeline.string();
  }
  return file;
}

Exit run_tests(const std::string& given, const Environment& environment) {
  if (given == "-") return refuse(needs_a_named_file().error());
  const std::string file = pipeline_file_meant_by(given);
  const auto plan = load_pipeline(file, environment, Log::to_standard_error(),
                                  {.offline = true, .read_only = true});
  if (!plan) return Exit::kInvalidInput;
  const std::string test_file = trial::test_file_of(file);
  constexpr auto kRemedy = "write a case, or record one with `penstock why FILE --tx HASH --save`";
  if (std::error_code error; !std::filesystem::exists(test_file, error) && !error)
    return refuse({fmt::format("there is no test file {}", test_file), kRemedy});
  const auto text = read_text_file(test_file, config::kMaxFileBytes);
  if (!text) return refuse(text.error());
  Diagnostics diagnostics;
  const std::vector<trial::Case> cases = trial::read_cases(*plan, *text, diagnostics);
  fmt::print(stderr, "{}", diagnostics.render(test_file, *text));
  if (diagnostics.has_errors()) return Exit::kInvalidInput;
  if (cases.empty()) return refuse({fmt::format("{} has no case", test_file), kRemedy});

  std::string lines;
  std::size_t failed = 0;
  for (const trial::Case& each : cases) {
    const std::string failures = trial::run_case(*plan, each, *text);
    failed += failures.empty() ? 0 : 1;
    lines += failures.empty() ? fmt::format("ok      {}\n", each.name)
                              : fmt::format("FAILED  {} ({}:{})\n{}", each.name, test_file,
                                            trial::line_of(*text, each.span), failures);
  }
  const Exit printed =
      print_result(fmt::format("{}{} passed, {} failed\n", lines, cases.size() - failed, failed));
  return failed > 0 ? Exit::kFailure : printed;
}

// An explorer's link will do too.
Result<std::string> transaction_hash_in(std::string_view typed) {
  constexpr std::size_t kDigits = 64;
  std::string digits = ascii_lower(trim(typed));
  if (const std::size_t at = digits.rfind("/tx/"); at != std::string::npos)
    digits = digits.substr(at + 4, digits.find_first_of("/?#", at + 4) - at - 4);
  if (digits.starts_with("0x")) digits.erase(0, 2);
  if (digits.size() == kDigits && digits.find_first_not_of("0123456789abcdef") == std::string::npos)
    return "0x" + digits;
  return fail(fmt::format("--tx '{:.100}' is not a transaction's hash", on_one_line(typed)),
              "write 0x and 64 hex digits");
}

// The file keeps its bytes, and what is added gets its line ends.
Result<> save_case(const engine::Plan& plan, const trial::Recording& recording,
                   const std::string& hash, const std::string& file) {
  std::error_code ignored;
  const std::string text = std::filesystem::exists(file, ignored)
                               ? TRY(read_text_file(file, config::kMaxFileBytes))
                               : "";
  const std::string addition =
      TRY(trial::case_to_append(plan, recording, "transaction " + hash, text));
  std::string first_line;
  std::getline(std::ifstream(file, std::ios::binary), first_line);
  if (first_line.contains('\0')) return fail("it is not UTF-8", "save it as UTF-8");

  const std::uintmax_t size = text.empty() ? 0 : std::filesystem::file_size(file, ignored);
  std::ofstream out(file, std::ios::binary | std::ios::app);
  for (const char c : addition) {
    if (c == '\n' && first_line.ends_with('\r')) out << '\r';
    out << c;
  }
  out.close();
  if (out) return {};
  auto failure = file_failure("write", file);
  std::filesystem::resize_file(file, size, ignored);
  return failure;
}

struct WhyArguments {
  std::string file;
  std::string transaction;
  bool saves = false;
};

Exit explain_why(const WhyArguments& arguments, const Environment& environment) {
  const auto hash = transaction_hash_in(arguments.transaction);
  if (!hash) return refuse(hash.error());
  if (arguments.saves && arguments.file == "-") return refuse(needs_a_named_file().error());
  const auto plan =
      load_pipeline(arguments.file, environment, Log::to_standard_error(), {.read_only = true});
  if (!plan) return Exit::kInvalidInput;
  const auto reads_chain = [](const auto& node) { return node.source->shape().has_blocks; };
  if (std::ranges::none_of(plan->sources, reads_chain)) {
    return refuse({"the pipeline reads no chain, so it has no transactions",
                   "to follow a row of a file or a topic, give it to `penstock test`"});
  }

  const auto explanation = trial::explain_transaction(*plan, *hash, {});
  if (!explanation) return report(explanation.error());
  if (print_result(explanation->text) != Exit::kSuccess) return Exit::kFailure;
  if (arguments.saves) {
    const std::string file = trial::test_file_of(arguments.file);
    const auto saved = during(save_case(*plan, explanation->recording, *hash, file),
                              [&] { return "no case was added to " + file; });
    if (!saved) return report(saved.error());
    fmt::print("\nadded a case to {}\n", file);
  }
  return explanation->is_complete ? Exit::kSuccess : Exit::kFailure;
}

}  // namespace

Verb add_test(CLI::App& app) {
  const auto file = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand(
      "test", "Run the cases in NAME.test.yaml, with no node, database or secret");
  command->add_option("file,-f,--file", *file, "The pipeline file, NAME.yaml")->required();
  command->footer(examples({"test wallet.yaml"}));
  return {command,
          [file](const Environment& environment) { return run_tests(*file, environment); }};
}

Verb add_why(CLI::App& app) {
  const auto arguments = std::make_shared<WhyArguments>();
  CLI::App* command =
      app.add_subcommand("why", "Show what a pipeline does with each log of a transaction");
  command->add_option("file,-f,--file", arguments->file, "The pipeline file")->required();
  command->add_option("--tx", arguments->transaction, "The transaction's hash")
      ->type_name("HASH")
      ->required();
  command->add_flag("--save", arguments->saves, "Also record it as a case in NAME.test.yaml");
  command->footer(examples({"why wallet.yaml --tx 0x...", "why wallet.yaml --tx 0x... --save"}));
  return {command, [arguments](const Environment& environment) {
            return explain_why(*arguments, environment);
          }};
}

}  // namespace penstock::cli
