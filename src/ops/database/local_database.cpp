#include "ops/database/local_database.h"

#include <array>
#include <cstdint>
#include <random>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netinet/in.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "config/home.h"
#include "config/secret_store.h"
#include "ops/database/cluster.h"
#include "ops/database/programs.h"
#include "postgres/connection.h"

namespace penstock::ops {
namespace {

using std::filesystem::path;

constexpr auto kDatabase = "penstock";
constexpr auto kRecord = "settings";

struct Settings {
  std::string password;
  std::string port;
  std::string secret = "DATABASE";

  // How each address of this server starts, whatever its port.
  std::string login() const {
    return fmt::format("postgresql://{}:{}@127.0.0.1:", Cluster::kUser, password);
  }
  std::string url(std::string_view database = kDatabase) const {
    return fmt::format("{}{}/{}?sslmode=disable", login(), port, database);
  }
};

Result<path> database_folder(const Environment& environment) {
  return std::filesystem::absolute(TRY(config::data_folder(environment)) / "database");
}

Result<std::optional<Settings>> read_settings(const path& folder) {
  auto record = config::RecordFolder(folder).read(kRecord, "password");
  if (record && *record) {
    return Settings{(**record)["password"], (**record)["port"], (**record)["secret"]};
  }
  if (record && !Cluster(folder).exists()) return std::nullopt;
  return fail(
      record ? fmt::format("'{}' is missing", (folder / kRecord).string()) : record.error().message,
      "it holds the database's password: restore it, use the Penstock that wrote it, or "
      "move its folder away to start with an empty database");
}

Result<Settings> existing_settings(const path& folder) {
  auto settings = TRY(read_settings(folder));
  if (!settings) return fail("there is no local database yet", "run `penstock db start`");
  return *std::move(settings);
}

Result<std::string> new_password() {
  std::array<unsigned char, 24> bytes{};
  if (::getrandom(bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    return fail("the system gave no random bytes for a password");
  }
  return to_hex(bytes);
}

bool is_free(std::int64_t port) {
  const Descriptor probe(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;  // As Postgres does, so that lingering connections do not count.
  ::setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(static_cast<std::uint16_t>(port)),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  return ::bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

Result<std::string> choose_port(const std::string& kept) {
  if (const auto port = parse_int64(kept); port && is_free(*port)) return kept;
  // Below the ports that the kernel gives to outgoing connections.
  std::uniform_int_distribution<int> ports(15432, 25431);
  std::random_device random;
  for (int attempt = 0; attempt < 100; ++attempt) {
    if (const int port = ports(random); is_free(port)) return std::to_string(port);
  }
  return fail("found no free port on 127.0.0.1", "check that the loopback interface is up");
}

// Whether the secret has yet to be made. Fails if it is another database's.
Result<bool> needs_secret(const config::SecretStore& secrets, const Settings& settings) {
  const auto secret = TRY(secrets.find(settings.secret));
  if (!secret || secret->value.starts_with(settings.login())) return !secret;
  return fail(fmt::format("the secret '{}' exists, and is not the local database's", secret->name),
              fmt::format("choose another name with --secret NAME, or first run `penstock secret "
                          "delete {}`",
                          secret->name));
}

// Makes the secret, and brings the port up to date in all that name this server.
Result<> store_secrets(const config::SecretStore& secrets, const Settings& settings) {
  const FileLock lock = TRY(secrets.lock());
  if (TRY(needs_secret(secrets, settings))) {
    TRY(secrets.write({settings.secret, "jdbc", "the local database", settings.url()}));
  }
  const std::string login = settings.login();
  for (const std::string& key : TRY(secrets.keys())) {
    auto secret = secrets.find(key).value_or(std::nullopt);  // A damaged one is left alone.
    if (!secret || !secret->value.starts_with(login)) continue;
    std::string& url = secret->value;
    const std::size_t length = url.find_first_not_of("0123456789", login.size()) - login.size();
    if (url.substr(login.size(), length) == settings.port) continue;
    url.replace(login.size(), length, settings.port);
    TRY(secrets.write(*secret));
  }
  return {};
}

Result<> create_database_if_missing(const Settings& settings) {
  postgres::Connection connection(TRY(postgres::Target::parse(settings.url("postgres"))));
  const postgres::Reply found = TRY(connection.execute(
      "SELECT 1 FROM pg_database WHERE datname = $1", {std::string(kDatabase)}, {}));
  if (found.size() == 0) {
    TRY(connection.execute(fmt::format("CREATE DATABASE {}", kDatabase), {}, {}));
  }
  return {};
}

}  // namespace

Result<StartedDatabase> start_database(const Environment& environment,
                                       const std::optional<std::string>& secret) {
  const path folder = TRY(database_folder(environment));
  const config::SecretStore secrets = TRY(config::SecretStore::open(environment));
  const path postgres = TRY(find_postgres_program(environment, "postgres"));
  const config::RecordFolder records(folder);
  const FileLock lock = TRY(records.lock());
  const Cluster cluster(folder);

  Settings settings = TRY(read_settings(folder)).value_or(Settings{});
  if (settings.password.empty()) settings.password = TRY(new_password());
  if (secret) settings.secret = *secret;
  TRY(needs_secret(secrets, settings));

  StartedDatabase started{.was_running = TRY(cluster.server()).has_value(),
                          .secret = settings.secret,
                          .data = cluster.data()};
  started.port = started.was_running ? settings.port : TRY(choose_port(settings.port));
  if (cluster.exists() && started.port != settings.port) started.former_port = settings.port;
  settings.port = started.port;
  // First, so that no data folder ever has a password that is not on record.
  TRY(records.write(
      kRecord,
      {{"password", settings.password}, {"port", settings.port}, {"secret", settings.secret}}));

  if (!cluster.exists()) TRY(cluster.create(postgres, settings.password));
  TRY(cluster.start(postgres, settings.port));
  TRY(create_database_if_missing(settings));
  TRY(store_secrets(secrets, settings));
  return started;
}

Result<bool> stop_database(const Environment& environment) {
  const path folder = TRY(database_folder(environment));
  const FileLock lock = TRY(config::RecordFolder(folder).lock());
  return Cluster(folder).stop();
}

Result<DatabaseAddress> database_address(const Environment& environment) {
  const path folder = TRY(database_folder(environment));
  const Settings settings = TRY(existing_settings(folder));
  const bool running = TRY(Cluster(folder).server()).has_value();
  return DatabaseAddress{settings.url(), running};
}

Result<> become_psql(const Environment& environment, std::vector<std::string> arguments) {
  const path folder = TRY(database_folder(environment));
  const Settings settings = TRY(existing_settings(folder));
  if (!TRY(Cluster(folder).server())) {
    return fail("the local database is not running", "run `penstock db start`");
  }
  arguments.insert(arguments.begin(), TRY(find_postgres_program(environment, "psql")));
  Environment::Variables variables{{"PGHOST", "127.0.0.1"},
                                   {"PGPORT", settings.port},
                                   {"PGUSER", std::string(Cluster::kUser)},
                                   {"PGPASSWORD", settings.password},
                                   {"PGDATABASE", kDatabase},
                                   {"PGSSLMODE", "disable"}};
  variables.insert(environment.all().begin(), environment.all().end());
  // These would lead to another server.
  variables.erase("PGHOSTADDR");
  variables.erase("PGSERVICE");
  return std::unexpected(become(arguments, variables));
}

}  // namespace penstock::ops
