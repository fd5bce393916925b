#include "config/home.h"

namespace penstock::config {

Result<std::filesystem::path> state_folder(const Environment& environment,
                                           std::string_view pipeline) {
  using std::filesystem::path;
  if (const auto home = environment.get("PENSTOCK_HOME")) return path(*home) / "state" / pipeline;
  if (const auto state = environment.get("XDG_STATE_HOME"); state && state->starts_with('/')) {
    return path(*state) / "penstock" / pipeline;
  }
  if (const auto home = environment.get("HOME")) {
    return path(*home) / ".local" / "state" / "penstock" / pipeline;
  }
  return fail("there is no folder for local state", "set PENSTOCK_HOME to one");
}

}  // namespace penstock::config
