#include "sources/dataset/cache_settings.h"

#include <cmath>

#include <fmt/format.h>
#include <re2/re2.h>

#include "base/text/text.h"
#include "config/home.h"

namespace penstock::sources {
namespace {

constexpr double kMostCacheBytes = 1e18;

// Units mean what they do in Kubernetes: G is 10^9 bytes, and Gi is 2^30.
Result<std::optional<std::int64_t>> read_byte_size(const Environment& environment,
                                                   std::string_view variable) {
  static const RE2 pattern(R"((\d+(?:\.\d+)?) *(?:([kmgt])(i?))?(b?))");
  const auto given = environment.get(variable);
  if (!given) return std::nullopt;
  const std::string text = ascii_lower(trim(*given));
  if (text == "0" || text == "off") return 0;
  double number = 0;
  std::string unit;
  std::string binary;
  std::string bytes;
  // A bare number is as likely to mean gigabytes as bytes.
  if (RE2::FullMatch(text, pattern, &number, &unit, &binary, &bytes) && !(unit + bytes).empty()) {
    const std::size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit) + 1;
    number *= std::pow(binary.empty() ? 1000 : 1024, static_cast<double>(power));
    return static_cast<std::int64_t>(std::min(number, kMostCacheBytes));
  }
  return fail(fmt::format("{}: '{}' is not a size", variable, on_one_line(*given)),
              "write it with a unit, like 500MiB or 10GiB, or write 0");
}

}  // namespace

Result<evm::CacheOptions> read_cache_options(const Environment& environment) {
  evm::CacheOptions options{.folder = config::cache_folder(environment).value_or("")};
  options.most_bytes =
      TRY(read_byte_size(environment, "PENSTOCK_CACHE_SIZE")).value_or(options.most_bytes);
  options.bytes_kept_free = TRY(read_byte_size(environment, "PENSTOCK_CACHE_KEEP_FREE"));
  return options;
}

}  // namespace penstock::sources
