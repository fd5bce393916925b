// The verbs that help to write pipelines and commands: init, schema, completion and help.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "base/text/text.h"
#include "cli/completion.h"
#include "cli/key_reference.h"
#include "cli/load.h"
#include "cli/verb.h"
#include "cli/verbs/init.h"

namespace penstock::cli {
namespace {

// An empty group hides a verb or flag from the help.
std::vector<const CLI::App*> shown_verbs(const CLI::App& app) {
  return app.get_subcommands(
      [](const CLI::App* verb) { return !verb->get_group().empty() && !verb->get_name().empty(); });
}

// CLI11 tells them only in the type's name: "TEXT:{plain,json}".
std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const std::size_t open = type.find('{');
  if (open == std::string::npos) return {};
  const auto choices =
      split(std::string_view(type).substr(open + 1, type.find('}') - open - 1), ',');
  return {choices.begin(), choices.end()};
}

void add_option(Completions& verb, const CLI::Option& option) {
  const std::vector<std::string> choices = choices_of(option);
  if (option.get_positional()) {
    verb.takes_files |= choices.empty();
    for (const std::string& choice : choices) verb.words.push_back({choice, ""});
  }
  const auto add_flag = [&](const std::string& text) {
    verb.flags.push_back(
        {{text, option.get_description()}, option.get_items_expected_min() > 0, choices});
  };
  for (const std::string& name : option.get_lnames()) add_flag("--" + name);
  for (const std::string& name : option.get_snames()) add_flag("-" + name);
}

void collect(const CLI::App& app, const std::string& path, std::vector<Completions>& all) {
  Completions own{.path = path};
  for (const CLI::Option* option : app.get_options()) {
    if (!option->get_group().empty()) add_option(own, *option);
  }
  for (const CLI::App* verb : shown_verbs(app)) {
    own.words.push_back({verb->get_name(), verb->get_description()});
    // Without a path of its own, `help` is followed by the verbs again.
    if (verb->get_name() != "help") collect(*verb, path + verb->get_name() + '/', all);
  }
  all.push_back(std::move(own));
}

Exit show_help(const CLI::App& app, const std::vector<std::string>& words) {
  const CLI::App* command = &app;
  std::string name = app.get_name();
  for (const std::string& word : words) {
    const std::vector<const CLI::App*> verbs = shown_verbs(*command);
    const auto found = std::ranges::find(verbs, word, &CLI::App::get_name);
    if (found == verbs.end()) {
      std::vector<std::string> names;
      names.reserve(verbs.size());
      for (const CLI::App* verb : verbs) names.push_back(verb->get_name());
      return refuse({fmt::format("{} has no verb '{}'", name, word), suggest(word, names)});
    }
    command = *found;
    name += ' ' + word;
  }
  return print_result(app.get_formatter()->make_help(command, name, CLI::AppFormatMode::Normal));
}

CLI::App* add_template(CLI::App& init, const char* name, const char* help, const char* address_help,
                       InitArguments& arguments) {
  ops::Choices& choices = arguments.choices;
  CLI::App* verb = init.add_subcommand(name, help);
  verb->add_option("file", arguments.file,
                   "Where to write; - is standard output. Default: NAME.yaml");
  verb->add_option("--name", choices.name,
                   "The pipeline's name, which begins its tables' names. Default: the file's");
  verb->add_option("--chain", choices.chain, "The dataset prefix. Default: ethereum");
  verb->add_option("--address", choices.addresses, address_help)
      ->delimiter(',')
      ->allow_extra_args(false);
  verb->add_option("--start-at", choices.start_at,
                   "earliest, latest or a block number. Default: latest");
  verb->add_option("--secret", choices.secret, "The name of the database's secret")
      ->capture_default_str();
  verb->add_flag("--force", arguments.force, "Replace the pipeline file; its test file is kept");
  return verb;
}

CLI::Option* add_abi(CLI::App& verb, const char* help, InitArguments& arguments) {
  CLI::Option* abi = verb.add_option("--abi", arguments.abi_file, help)->type_name("FILE");
  verb.add_option("--event", arguments.choices.events, "Only these of the ABI's events")
      ->delimiter(',')
      ->allow_extra_args(false);
  return abi;
}

CLI::App* add_factory(CLI::App& init, InitArguments& arguments) {
  CLI::App* factory =
      add_template(init, "factory", "The events of the contracts that a factory creates",
                   "The factory. Default: Uniswap V3's on base", arguments);
  factory->get_option("--chain")->description(
      "The dataset prefix. Default: base, or ethereum with --address");
  factory->get_option("--start-at")
      ->description("Ideally the block in which the factory was deployed. Default: earliest");
  factory->add_option("--created", arguments.choices.created,
                      "The factory's event, as a declaration. Default: Uniswap V3's PoolCreated");
  factory->add_option("--child", arguments.choices.child,
                      "Its parameter that holds the new contract, if it has several addresses");
  add_abi(*factory, "The new contracts' ABI. Default: Swap, or raw logs with --created", arguments);
  factory->footer(
      "Examples:\n"
      "  penstock init factory\n"
      "  penstock init factory vaults.yaml --address 0x... --abi vault.json \\\n"
      "    --created 'event Created(address indexed owner, address vault)' --child vault");
  return factory;
}

}  // namespace

Verb add_init(CLI::App& app) {
  const auto arguments = std::make_shared<InitArguments>();
  CLI::App* command = app.add_subcommand("init", "Write a pipeline file to start from");
  command->require_subcommand(1);
  command->footer(
      examples({"init wallet", "init events usdc.yaml --abi erc20.json --address 0x..."}));

  CLI::App* wallet = add_template(*command, "wallet", "ERC-20 transfers to or from watched wallets",
                                  "Wallets to watch, besides those of the watchlist", *arguments);
  wallet->footer(
      examples({"init wallet",
                "init wallet treasury.yaml --chain base --address 0x... --start-at 20000000"}));
  CLI::App* token = add_template(*command, "token", "Every transfer of watched ERC-20 tokens",
                                 "Tokens to watch, besides those of the watchlist", *arguments);
  token->footer(
      examples({"init token usdc.yaml --address 0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48"}));
  CLI::App* factory = add_factory(*command, *arguments);
  CLI::App* events = add_template(*command, "events", "A typed table for each event of an ABI",
                                  "The contracts. Default: all", *arguments);
  add_abi(*events, "A JSON ABI, a compiler's artifact or declarations; - is standard input",
          *arguments)
      ->required();
  events->footer(examples({"init events --abi out/Vault.sol/Vault.json --address 0x...",
                           "init events - --abi erc20.json --event Transfer,Approval"}));

  CLI::App* balances = add_template(
      *command, "balances", "ERC-20 balances of watched wallets, or of a token's holders",
      "Tokens, to keep all their holders' balances in place of a watchlist", *arguments);
  balances->get_option("--start-at")
      ->description(
          "earliest, latest or a block number. Default: latest, or earliest with --address");
  balances->footer(
      examples({"init balances", "init balances holders.yaml --address 0x... --start-at 6082465"}));
  CLI::App* candles =
      add_template(*command, "candles", "A candle for each minute of Uniswap V3 pools",
                   "The pools. Default: all that Uniswap V3's factory creates on base", *arguments);
  candles->get_option("--chain")->description(
      "The dataset prefix. Default: base, or ethereum with --address or --factory");
  candles->get_option("--start-at")
      ->description(
          "earliest, latest or a block number. Default: earliest, or latest with --address");
  candles->add_option("--factory", arguments->choices.factory, "Another factory of such pools")
      ->excludes("--address");
  candles->footer(examples({"init candles", "init candles usdc-weth.yaml --address 0x..."}));
  CLI::App* deposits =
      add_template(*command, "deposits", "Deposits of ETH and tokens to customers' addresses",
                   "The tokens to accept. Default: all", *arguments);
  deposits->footer(examples({"init deposits", "init deposits --chain base --address 0x..."}));

  const std::vector<std::pair<CLI::App*, ops::Template>> templates{
      {wallet, ops::Template::kWallet},     {token, ops::Template::kToken},
      {factory, ops::Template::kFactory},   {events, ops::Template::kEvents},
      {balances, ops::Template::kBalances}, {candles, ops::Template::kCandles},
      {deposits, ops::Template::kDeposits}};
  return {command, [arguments, templates](const Environment& environment) {
            const auto& [verb, kind] = *std::ranges::find_if(
                templates, [](const auto& each) { return each.first->parsed(); });
            return init(kind, verb->get_name(), *arguments, environment);
          }};
}

Verb add_schema(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("schema", "Print a JSON Schema of pipeline files, for editors");
  const CLI::Option* markdown =
      command->add_flag("--markdown", "Print a reference of every key instead");
  command->footer(examples({"schema > penstock.schema.json", "schema --markdown"}));
  return {command, [markdown](const Environment& /*environment*/) {
            const connector::Connectors connectors = all_connectors();
            return print_result(markdown->count() > 0 ? key_reference(connectors)
                                                      : key_schema(connectors));
          }};
}

Verb add_completion(CLI::App& app) {
  const auto shell = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand("completion", "Print a shell's completion script");
  command->add_option("shell", *shell, "The shell")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish"}));
  command->footer(examples({"completion bash > ~/.local/share/bash-completion/completions/penstock",
                            "completion zsh > \"$fpath[1]/_penstock\"",
                            "completion fish > ~/.config/fish/completions/penstock.fish"}));
  return {command, [&app, shell](const Environment& /*environment*/) {
            std::vector<Completions> verbs;
            collect(app, "/", verbs);
            if (*shell == "bash") return print_result(bash_completion(verbs));
            return print_result(*shell == "zsh" ? zsh_completion(verbs) : fish_completion(verbs));
          }};
}

Verb add_help(CLI::App& app) {
  const auto words = std::make_shared<std::vector<std::string>>();
  CLI::App* command = app.add_subcommand("help", "Show a verb's flags and examples");
  command->add_option("verb", *words, "A verb, and perhaps one of its own");
  command->footer(examples({"help run", "help init events"}));
  return {command,
          [&app, words](const Environment& /*environment*/) { return show_help(app, *words); }};
}

}  // namespace penstock::cli
