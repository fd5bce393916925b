#include "config/home.h"

#include <fmt/format.h>

namespace penstock::config {
namespace {

using std::filesystem::path;

struct Place {
  std::string_view purpose;
  std::string_view in_penstock_home;
  std::string_view xdg_variable;
  std::string_view xdg_default;
};

Result<path> find(const Environment& environment, const Place& place) {
  if (const auto home = environment.get("PENSTOCK_HOME")) {
    return path(*home) / place.in_penstock_home;
  }
  if (const auto base = environment.get(place.xdg_variable); base && base->starts_with('/')) {
    return path(*base) / "penstock";
  }
  if (const auto home = environment.get("HOME")) {
    return path(*home) / place.xdg_default / "penstock";
  }
  return fail(fmt::format("there is no folder for {}", place.purpose), "set PENSTOCK_HOME to one");
}

}  // namespace

Result<path> state_folder(const Environment& environment, std::string_view pipeline) {
  return TRY(find(environment, {"local state", "state", "XDG_STATE_HOME", ".local/state"})) /
         pipeline;
}

Result<path> config_folder(const Environment& environment) {
  return find(environment, {"secrets and chains", "config", "XDG_CONFIG_HOME", ".config"});
}

Result<path> data_folder(const Environment& environment) {
  return find(environment, {"the local database", "data", "XDG_DATA_HOME", ".local/share"});
}

Result<path> cache_folder(const Environment& environment) {
  return TRY(find(environment, {"the chain cache", "cache", "XDG_CACHE_HOME", ".cache"})) /
         "chains";
}

Result<path> background_folder(const Environment& environment) {
  if (const auto home = environment.get("PENSTOCK_HOME")) return path(*home) / "pipelines";
  // No pipeline's name holds a '+'.
  return state_folder(environment, "+pipelines");
}

}  // namespace penstock::config
