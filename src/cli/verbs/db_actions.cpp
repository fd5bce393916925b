#include <fmt/format.h>

#include "base/text/json_object.h"
#include "base/text/text.h"
#include "cli/verbs/store_actions.h"
#include "config/secret_store.h"
#include "ops/database/local_database.h"

namespace penstock::cli {

Result<Exit> start_db(const Environment& environment, const StoreArguments& arguments) {
  if (arguments.name) {
    const auto valid = config::check_secret_name(*arguments.name);
    if (!valid) return refuse(valid.error());
  }
  const ops::StartedDatabase database = TRY(ops::start_database(environment, arguments.name));
  if (database.former_port) {
    fmt::print(stderr,
               "warning: port {} is taken, so the database and its secret now use {}; restart the "
               "pipelines that use it\n",
               *database.former_port, database.port);
  }
  if (arguments.json) {
    JsonObject object;
    object.add("host", std::string_view("127.0.0.1")).add("port", parse_int64(database.port));
    object.add("secret", database.secret).add("data", database.data.string());
    fmt::print("{}\n", object.add("was_running", database.was_running).text());
  } else {
    fmt::print(
        "the local database is {}running on 127.0.0.1:{}; pipelines reach it with "
        "`secret_name: {}`\n",
        database.was_running ? "already " : "", database.port, database.secret);
  }
  warn_if_outranked(environment, database.secret);
  return Exit::kSuccess;
}

Result<Exit> stop_db(const Environment& environment, const StoreArguments& /*arguments*/) {
  const bool was_running = TRY(ops::stop_database(environment));
  fmt::print("the local database {}\n", was_running ? "has stopped" : "is not running");
  return Exit::kSuccess;
}

Result<Exit> print_db_url(const Environment& environment, const StoreArguments& arguments) {
  const auto [url, running] = TRY(ops::database_address(environment));
  fmt::print("{}\n",
             arguments.json ? JsonObject().add("url", url).add("running", running).text() : url);
  if (!running) fmt::print(stderr, "warning: it is not running; run `penstock db start`\n");
  return Exit::kSuccess;
}

Result<Exit> run_psql(const Environment& environment, const StoreArguments& arguments) {
  std::vector<std::string> words = arguments.words;
  if (!words.empty() && words.front() == "--") words.erase(words.begin());
  return std::unexpected(ops::become_psql(environment, std::move(words)).error());
}

}  // namespace penstock::cli
