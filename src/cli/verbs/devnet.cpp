#include <chrono>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "base/duration.h"
#include "base/log.h"
#include "cli/stop_signals.h"
#include "cli/verb.h"
#include "devnet/habits.h"
#include "devnet/node.h"
#include "devnet/recorded_chain.h"
#include "devnet/rpc.h"
#include "devnet/simulated_chain.h"
#include "http/server.h"

namespace penstock::cli {
namespace {

using namespace std::chrono_literals;

struct Options {
  int port = 8545;
  std::optional<std::string> block_time;
  std::optional<std::string> recorded;
  std::vector<std::string> habits;
  devnet::NodeSettings node;
  devnet::Simulation simulation;
};

Result<std::chrono::milliseconds> block_time_of(const Options& options) {
  const std::string text = options.block_time.value_or(options.recorded ? "0" : "1s");
  if (text == "0") return 0ms;
  if (const auto duration = parse_duration(text)) return *duration;
  return fail(fmt::format("--block-time: '{}' is not a duration", text),
              "write it like 2s or 250ms, or 0 to mine only on devnet_mine");
}

Exit serve(const Options& options) {
  const StopSignals signals;
  const auto block_time = block_time_of(options);
  if (!block_time) return refuse(block_time.error());
  const auto habits =
      devnet::parse_habits(options.habits, options.recorded ? devnet::Occasion::kRecordedChain
                                                            : devnet::Occasion::kNewSimulation);
  if (!habits) return refuse(habits.error());
  devnet::Simulation simulation = options.simulation;
  simulation.shape = habits->shape;
  const auto chain = options.recorded ? devnet::load_recorded_chain(*options.recorded)
                                      : devnet::simulate_chain(simulation);
  if (!chain) return report(chain.error(), options.recorded ? Exit::kInvalidInput : Exit::kFailure);

  devnet::Node node(*chain, options.node, *habits);
  const auto answer = [&](const http::Server::Question& question) {
    return devnet::answer_rpc(node, question, signals.token());
  };
  // Each open connection holds a thread, and indexers such as Ponder keep over 100 open.
  const auto server = http::Server::listen(
      {.port = options.port},
      {.answer = answer, .threads = 256, .keeps_alive = true, .max_request_bytes = 5U << 20U});
  if (!server) {
    return report(
        {server.error().message, "choose another with --port, or let --port 0 pick a free one"});
  }
  fmt::print("{}\n", (*server)->url());
  std::fflush(stdout);
  Log::to_standard_error().info("serving a {} chain with id {}, from head {}",
                                options.recorded ? "recorded" : "simulated", options.node.chain_id,
                                (*chain)->head());

  const bool mines = *block_time > 0ms;
  while (sleep_for(mines ? *block_time : 1h, signals.token())) {
    if (mines) node.mine(1);
  }
  return Exit::kSuccess;
}

}  // namespace

Verb add_devnet(CLI::App& app) {
  constexpr std::int64_t kLarge = 1'000'000'000'000;
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("devnet", "Serve a simulated JSON-RPC node on loopback");
  const auto add_number = [&](const char* name, auto& value, std::int64_t least, std::int64_t most,
                              const char* help) {
    return command->add_option(name, value, help)
        ->check(CLI::Range(least, most).description(""))
        ->capture_default_str();
  };

  const auto add_rate = [&](const char* name, double& rate, const char* help) {
    const auto check = [](const std::string& text) {
      double value = 0;
      const bool fits = CLI::detail::lexical_cast(text, value) && value >= 0 && value <= 100'000;
      return fits ? "" : "give a mean for each block, from 0 to 100000, such as 0.05";
    };
    return command->add_option(name, rate, help)->type_name("RATE")->check(check);
  };

  devnet::NodeSettings& node = options->node;
  add_number("--port", options->port, 0, 65'535, "0 picks a free one; the URL is printed");
  add_number("--chain-id", node.chain_id, 1, kLarge, "The answer to eth_chainId");
  add_number("--finality-depth", node.finality_depth, 0, kLarge,
             "How far the finalized block trails the head");
  add_number("--max-logs", node.max_logs, 1, kLarge, "Refuse an eth_getLogs with more results");
  command->add_option("--block-time", options->block_time,
                      "Such as 250ms; 0 mines only on devnet_mine. Default: 1s, or 0 if recorded");
  command->add_option("--habit", options->habits, "Behave as some real nodes do; may be repeated")
      ->type_name("NAME[=ARGS]")
      ->allow_extra_args(false);
  CLI::Option* recorded = command->add_option("--recorded", options->recorded,
                                              "Serve the <number>.json files of this folder");

  devnet::Simulation& simulation = options->simulation;
  for (CLI::Option* option : {
           add_number("--seed", simulation.seed, 0, kLarge, "The same seed gives the same chain"),
           add_number("--blocks", simulation.blocks, 0, kLarge, "Blocks of history at the start"),
           add_number("--transfers-per-block", simulation.transfers_per_block, 0, 100'000,
                      "ERC-20 transfers in each block"),
           add_number("--seconds-per-block", simulation.seconds_per_block, 1, 86'400,
                      "From one block's timestamp to the next"),
           add_rate("--extra-transfers", simulation.traffic.transfers,
                    "Mean transfers in a block of the token 0x11...11"),
           add_rate("--extra-approvals", simulation.traffic.approvals,
                    "Mean approvals in a block of the tokens 0x11...11 to 0x88...88"),
           add_rate("--extra-swaps", simulation.traffic.swaps,
                    "Mean swaps in a block of the pool 0x99...99"),
           add_rate("--extra-safes", simulation.traffic.safes,
                    "Mean Safes created in a block by 0xaa...aa to 0xdd...dd"),
           add_number("--reorg-every", simulation.reorg_every, 0, kLarge,
                      "Blocks from one reorg to the next; 0 for none"),
           add_number("--reorg-depth", simulation.reorg_depth, 1, kLarge,
                      "Blocks that each of those reorgs replaces"),
           command->add_flag_callback(
               "--no-log-timestamps", [&simulation] { simulation.log_timestamps = false; },
               "Leave blockTimestamp out of logs, as older nodes do"),
           command->add_flag("--erc1155", simulation.erc1155,
                             "End each block with an ERC-1155 transfer and a batch of two"),
       }) {
    option->group("Simulation")->excludes(recorded);
  }
  command->footer("Habits:\n" + devnet::describe_habits() +
                  "\nExamples:\n"
                  "  penstock devnet\n"
                  "  penstock devnet --port 0 --block-time 250ms --reorg-every 20\n"
                  "  penstock devnet --habit cut-logs=1000 --habit no-batches");
  return {command, [options](const Environment&) { return serve(*options); }};
}

}  // namespace penstock::cli
