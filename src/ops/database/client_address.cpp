#include "ops/database/client_address.h"

#include <set>

#include <fmt/format.h>

#include "base/text/text.h"
#include "config/pipeline_file.h"
#include "config/secret_store.h"
#include "config/secrets.h"
#include "postgres/connection.h"

namespace penstock::ops {
namespace {

constexpr auto kQuestion =
    "SELECT host(a), a <<= ANY ('{127.0.0.0/8, ::1, 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16,"
    " 100.64.0.0/10, fc00::/7}'::inet[]) FROM inet_client_addr() AS a";

std::set<std::string> database_secrets(const config::PipelineFile& file) {
  std::set<std::string> names;
  const auto collect = [&](const std::vector<config::Node>& nodes, std::string_view kind_key) {
    for (const config::Node& node : nodes) {
      const config::YamlEntry* kind = node.body.find(kind_key);
      const config::YamlEntry* secret = node.body.find("secret_name");
      if (kind != nullptr && secret != nullptr &&
          ascii_lower(kind->value.text.value).starts_with("postgres")) {
        names.insert(secret->value.text.value);
      }
    }
  };
  collect(file.transforms, "backend_type");
  collect(file.sinks, "type");
  return names;
}

Result<std::string> ask(const std::string& secret, const Environment& environment) {
  const std::string value = TRY(config::secret_value(environment, secret)).value_or("");
  postgres::Connection connection(TRY(postgres::Target::parse(value)));
  const postgres::Reply reply = TRY(connection.execute(kQuestion, {}, {}));
  if (reply.text(0, 0).empty()) {
    return "is reached through a Unix socket, by Penstock or by a pooler, so it sees no address";
  }
  return fmt::format("sees this machine as {}; that is the address to allowlist{}",
                     reply.text(0, 0),
                     reply.boolean(0, 1) ? " (it is a private one, so it may be a pooler's)" : "");
}

}  // namespace

Result<std::string> describe_client_addresses(std::string_view pipeline_text,
                                              const Environment& environment) {
  Diagnostics reported_already;
  const config::PipelineFile file =
      config::parse_pipeline_file(pipeline_text, environment, reported_already);
  std::string lines;
  if (!file.use_dedicated_ip) return lines;
  for (const std::string& secret : database_secrets(file)) {
    const auto label = [&] { return fmt::format("the database of secret '{}'", secret); };
    lines += fmt::format("{} {}\n", label(), TRY(during(ask(secret, environment), label)));
  }
  if (lines.empty()) return "use_dedicated_ip has no effect: the pipeline uses no database\n";
  return lines +
         "behind a pooler or proxy, a database sees that one's address: allowlist this machine's "
         "public address there\n";
}

}  // namespace penstock::ops
