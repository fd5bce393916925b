#include "config/secret_store.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text/text.h"
#include "config/home.h"

namespace penstock::config {

// Secret names may hold characters that a shell does not allow in a variable's.
std::string secret_key(std::string_view name) {
  std::string key = ascii_upper(name);
  std::ranges::replace_if(
      key, [](char c) { return (c < 'A' || c > 'Z') && (c < '0' || c > '9'); }, '_');
  return key;
}

Result<> check_secret_name(std::string_view name) {
  if (!name.empty() && name.size() <= RecordFolder::kMaxKeyBytes &&
      ascii_lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-.") ==
          std::string::npos) {
    return {};
  }
  return fail("that is not a valid name for a secret",
              fmt::format("use 1 to {} letters, digits, '_', '-' and '.', as in MY_POSTGRES",
                          RecordFolder::kMaxKeyBytes));
}

Result<SecretStore> SecretStore::open(const Environment& environment) {
  return SecretStore(RecordFolder(TRY(config_folder(environment)) / "secrets"));
}

Result<std::optional<StoredSecret>> SecretStore::find(std::string_view name) const {
  auto record = TRY(records_.read(secret_key(name), "value"));
  if (!record) return std::nullopt;
  Record& fields = *record;
  return StoredSecret{fields["name"], fields["type"], fields["description"], fields["value"]};
}

Result<> SecretStore::write(const StoredSecret& secret) const {
  return records_.write(secret_key(secret.name), {{"name", secret.name},
                                                  {"type", secret.type},
                                                  {"description", secret.description},
                                                  {"value", secret.value}});
}

}  // namespace penstock::config
