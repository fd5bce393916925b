#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <CLI/CLI.hpp>

#include "cli/verb.h"
#include "cli/verbs/store_actions.h"

namespace penstock::cli {
namespace {

// A verb whose sub-commands share one set of arguments.
class Family {
 public:
  Family(CLI::App& app, const char* name, const char* help)
      : command_(app.add_subcommand(name, help)->require_subcommand(1)) {}

  StoreArguments& arguments() const { return *arguments_; }

  CLI::App* add(const char* name, const char* help, StoreAction* action,
                const std::vector<std::string>& uses) {
    first_uses_.push_back(uses.front());
    CLI::App* command = command_->add_subcommand(name, help)->footer(examples(uses));
    actions_.emplace_back(command, action);
    return command;
  }

  void offer_json(CLI::App* command) const {
    command->add_flag("--json", arguments_->json, "Print JSON");
  }

  Verb finish() const {
    command_->footer(examples(first_uses_));
    return {command_, [arguments = arguments_, actions = actions_](const Environment& environment) {
              const auto& [command, action] = *std::ranges::find_if(
                  actions, [](const auto& each) { return each.first->parsed(); });
              for (std::string& word : command->remaining()) {
                arguments->words.push_back(std::move(word));
              }
              const Result<Exit> exit = action(environment, *arguments);
              return exit ? *exit : report(exit.error());
            }};
  }

 private:
  CLI::App* command_;
  std::shared_ptr<StoreArguments> arguments_ = std::make_shared<StoreArguments>();
  std::vector<std::pair<CLI::App*, StoreAction*>> actions_;
  std::vector<std::string> first_uses_;
};

}  // namespace

Verb add_secret(CLI::App& app) {
  Family family(app, "secret", "Store the credentials that pipelines name in secret_name");
  StoreArguments& arguments = family.arguments();
  const auto named = [&](CLI::App* command) {
    command->add_option("name,--name", arguments.name, "The secret's name")->required();
    // The parser's own complaint would quote a value that was put in the wrong place.
    return command->allow_extras();
  };
  const auto valued = [&](CLI::App* command) {
    named(command)->add_option("--value", arguments.value,
                               "A URL or Turbo's JSON; other users can see a command line");
    command->add_option("--description", arguments.description, "A note, shown by list");
  };
  valued(family.add("create", "Store a secret, from a hidden prompt or standard input",
                    create_secret,
                    {"secret create MY_POSTGRES",
                     "secret create MY_POSTGRES --description 'the ledger' < url.txt"}));
  valued(family.add(
      "update", "Change a secret's value, or its description", update_secret,
      {"secret update MY_POSTGRES", "secret update MY_POSTGRES --description 'the old ledger'"}));
  family.offer_json(family.add("list", "Show each secret's name, type and description",
                               list_secrets, {"secret list"}));
  family.offer_json(named(family.add("reveal", "Print a secret's value", reveal_secret,
                                     {"secret reveal MY_POSTGRES"})));
  named(family.add("delete", "Delete a secret", delete_secret, {"secret delete MY_POSTGRES"}))
      ->add_flag("-f,--force", arguments.force, "Do not ask first");
  return family.finish();
}

Verb add_chain(CLI::App& app) {
  Family family(app, "chain", "Store the JSON-RPC endpoints of chains");
  StoreArguments& arguments = family.arguments();
  const auto named = [&](CLI::App* command) {
    command->add_option("prefix", arguments.name, "The chain, as in dataset_name")->required();
    return command->allow_extras();  // So that the parser never quotes an address.
  };
  named(family.add("add", "Add endpoints to a chain's list", add_endpoints,
                   {"chain add base", "chain add base < endpoints.txt",
                    "chain add ethereum http://127.0.0.1:8545"}))
      ->add_option("url", arguments.words,
                   "Leave out one that holds a key, to give it at a prompt or on standard input");
  family.offer_json(family.add("list", "Show each chain's endpoints, without their keys",
                               list_chains, {"chain list"}));
  named(family.add("remove", "Forget a chain's endpoints", remove_chain, {"chain remove base"}));
  return family.finish();
}

Verb add_db(CLI::App& app) {
  Family family(app, "db", "Run a local Postgres for pipelines to write to");
  CLI::App* start = family.add("start", "Start it, and store its address as a secret", start_db,
                               {"db start", "db start --secret MY_POSTGRES"});
  start->add_option("--secret", family.arguments().name, "The secret's name; at first DATABASE");
  family.offer_json(start);
  family.add("stop", "Stop it, keeping its data", stop_db, {"db stop"});
  family.offer_json(
      family.add("url", "Print its address, with the password", print_db_url, {"db url"}));
  family
      .add("psql", "Open psql on it, passing on any arguments", run_psql,
           {"db psql", "db psql -c 'SELECT count(*) FROM transfers'"})
      ->prefix_command();
  return family.finish();
}

}  // namespace penstock::cli
