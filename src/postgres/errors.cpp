#include "postgres/errors.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "base/text.h"

namespace penstock::postgres {
namespace {

struct Rule {
  std::string_view match;
  Retry retry;
  std::string_view hint;
};

constexpr std::string_view kCheckCredentials = "check the user and password in the secret";
constexpr std::string_view kCheckTls = "check 'sslmode' and the certificates in the secret's URL";

// By SQLSTATE prefix; the first match counts.
constexpr std::array kStateRules{
    Rule{"08", Retry::kBackoff, ""},     // Connection lost.
    Rule{"25006", Retry::kBackoff, ""},  // Read-only, as after a failover.
    Rule{"25P03", Retry::kBackoff, ""},  // Idle in a transaction for too long.
    Rule{"40", Retry::kBackoff, ""},     // Deadlock or serialisation failure.
    Rule{"53", Retry::kBackoff, ""},     // Out of disk, memory or connections.
    Rule{"55P03", Retry::kBackoff, "another session holds a lock; pg_stat_activity shows which"},
    Rule{"57014", Retry::kBackoff,
         "if this repeats, lower 'batch_size' or raise statement_timeout"},
    Rule{"57", Retry::kBackoff, ""},  // Cancelled, starting up or shutting down.
    Rule{"28P01", Retry::kNever, kCheckCredentials},
    Rule{"28", Retry::kNever,
         "check the user in the secret and the server's pg_hba.conf; if the server demands TLS, "
         "add ?sslmode=require to the URL"},
    Rule{"3D000", Retry::kNever, "create the database, or correct its name in the secret"},
    Rule{"42501", Retry::kNever,
         "grant the role that right, or allow its rows in the table's security policy"},
    Rule{"42P01", Retry::kNever, "start the pipeline again to have the table created"},
    Rule{"22", Retry::kNever, "widen the column, or cast the value in SQL"},
    Rule{"23", Retry::kNever, "change the constraint, or filter such rows out in SQL"},
    Rule{"42804", Retry::kNever, "change the column's type, or cast the value in SQL"},
};

// Refusals by libpq itself, or by a pooler, which carry no telling SQLSTATE.
constexpr std::array kMessageRules{
    Rule{"no password supplied", Retry::kNever, kCheckCredentials},
    Rule{"authentication failed", Retry::kNever, kCheckCredentials},
    Rule{"does not support SSL", Retry::kNever, kCheckTls},
    Rule{"certificate", Retry::kNever, kCheckTls},
    Rule{"invalid ", Retry::kNever, "check the options in the secret's URL"},
};

}  // namespace

Error classify(std::string_view sqlstate, std::string message) {
  Error error{.message = fmt::format("{} (SQLSTATE {})", message, sqlstate),
              .code = std::string(sqlstate)};
  const auto* rule = std::ranges::find_if(
      kStateRules, [&](const Rule& each) { return sqlstate.starts_with(each.match); });
  if (rule != kStateRules.end()) {
    error.retry = rule->retry;
    error.hint = rule->hint;
  }
  return error;
}

Error classify_connection_failure(std::string_view verbose_message) {
  // The server's own refusal reads "... FATAL:  28P01: text", in any language.
  constexpr std::string_view kAfterSeverity = ":  ";
  constexpr std::size_t kStateLength = 5;
  Error error{.hint = "check that the server is up, and the host and port in the secret",
              .retry = Retry::kBackoff};
  for (const std::string_view line : split(verbose_message, '\n')) {
    if (error.message.empty()) error.message = line;
    const std::size_t mark = line.find(kAfterSeverity);
    if (mark == std::string_view::npos) continue;
    const std::string_view rest = line.substr(mark + kAfterSeverity.size());
    if (rest.find(": ") != kStateLength) continue;
    error = classify(rest.substr(0, kStateLength),
                     fmt::format("{}: {}", line.substr(0, mark), rest.substr(kStateLength + 2)));
    break;
  }
  const auto* rule = std::ranges::find_if(
      kMessageRules, [&](const Rule& each) { return error.message.contains(each.match); });
  if (error.retry == Retry::kBackoff && rule != kMessageRules.end()) {
    error.retry = rule->retry;
    error.hint = rule->hint;
  }
  return error;
}

}  // namespace penstock::postgres
