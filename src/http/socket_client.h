#pragma once

#include <memory>

#include "http/transport.h"

namespace penstock::http {

// A transport for ws and wss. As with HTTP/1.1, a connection has one request at a time, so a large
// reply delays no other, and closing it cancels the request. One that is idle is kept for a minute.
std::shared_ptr<Transport> make_socket_client();

}  // namespace penstock::http
