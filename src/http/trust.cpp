#include "http/trust.h"

#include <array>
#include <filesystem>

namespace penstock::http {
namespace {

constexpr std::array kHostBundles{
    "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
    "/etc/pki/tls/certs/ca-bundle.crt",                   // Older ones of those
    "/etc/ssl/ca-bundle.pem",                             // SUSE
    "/etc/ssl/cert.pem",                                  // Alpine
};

std::string host_bundle() {
  for (const char* path : kHostBundles) {
    if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) return path;
  }
  return {};
}

}  // namespace

Trust find_trust(const Environment& environment) {
  return {.file = environment.get("SSL_CERT_FILE").value_or(host_bundle()),
          .folder = environment.get("SSL_CERT_DIR").value_or("")};
}

}  // namespace penstock::http
