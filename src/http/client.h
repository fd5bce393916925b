#pragma once

#include <memory>

#include "http/transport.h"

namespace penstock::http {

// A transport over libcurl. It keeps up to 64 connections for reuse, accepts compressed replies and
// follows no redirects. Transfers run on a thread of its own, started by the first request, so they
// go on while callers parse or wait. It hands ws and wss to a socket client.
std::shared_ptr<Transport> make_client();

}  // namespace penstock::http
