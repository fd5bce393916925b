#pragma once

#include "base/log.h"
#include "state/folder.h"
#include "state/server.h"

namespace penstock::state {

// Fails if the file and the server's entry for it grew apart, so that neither is known to be right.
Result<> check_is_left_over(const Folder& folder, const Address& address, Server::Entry entry);

// Copies a file's tables to the server, and removes it. A copy of the pipeline that runs with the
// file is taken over. After a crash at any point, a repeat finishes it.
Result<> move_to_server(const Folder& folder, const Address& address, Server& server,
                        const Log& log);

// Lets a file whose move was interrupted be written to again.
Result<> thaw(Sqlite& file);

}  // namespace penstock::state
