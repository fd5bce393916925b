#include "config/chain_store.h"

#include <algorithm>

#include <fmt/format.h>

#include "config/home.h"

namespace penstock::config {
namespace {

std::string url_field(std::size_t index) { return fmt::format("url.{}", index + 1); }
std::string headers_field(std::size_t index) { return fmt::format("headers.{}", index + 1); }

}  // namespace

Result<ChainStore> ChainStore::open(const Environment& environment) {
  return ChainStore(RecordFolder(TRY(config_folder(environment)) / "chains"));
}

Result<std::vector<StoredEndpoint>> ChainStore::find(const std::string& prefix) const {
  Record record = TRY(records_.read(prefix, url_field(0))).value_or(Record{});
  std::vector<StoredEndpoint> endpoints;
  for (std::size_t i = 0; record.contains(url_field(i)); ++i) {
    endpoints.push_back({record[url_field(i)], record[headers_field(i)]});
  }
  return endpoints;
}

Result<std::size_t> ChainStore::add(const std::string& prefix,
                                    const std::vector<StoredEndpoint>& more) const {
  const FileLock lock = TRY(records_.lock());
  std::vector<StoredEndpoint> endpoints = TRY(find(prefix));
  for (const StoredEndpoint& endpoint : more) {
    const auto known = std::ranges::find(endpoints, endpoint.url, &StoredEndpoint::url);
    if (known == endpoints.end()) {
      endpoints.push_back(endpoint);
    } else if (!endpoint.headers.empty()) {
      known->headers = endpoint.headers;
    }
  }
  if (endpoints.size() > kMaxEndpoints) {
    return fail(fmt::format("chain '{}' would have more than {} endpoints", prefix, kMaxEndpoints),
                fmt::format("start its list afresh with `penstock chain remove {}`", prefix));
  }
  Record record;
  for (std::size_t i = 0; i < endpoints.size(); ++i) {
    record[url_field(i)] = endpoints[i].url;
    record[headers_field(i)] = endpoints[i].headers;
  }
  TRY(records_.write(prefix, record));
  return endpoints.size();
}

Result<bool> ChainStore::remove(const std::string& prefix) const {
  const FileLock lock = TRY(records_.lock());
  return records_.remove(prefix);
}

}  // namespace penstock::config
