#include "kafka/cluster.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include <arrow/util/uri.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include "base/text/text.h"

namespace penstock::kafka {
namespace {

constexpr std::string_view kHostCharacters = "abcdefghijklmnopqrstuvwxyz0123456789.-_";
constexpr std::string_view kIpv6Characters = "0123456789abcdef:.";
constexpr auto kEncodeIt = "percent-encode special characters in the user and password";

// What either form of the secret says.
struct Fields {
  std::string brokers;
  std::string protocol;
  std::string mechanism;
  std::string user;
  std::string password;
  std::string authority_file;
  std::string certificate_file;
  std::string key_file;
  std::string registry_url;
  std::string registry_user;
  std::string registry_password;
};

struct Field {
  std::string_view json_name;
  std::string_view url_option;  // Empty if the URL has another place for it.
  std::string Fields::* member;
};

constexpr std::array<Field, 11> kFields{{
    {"bootstrapServers", "", &Fields::brokers},
    {"securityProtocol", "", &Fields::protocol},
    {"saslMechanism", "mechanism", &Fields::mechanism},
    {"saslJaasUsername", "", &Fields::user},
    {"saslJaasPassword", "", &Fields::password},
    {"sslCaLocation", "ca", &Fields::authority_file},
    {"sslCertificateLocation", "cert", &Fields::certificate_file},
    {"sslKeyLocation", "key", &Fields::key_file},
    {"schemaRegistryUrl", "registry", &Fields::registry_url},
    {"schemaRegistryUsername", "", &Fields::registry_user},
    {"schemaRegistryPassword", "", &Fields::registry_password},
}};

Result<Fields> from_json(std::string_view text) {
  simdjson::dom::parser parser;
  simdjson::dom::object object;
  if (parser.parse(text.data(), text.size()).get(object) != simdjson::SUCCESS) {
    return fail("it is not a well-formed JSON object");
  }
  std::string_view value;
  if (object["type"].get(value) == simdjson::SUCCESS && !equals_ignoring_case(value, "kafka")) {
    return fail("its \"type\" is not kafka");
  }
  Fields fields;
  for (const Field& field : kFields) {
    simdjson::dom::element element;
    if (object[field.json_name].get(element) != simdjson::SUCCESS || element.is_null()) continue;
    if (element.get(value) != simdjson::SUCCESS) {
      return fail(fmt::format("its \"{}\" is not a string", field.json_name));
    }
    fields.*field.member = value;
  }
  if (fields.brokers.empty()) return fail("it has no \"bootstrapServers\"");
  if (fields.protocol.empty()) fields.protocol = fields.user.empty() ? "PLAINTEXT" : "SASL_SSL";
  return fields;
}

Result<> read_options(std::string_view query, Fields& fields) {
  for (const std::string_view option : split(query, '&')) {
    const auto equals = option.find('=');
    const auto field = std::ranges::find(kFields, option.substr(0, equals), &Field::url_option);
    if (equals == 0 || equals == std::string_view::npos || field == kFields.end()) {
      return fail("the address has an option other than mechanism=, ca=, cert=, key= and registry=",
                  kEncodeIt);
    }
    fields.*field->member = arrow::util::UriUnescape(option.substr(equals + 1));
  }
  return {};
}

Result<Fields> from_url(std::string_view text) {
  const bool uses_tls = text.starts_with("kafkas://");
  if (!uses_tls && !text.starts_with("kafka://")) {
    return fail("it is neither a kafka:// or kafkas:// address nor Turbo's JSON",
                fmt::format("write one such as {}", Cluster::kExample));
  }
  text.remove_prefix(text.find("//") + 2);
  Fields fields;
  if (const auto mark = text.find('?'); mark != std::string_view::npos) {
    TRY(read_options(text.substr(mark + 1), fields));
    text = text.substr(0, mark);
  }
  if (text.ends_with('/')) text.remove_suffix(1);
  const auto at = text.rfind('@');
  const bool logs_in = at != std::string_view::npos;
  if (logs_in) {
    const auto colon = std::min(text.find(':'), at);
    fields.user = arrow::util::UriUnescape(text.substr(0, colon));
    if (colon < at)
      fields.password = arrow::util::UriUnescape(text.substr(colon + 1, at - colon - 1));
    text.remove_prefix(at + 1);
  } else if (!fields.mechanism.empty()) {
    return fail("the address has a mechanism but no user", "put user:password@ before the brokers");
  }
  fields.brokers = text;
  fields.protocol = fmt::format("{}{}", logs_in ? "SASL_" : "", uses_tls ? "SSL" : "PLAINTEXT");
  return fields;
}

bool is_host_and_port(std::string_view broker) {
  const auto colon = broker.rfind(':');
  if (colon == std::string_view::npos) return false;
  const auto port = parse_int64(broker.substr(colon + 1)).value_or(0);
  std::string host = ascii_lower(broker.substr(0, colon));
  const bool is_ipv6 = host.starts_with('[') && host.ends_with(']');
  if (is_ipv6) host = host.substr(1, host.size() - 2);
  return port > 0 && std::cmp_less_equal(port, std::numeric_limits<std::uint16_t>::max()) &&
         !host.empty() &&
         host.find_first_not_of(is_ipv6 ? kIpv6Characters : kHostCharacters) == std::string::npos;
}

// Strict, because the result is shown in errors.
Result<std::string> read_brokers(std::string_view list, const std::string& protocol) {
  const std::string prefix = protocol + "://";
  std::vector<std::string_view> brokers;
  for (std::string_view broker : split(list, ',')) {
    broker = trim(broker);
    if (ascii_upper(broker).starts_with(prefix)) broker.remove_prefix(prefix.size());
    if (!is_host_and_port(broker)) {
      return fail(fmt::format("broker {} of its list is not a host and a port", brokers.size() + 1),
                  "write the brokers as broker-1:9092,broker-2:9092");
    }
    brokers.push_back(broker);
  }
  return fmt::format("{}", fmt::join(brokers, ","));
}

Result<> add_login(const Fields& fields, Properties& properties) {
  const std::string mechanism = fields.mechanism.empty() ? "PLAIN" : ascii_upper(fields.mechanism);
  if (mechanism != "PLAIN" && mechanism != "SCRAM-SHA-256" && mechanism != "SCRAM-SHA-512") {
    return fail("its SASL mechanism is not supported", "use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512");
  }
  if (fields.user.empty() || fields.password.empty()) {
    return fail("it asks for SASL, but lacks the user or the password");
  }
  properties["sasl.mechanism"] = mechanism;
  properties["sasl.username"] = fields.user;
  properties["sasl.password"] = fields.password;
  return {};
}

Result<> add_tls(const Fields& fields, const Environment& environment, Properties& properties) {
  // OpenSSL alone looks in the folder that it was built for; "probe" finds the host's bundle.
  properties["ssl.ca.location"] =
      fields.authority_file.empty()
          ? environment.get("SSL_CERT_FILE")
                .value_or(environment.get("SSL_CERT_DIR").value_or("probe"))
          : fields.authority_file;
  if (fields.certificate_file.empty() != fields.key_file.empty()) {
    return fail("it names only one of a client certificate and its key");
  }
  if (!fields.key_file.empty()) {
    properties["ssl.certificate.location"] = fields.certificate_file;
    properties["ssl.key.location"] = fields.key_file;
  }
  return {};
}

}  // namespace

Result<Cluster> Cluster::parse(std::string_view text, const Environment& environment) {
  text = trim(text);
  const Fields fields = TRY(text.starts_with('{') ? from_json(text) : from_url(text));
  if (std::ranges::any_of(
          kFields, [&](const Field& each) { return (fields.*each.member).contains('\0'); })) {
    return fail("it holds a NUL character");
  }
  const std::string protocol = ascii_upper(fields.protocol);
  if (!std::ranges::contains(split("PLAINTEXT SSL SASL_PLAINTEXT SASL_SSL", ' '), protocol)) {
    return fail("its \"securityProtocol\" is not known",
                "use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL");
  }
  Cluster cluster{.registry_url = fields.registry_url,
                  .registry_user = fields.registry_user,
                  .registry_password = fields.registry_password};
  cluster.brokers = TRY(read_brokers(fields.brokers, protocol));
  cluster.properties = {{"bootstrap.servers", cluster.brokers}, {"security.protocol", protocol}};
  if (protocol.starts_with("SASL")) TRY(add_login(fields, cluster.properties));
  if (protocol.ends_with("SSL")) {
    TRY(add_tls(fields, environment, cluster.properties));
  } else if (!(fields.authority_file + fields.certificate_file + fields.key_file).empty()) {
    return fail("it names a certificate, but does not ask for TLS",
                "start the address with kafkas://, or set \"securityProtocol\" to SSL or SASL_SSL");
  }
  return cluster;
}

}  // namespace penstock::kafka
