#include <map>
#include <memory>
#include <optional>
#include <string>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "base/text/json_object.h"
#include "base/text/text.h"
#include "cli/byte_size.h"
#include "cli/verb.h"
#include "config/home.h"
#include "evm/chain/networks.h"
#include "sources/dataset/cache_settings.h"

namespace penstock::cli {
namespace {

constexpr std::string_view kCacheLine = "{:<10} {:<26} {:<24} {:>7} {:>10}\n";

struct CachedData {
  std::int64_t entries = 0;
  std::int64_t bytes = 0;
  evm::BlockSpan blocks;
};

// By chain and kind of data.
std::map<std::pair<std::int64_t, std::string>, CachedData> cached_data(
    const evm::ChainCache& cache) {
  std::map<std::pair<std::int64_t, std::string>, CachedData> all;
  for (const auto& [key, bytes, used_at] : cache.list_all()) {
    const std::string section = key.section.string();
    const auto steps = split(section, '/');
    const auto chain_id = parse_int64(steps.front());
    if (!chain_id || steps.size() < 2) continue;
    CachedData& data = all[{*chain_id, std::string(steps[1])}];
    if (data.entries++ == 0) data.blocks = key.blocks;
    data.blocks = {std::min(data.blocks.first, key.blocks.first),
                   std::max(data.blocks.last, key.blocks.last)};
    data.bytes += bytes;
  }
  return all;
}

Exit show_cache(const evm::ChainCache& cache, bool as_json) {
  if (const auto known = cache.check_format(); !known) return report(known.error());
  const evm::CacheOptions& options = cache.options();
  std::int64_t total = 0;
  std::string lines;
  std::vector<JsonObject> contents;
  for (const auto& [name, data] : cached_data(cache)) {
    total += data.bytes;
    const auto& [first, last] = data.blocks;
    lines += fmt::format(kCacheLine, name.first, name.second, fmt::format("{} to {}", first, last),
                         data.entries, byte_size(static_cast<double>(data.bytes)));
    contents.emplace_back()
        .add("chain_id", name.first)
        .add("data", name.second)
        .add("first_block", first)
        .add("last_block", last)
        .add("entries", data.entries)
        .add("bytes", data.bytes);
  }
  if (as_json) {
    return print_result(JsonObject()
                            .add("folder", options.folder.string())
                            .add("bytes", total)
                            .add("limit_bytes", options.most_bytes)
                            .add("contents", contents)
                            .text() +
                        '\n');
  }
  std::string text =
      fmt::format("the chain cache in '{}' holds {}{}\n", options.folder.string(),
                  byte_size(static_cast<double>(total)),
                  options.most_bytes == 0
                      ? ", and is off"
                      : " of at most " + byte_size(static_cast<double>(options.most_bytes)));
  if (!lines.empty())
    text += fmt::format(kCacheLine, "CHAIN", "DATA", "WITHIN BLOCKS", "ENTRIES", "SIZE") + lines;
  return print_result(text);
}

Exit clear_cache(evm::ChainCache& cache, const std::optional<std::string>& chain) {
  std::optional<std::int64_t> id;
  if (chain)
    id = parse_int64(*chain).or_else([&] { return evm::chain_id_of(ascii_lower(*chain)); });
  if (chain && !id) {
    return refuse(
        {fmt::format("'{}' is neither a chain's id nor the name of a known chain", *chain),
         "give an id that `penstock cache` shows"});
  }
  const auto freed = cache.clear(id);
  if (!freed) return report(freed.error());
  return print_result(fmt::format("removed {}{} from the chain cache\n",
                                  byte_size(static_cast<double>(*freed)),
                                  id ? fmt::format(" of chain {}", *id) : ""));
}

}  // namespace

Verb add_cache(CLI::App& app) {
  struct Arguments {
    bool json = false;
    std::optional<std::string> chain;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command =
      app.add_subcommand("cache", "Show or clear the chain data that is kept on this machine");
  command->require_subcommand(0, 1);
  command->add_flag("--json", arguments->json, "Print JSON");
  command->add_subcommand("show", "Show its size and what it holds, as `cache` alone does")
      ->footer(examples({"cache show"}))
      ->add_flag("--json", arguments->json, "Print JSON");
  CLI::App* clear =
      command->add_subcommand("clear", "Remove what it holds; pipelines may be running");
  clear->add_option("chain", arguments->chain,
                    "Only this chain's data: its id, or a name like base");
  clear->footer(examples({"cache clear", "cache clear 31337"}));
  command->footer(examples({"cache", "cache clear"}));

  return {command, [arguments, clear](const Environment& environment) {
            if (const auto folder = config::cache_folder(environment); !folder)
              return report(folder.error());
            auto options = sources::read_cache_options(environment);
            if (!options) return refuse(options.error());
            evm::ChainCache cache(*std::move(options), Log());
            return clear->parsed() ? clear_cache(cache, arguments->chain)
                                   : show_cache(cache, arguments->json);
          }};
}

}  // namespace penstock::cli
