#pragma once

#include <string>

#include "base/environment.h"

namespace penstock::http {

// Where the trusted certificate authorities are. An empty field leaves libcurl's default.
struct Trust {
  std::string file;
  std::string folder;
};

// What SSL_CERT_FILE and SSL_CERT_DIR name, or else the host's bundle. libcurl alone reads neither
// variable, and looks only in the folder that it was installed to.
Trust find_trust(const Environment& environment);

}  // namespace penstock::http
