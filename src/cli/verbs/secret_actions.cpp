#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include "base/text/json_object.h"
#include "base/text/text.h"
#include "cli/private_input.h"
#include "cli/verbs/store_actions.h"
#include "config/secret_store.h"
#include "config/secrets.h"
#include "http/headers.h"
#include "http/url.h"
#include "kafka/cluster.h"
#include "postgres/target.h"
#include "s3/access.h"
#include "sinks/clickhouse/account.h"
#include "webhook/signing_key.h"

namespace penstock::cli {
namespace {

using config::SecretStore;
using config::StoredSecret;

constexpr std::size_t kMaxDescriptionBytes = 1000;
constexpr std::array<std::string_view, 9> kTurboTypes{
    "jdbc", "httpauth", "clickHouse",    "kafka",     "s3",
    "sqs",  "dynamodb", "elasticSearch", "opensearch"};
constexpr auto kForms =
    "give a postgres:// or kafka:// URL, a header as `Name: value`, a whsec_ key, or Turbo's JSON, "
    "which has a "
    "\"type\"";

Result<std::string> type_of_json(const std::string& value) {
  simdjson::dom::parser parser;
  simdjson::dom::object object;
  if (parser.parse(value).get(object) != simdjson::SUCCESS) {
    return fail("it is not a well-formed JSON object", kForms);
  }
  std::string_view type;
  if (object["type"].get(type) != simdjson::SUCCESS) {
    type = object["secretKey"].error() == simdjson::SUCCESS ? "httpauth" : "jdbc";
    if (object["accessKeyId"].error() == simdjson::SUCCESS) type = "s3";
  }
  const auto known = std::ranges::find_if(
      kTurboTypes, [&](std::string_view each) { return equals_ignoring_case(each, type); });
  if (known == kTurboTypes.end()) {
    return fail("its \"type\" is none of Turbo's",
                fmt::format("use one of {}", fmt::join(kTurboTypes, ", ")));
  }
  std::string_view protocol;
  const bool is_mysql =
      object["protocol"].get(protocol) == simdjson::SUCCESS && protocol == "mysql";
  if (*known == "jdbc" && !is_mysql) TRY(postgres::Target::parse(value));
  if (*known == "httpauth") TRY(http::AuthSecret::parse(value));
  if (*known == "clickHouse") TRY(sinks::clickhouse::Account::parse(value));
  if (*known == "kafka") TRY(kafka::Cluster::parse(value));
  if (*known == "s3") TRY(s3::Credentials::parse(value));
  return std::string(*known);
}

// Checks a value of a type that Penstock uses. No error quotes it.
Result<std::string> type_of(const std::string& value) {
  if (value.empty()) return fail("it is empty", kForms);
  if (value.size() > config::kMaxSecretBytes) {
    return fail(fmt::format("it is over the limit of {} KiB", config::kMaxSecretBytes >> 10U));
  }
  if (value.contains('\0') || find_invalid_utf8(value) != std::string::npos) {
    return fail("it is not UTF-8 text", kForms);
  }
  if (value.starts_with('{')) return type_of_json(value);
  if (value.starts_with("postgres:") || value.starts_with("postgresql:")) {
    TRY(postgres::Target::parse(value));
    return "jdbc";
  }
  if (value.starts_with(webhook::SigningKey::kPrefix)) {
    TRY(webhook::SigningKey::parse(value));
    return "signing";
  }
  if (value.starts_with("kafka://") || value.starts_with("kafkas://")) {
    TRY(kafka::Cluster::parse(value));
    return "kafka";
  }
  if (value.starts_with("mysql://")) return "jdbc";
  if (http::Url::parse(value)) return "clickHouse";
  // "jdbc:postgresql://..." would pass for a header.
  if (!value.contains(':') || value.substr(0, value.find(' ')).contains("://")) {
    return fail("it has none of the forms of a secret", kForms);
  }
  // An access key's id is in capitals, and seldom has a hyphen as a header's name does.
  const std::string id = value.substr(0, value.find(':'));
  if (!value.contains(' ') && !id.contains('-') && ascii_upper(id) == id &&
      s3::Credentials::parse(value))
    return "s3";
  TRY(http::AuthSecret::parse(value));
  return "httpauth";
}

Result<std::string> checked_name(const StoreArguments& arguments) {
  if (arguments.value) hide_argument(*arguments.value);
  if (!arguments.words.empty()) {
    return fail("there are more arguments than expected",
                "give the value at the prompt, on standard input or after --value; see --help");
  }
  std::string name = arguments.name.value_or("");
  TRY(config::check_secret_name(name));
  const std::string description = arguments.description.value_or("");
  if (description.size() > kMaxDescriptionBytes ||
      std::ranges::any_of(description, [](unsigned char byte) { return byte < ' '; })) {
    return fail(fmt::format("a description is one line of up to {} bytes", kMaxDescriptionBytes));
  }
  return name;
}

// Fills in the value and its type.
Result<> read_value(const StoreArguments& arguments, StoredSecret& secret) {
  if (arguments.value) {
    fmt::print(stderr,
               "warning: other users and your shell's history can see a command line; prefer the "
               "prompt or standard input to --value\n");
  }
  const std::string given =
      arguments.value ? *arguments.value
                      : TRY(read_private_input("Value of " + secret.name, config::kMaxSecretBytes));
  secret.value = trim(given);
  secret.type = TRY(during(type_of(secret.value), [] { return "the value cannot be stored"; }));
  return {};
}

std::unexpected<Error> no_such_secret(const SecretStore& store, const std::string& name) {
  const std::string hint =
      suggest(config::secret_key(name), store.keys().value_or(std::vector<std::string>{}));
  return fail(fmt::format("no secret '{}' is stored", name),
              hint.empty() ? fmt::format("run `penstock secret create {}`", name) : hint);
}

Result<StoredSecret> existing(const SecretStore& store, const std::string& name) {
  auto secret = TRY(store.find(name));
  if (!secret) return no_such_secret(store, name);
  return *std::move(secret);
}

Result<> check_unused(const SecretStore& store, const std::string& name) {
  const auto secret = TRY(store.find(name));
  if (!secret) return {};
  return fail(fmt::format("the secret '{}' already exists", secret->name),
              fmt::format("change it with `penstock secret update {}`", secret->name));
}

}  // namespace

void warn_if_outranked(const Environment& environment, std::string_view secret) {
  if (const auto variable = config::secret_variable(environment, secret)) {
    fmt::print(stderr, "warning: {} is set, and outranks the stored secret\n", *variable);
  }
}

Result<Exit> create_secret(const Environment& environment, const StoreArguments& arguments) {
  const auto name = checked_name(arguments);
  if (!name) return refuse(name.error());
  const SecretStore store = TRY(SecretStore::open(environment));
  // Before the prompt, and again under the lock, which is not held while someone types.
  TRY(check_unused(store, *name));
  StoredSecret secret{.name = *name, .description = arguments.description.value_or("")};
  if (const auto read = read_value(arguments, secret); !read) return refuse(read.error());
  const FileLock lock = TRY(store.lock());
  TRY(check_unused(store, *name));
  TRY(store.write(secret));
  fmt::print("created the {} secret '{}'\n", secret.type, secret.name);
  warn_if_outranked(environment, *name);
  return Exit::kSuccess;
}

Result<Exit> update_secret(const Environment& environment, const StoreArguments& arguments) {
  const auto name = checked_name(arguments);
  if (!name) return refuse(name.error());
  const SecretStore store = TRY(SecretStore::open(environment));
  StoredSecret given = TRY(existing(store, *name));
  const bool changes_value = arguments.value || !arguments.description;
  if (changes_value) {
    if (const auto read = read_value(arguments, given); !read) return refuse(read.error());
  }
  const FileLock lock = TRY(store.lock());
  StoredSecret secret = TRY(existing(store, *name));
  if (changes_value) {
    secret.value = given.value;
    secret.type = given.type;
  }
  secret.description = arguments.description.value_or(secret.description);
  TRY(store.write(secret));
  fmt::print("updated the {} of secret '{}'{}\n", changes_value ? "value" : "description",
             secret.name, changes_value ? "; a running pipeline takes it when restarted" : "");
  warn_if_outranked(environment, *name);
  return Exit::kSuccess;
}

Result<Exit> list_secrets(const Environment& environment, const StoreArguments& arguments) {
  const SecretStore store = TRY(SecretStore::open(environment));
  Exit exit = Exit::kSuccess;
  std::vector<StoredSecret> secrets;
  std::size_t width = 4;
  for (const std::string& key : TRY(store.keys())) {
    const auto secret = store.find(key);
    if (!secret) exit = report(secret.error());
    if (!secret || !*secret) continue;
    secrets.push_back(**secret);
    width = std::max(width, secrets.back().name.size());
    warn_if_outranked(environment, secrets.back().name);
  }
  std::vector<std::string> lines;
  const auto add_line = [&](std::string_view name, std::string_view type, std::string_view note) {
    lines.emplace_back(trim(fmt::format("{:{}}  {:13}  {}", name, width, type, note)));
  };
  if (!arguments.json) add_line("NAME", "TYPE", "DESCRIPTION");
  for (const StoredSecret& secret : secrets) {
    if (!arguments.json) {
      add_line(secret.name, secret.type, secret.description);
      continue;
    }
    JsonObject object;
    object.add("name", secret.name).add("type", secret.type).add("description", secret.description);
    lines.push_back(object.text());
  }
  if (arguments.json) {
    fmt::print("[{}]\n", fmt::join(lines, ","));
  } else if (!secrets.empty()) {
    fmt::print("{}\n", fmt::join(lines, "\n"));
  } else if (exit == Exit::kSuccess) {
    fmt::print("no secret is stored; `penstock secret create NAME` stores one\n");
  }
  return exit;
}

Result<Exit> reveal_secret(const Environment& environment, const StoreArguments& arguments) {
  const auto name = checked_name(arguments);
  if (!name) return refuse(name.error());
  const SecretStore store = TRY(SecretStore::open(environment));
  const StoredSecret secret = TRY(existing(store, *name));
  JsonObject object;
  object.add("name", secret.name).add("type", secret.type).add("value", secret.value);
  fmt::print("{}\n", arguments.json ? object.text() : secret.value);
  warn_if_outranked(environment, *name);
  return Exit::kSuccess;
}

Result<Exit> delete_secret(const Environment& environment, const StoreArguments& arguments) {
  const auto name = checked_name(arguments);
  if (!name) return refuse(name.error());
  const SecretStore store = TRY(SecretStore::open(environment));
  // One that cannot be read can still be deleted.
  if (const auto secret = store.find(*name); secret && !*secret)
    return no_such_secret(store, *name);
  if (!arguments.force) {
    if (!input_is_terminal()) {
      return refuse(
          {"there is no terminal on which to confirm", "add -f to delete without asking"});
    }
    if (!confirm(fmt::format("Delete the secret '{}'?", *name))) return fail("nothing was deleted");
  }
  const FileLock lock = TRY(store.lock());
  TRY(store.remove(*name));
  fmt::print("deleted the secret '{}'\n", *name);
  return Exit::kSuccess;
}

}  // namespace penstock::cli
