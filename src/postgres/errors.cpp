#include "postgres/errors.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::postgres {
namespace {

struct Rule {
  std::string_view match;
  Retry retry;
  std::string_view hint;
};

constexpr std::string_view kCheckCredentials = "check the user and password in the secret";
constexpr std::string_view kCheckDatabase =
    "create the database, or correct its name in the secret";
constexpr std::string_view kUseTls = "the server demands TLS; add ?sslmode=require to the URL";
constexpr std::string_view kCheckOptions = "check the port and the options in the secret's URL";
constexpr std::string_view kAwaitPrimary =
    "this passes after a failover; if it lasts, point the secret at the primary";

// By SQLSTATE prefix; the first match counts.
constexpr std::array kStateRules{
    Rule{"08", Retry::kBackoff, ""},  // Connection lost.
    Rule{"25006", Retry::kBackoff, kAwaitPrimary},
    Rule{"25P03", Retry::kBackoff, ""},  // Idle in a transaction for too long.
    Rule{"25P04", Retry::kBackoff, "lower 'batch_size', or raise the role's transaction_timeout"},
    Rule{"26000", Retry::kBackoff, ""},  // The session has lost a prepared statement.
    Rule{"40", Retry::kBackoff, ""},     // Deadlock or serialisation failure.
    Rule{"53100", Retry::kBackoff, "free some space on the database's disk"},
    Rule{"53400", Retry::kNever, ""},  // A configured limit, which the server's own hint names.
    Rule{"53", Retry::kBackoff, ""},   // Out of memory or connections.
    Rule{"55P03", Retry::kBackoff, "another session holds a lock; pg_stat_activity shows which"},
    Rule{"57014", Retry::kBackoff, "lower 'batch_size', or raise the role's statement_timeout"},
    Rule{"57", Retry::kBackoff, ""},     // Starting up or shutting down.
    Rule{"58030", Retry::kBackoff, ""},  // The server's storage failed a read or write.
    Rule{"28P01", Retry::kNever, kCheckCredentials},
    Rule{"28", Retry::kNever, "check the user in the secret, and the server's pg_hba.conf"},
    Rule{"3D000", Retry::kNever, kCheckDatabase},
    Rule{"42501", Retry::kNever,
         "grant the role that right, or allow its rows in the table's security policy"},
    Rule{"42P01", Retry::kNever,
         "put the table back; a sink's own is created again at the next start"},
    Rule{"22", Retry::kNever, "widen the column, or cast the value in SQL"},
    Rule{"23", Retry::kNever, "change the constraint, or filter such rows out in SQL"},
    Rule{"42804", Retry::kNever, "change the column's type, or cast the value in SQL"},
};

// Refusals by libpq itself, or by a pooler, carry no telling SQLSTATE. The first match counts.
constexpr std::array kRefusalRules{
    Rule{"no password supplied", Retry::kNever, kCheckCredentials},
    Rule{"authentication failed", Retry::kNever, kCheckCredentials},
    Rule{"no such user", Retry::kNever, kCheckCredentials},
    Rule{"user not found", Retry::kNever, kCheckCredentials},
    Rule{"(ENOTFOUND)", Retry::kNever, kCheckCredentials},  // Supavisor.
    Rule{"no such database", Retry::kNever, kCheckDatabase},
    Rule{"permission denied for database", Retry::kNever,
         "GRANT CONNECT ON DATABASE <database> TO <role>;"},
    Rule{"no encryption", Retry::kNever,
         "if the server demands TLS, add ?sslmode=require to the URL; else check its pg_hba.conf"},
    Rule{"SSL required", Retry::kNever, kUseTls},
    Rule{"connection is insecure", Retry::kNever, kUseTls},
    Rule{"does not support SSL", Retry::kNever,
         "turn TLS on in the server, or take 'sslmode' out of the secret"},
    Rule{"channel binding", Retry::kNever,
         "'channel_binding=require' needs TLS and a SCRAM password; else take it out of the URL"},
    Rule{"does not match host name", Retry::kNever,
         "use the certificate's name as the host, or sslmode=verify-ca"},
    Rule{"certificate", Retry::kNever,
         "check 'sslmode', and set 'sslrootcert' in the URL to the file of the server's "
         "certificate authority, or to 'system' for a public one"},
    Rule{"unsupported startup parameter", Retry::kNever,
         "the pooler refuses 'options'; take it out of the URL, and use ALTER ROLE ... SET"},
    Rule{"invalid integer value", Retry::kNever, kCheckOptions},
    Rule{"invalid command-line argument", Retry::kNever, kCheckOptions},
    Rule{"invalid value for parameter", Retry::kNever, kCheckOptions},
    Rule{"is read-only", Retry::kBackoff, kAwaitPrimary},
    Rule{"not currently accepting connections", Retry::kBackoff, ""},
};

// The server's own refusal reads "... FATAL:  28P01: text", in any language.
std::optional<Error> refusal_by_server(std::string_view line) {
  constexpr std::string_view kAfterSeverity = ":  ";
  constexpr std::size_t kStateLength = 5;
  const std::size_t mark = line.find(kAfterSeverity);
  if (mark == std::string_view::npos) return std::nullopt;
  const std::string_view rest = line.substr(mark + kAfterSeverity.size());
  if (rest.find(": ") != kStateLength) return std::nullopt;
  return classify(rest.substr(0, kStateLength),
                  fmt::format("{}: {}", line.substr(0, mark), rest.substr(kStateLength + 2)));
}

template <class Matches>
void apply_first_match(std::span<const Rule> rules, Matches matches, Error& error) {
  const auto rule = std::ranges::find_if(rules, matches);
  if (rule == rules.end()) return;
  error.retry = rule->retry;
  error.hint = rule->hint;
}

Error classify_attempt(std::string_view line) {
  Error error = refusal_by_server(line).value_or(
      Error{.message = std::string(line),
            .hint = "check that the server is up, and the host and port in the secret",
            .retry = Retry::kBackoff});
  // libpq's own checks of the options. Faults on the way begin with "connection to server".
  if (line.starts_with("invalid ")) return {std::string(line), std::string(kCheckOptions)};
  // Poolers word lasting refusals under class 08. Any other state that passes is believed.
  if (!error.code.empty() && !error.code.starts_with("08") && error.retry == Retry::kBackoff) {
    return error;
  }
  // Hosted proxies report a full pool or a database that is waking with this code.
  if (error.code == kInternalError) error.retry = Retry::kBackoff;
  apply_first_match(
      kRefusalRules, [&](const Rule& each) { return line.contains(each.match); }, error);
  return error;
}

}  // namespace

Error classify(std::string_view sqlstate, std::string message) {
  Error error{.message = fmt::format("{} (SQLSTATE {})", message, sqlstate),
              .code = std::string(sqlstate)};
  apply_first_match(
      kStateRules, [&](const Rule& each) { return sqlstate.starts_with(each.match); }, error);
  return error;
}

Error classify_connection_failure(std::string_view verbose_message) {
  const auto lines = split(verbose_message, '\n');
  Error all = classify_attempt(lines.front());
  const auto server_in = [](std::string_view line) { return line.substr(0, line.find("failed:")); };
  std::string_view server = server_in(lines.front());
  for (const std::string_view line : lines) {
    if (all.retry == Retry::kNever) break;
    // A second attempt at one server is libpq's fallback without TLS, whose refusal misleads.
    if (!line.starts_with("connection to server") || server_in(line) == server) continue;
    server = server_in(line);
    Error next = classify_attempt(line);
    next.message = fmt::format("{}; {}", all.message, next.message);
    all = std::move(next);
  }
  return all;
}

}  // namespace penstock::postgres
