// Penstock's sides of the kernel benchmarks, and the peers that are C++ libraries. A worker as
// worker.py describes. FOLDER holds the input, and takes what the worker writes.
//
//   query FOLDER               runs SQL over `replies` as the table logs, and `keys` as pools
//   parse FOLDER               reads `replies` as logs, transfers or traces, or does a walk
//   lookup FOLDER KEYS PROBES  probes the cache, or the set of strings

#include <ctime>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>

#include <absl/container/flat_hash_set.h>
#include <arrow/io/file.h>
#include <arrow/ipc/writer.h>
#include <malloc.h>
#include <openssl/sha.h>
#include <simdjson.h>
#include <unistd.h>

#include "base/text/hex.h"
#include "base/text/json.h"
#include "evm/datasets/log_table.h"
#include "evm/datasets/trace_table.h"
#include "evm/functions/functions.h"
#include "evm/logs/fetched_logs.h"
#include "evm/rpc/reply_parser.h"
#include "evm/traces/normal_form.h"
#include "http/transport.h"
#include "lookup/check_function.h"
#include "lookup/join.h"
#include "lookup/local/local_store.h"

namespace penstock {
namespace {

using Path = std::filesystem::path;
namespace json = simdjson::ondemand;

constexpr std::size_t kBatchRows = 10'000;
constexpr double kLeastSeconds = 5;

// Timed passes over the same input, and the output of the first.
class Run {
 public:
  // Ends a pass. True if the run needs another.
  bool goes_on() {
    ++passes_;
    return seconds_ < kLeastSeconds;
  }

  template <class Work>
  auto time(Work work) {
    const double began = cpu_seconds();
    auto result = work();
    seconds_ += cpu_seconds() - began;
    return result;
  }

  void put(std::int64_t count) {
    if (passes_ == 0) output_ += fmt::format("{}\n", count);
  }

  void put(const arrow::RecordBatch& rows) {
    if (passes_ > 0) return;
    for (std::int64_t row = 0; row < rows.num_rows(); ++row) {
      for (const auto& column : rows.columns()) {
        output_ += unquoted_text(*column, row);
        output_ += '\t';
      }
      output_.back() = '\n';
    }
  }

  std::string report() const {
    std::array<std::uint8_t, SHA256_DIGEST_LENGTH> digest{};
    SHA256(bytes_of(output_).data(), output_.size(), digest.data());
    return fmt::format(R"({{"seconds":{},"digest":"{}"}})", seconds_ / passes_, to_hex(digest));
  }

 private:
  static double cpu_seconds() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) + (static_cast<double>(now.tv_nsec) / 1e9);
  }

  double seconds_ = 0;
  int passes_ = 0;
  std::string output_;
};

Result<> serve(std::string_view facts,
               const std::function<Result<>(const std::string&, Run&)>& answer) {
  std::cout << facts << '\n' << std::flush;
  for (std::string request; std::getline(std::cin, request);) {
    Run run;
    for (bool goes_on = true; goes_on; goes_on = run.goes_on()) TRY(answer(request, run));
    std::cout << run.report() << '\n' << std::flush;
  }
  return {};
}

// None if there is no such file.
std::vector<std::string> lines_of(const Path& file) {
  std::vector<std::string> lines;
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

Result<Batch> read_reply(evm::ReplyParser& parser, std::string& body, const evm::LogTable& table) {
  auto envelopes = parser.parse(body);
  if (!envelopes) return fail(envelopes.error());
  auto& logs = std::get<evm::LogList>(envelopes->front().answer).logs;
  evm::put_in_order(logs);
  table.drop_logs_without_rows(logs);
  auto columns = TRY(table.build_columns(logs));
  Batch batch{"logs", arrow::RecordBatch::Make(table.schema, std::ssize(logs), std::move(columns))};
  batch.positions.reserve(logs.size());
  for (const auto& log : logs) batch.positions.push_back({log.block_number, log.log_index});
  return batch;
}

// A block comes in a reply of its own. This one is made up from the traces, and is not timed.
Result<Batch> read_traces(evm::ReplyParser& parser, std::string& body, evm::Results shape,
                          Run& run) {
  auto envelopes = run.time([&] { return parser.parse(body, shape); });
  if (!envelopes) return fail(envelopes.error());
  auto& list = std::get<evm::TraceList>(envelopes->front().answer);
  evm::FullBlock block{.header = {.number = 1, .hash = fmt::format("0x{:064x}", 1)}};
  for (const auto& traced : list.transactions)
    block.transactions.push_back({std::string(traced.hash), std::ssize(block.transactions)});
  return run.time([&]() -> Result<Batch> {
    if (const auto added = evm::add_traces(std::move(list), block); !added)
      return fail(added.error());
    return evm::frame_rows({&block, 1});
  });
}

// Reads every key and value, keeps none, and counts the scalars.
std::int64_t walk(json::value value) {
  std::int64_t scalars = 0;
  switch (value.type()) {
    case json::json_type::object:
      for (json::field field : value.get_object()) {
        if (!field.escaped_key().empty()) scalars += walk(field.value());
      }
      return scalars;
    case json::json_type::array:
      for (json::value element : value.get_array()) scalars += walk(element);
      return scalars;
    case json::json_type::string:
      return value.get_string().value().empty() ? 0 : 1;
    case json::json_type::boolean:
      value.get_bool().value();
      return 1;
    default:
      value.get_int64().value();
      return 1;
  }
}

Result<> serve_parsing(const Path& folder) {
  const std::vector<std::string> replies = lines_of(folder / "replies");
  evm::ReplyParser parser;
  json::parser bare;
  std::string body;
  const auto facts = fmt::format(R"({{"simdjson":"{}"}})", SIMDJSON_VERSION);
  return serve(facts, [&](const std::string& request, Run& run) -> Result<> {
    const auto table = request == "raw_logs" ? evm::raw_logs_table() : evm::erc20_transfers_table();
    std::int64_t scalars = 0;
    for (const std::string& reply : replies) {
      body.reserve(reply.size() + http::kBodyPadding);
      body = reply;
      if (request == "walk") {
        scalars += run.time([&] {
          json::document document = bare.iterate(body.data(), body.size(), body.capacity());
          return walk(document);
        });
      } else if (request == "callTracer" || request == "trace_block") {
        const auto shape =
            request == "callTracer" ? evm::Results::kCallFrames : evm::Results::kFlatTraces;
        run.put(*TRY(read_traces(parser, body, shape, run)).rows);
      } else {
        run.put(*TRY(run.time([&] { return read_reply(parser, body, table); })).rows);
      }
    }
    if (request == "walk") run.put(scalars);
    return {};
  });
}

// An InMemory table that holds `keys`, with its cache not yet loaded.
Result<std::shared_ptr<lookup::DynamicTable>> make_pools(const Path& folder,
                                                         std::span<const std::string> keys,
                                                         const lookup::Columns& columns = {}) {
  auto store = lookup::local::make_store(state::Home(folder), "bench", "pools", columns);
  TRY(store->open({}));
  const std::vector names(std::from_range, columns | std::views::transform(&lookup::Column::name));
  std::vector<std::string> values(columns.empty() ? 0 : keys.size());
  for (std::size_t i = 0; i < values.size() * columns.size(); ++i)
    lookup::pack(values[i / columns.size()], std::to_string(i));
  TRY(store->add({std::vector<std::string_view>(keys.begin(), keys.end()), names, values}, {}));
  const lookup::DynamicTable::Options cached{.refresh_interval = std::chrono::seconds(1),
                                             .columns = columns};
  return std::make_shared<lookup::DynamicTable>("pools", std::move(store), cached, Log());
}

// Parses and binds the query, then runs it a batch at a time, as a lane does.
Result<> run_query(const std::string& text, const std::vector<sql::Inputs>& batches,
                   const std::shared_ptr<lookup::DynamicTable>& pools, Run& run,
                   const std::function<void(const arrow::RecordBatch&)>& take) {
  auto functions = sql::FunctionRegistry::builtin();
  functions.add(lookup::check_function({{"pools", pools}}));
  evm::add_functions(functions, {.named_params = evm::reads_named_params(text)});
  const sql::Catalog catalog{{{"logs", {batches.front().at("logs").rows->schema()}}},
                             {{"pools", lookup::lookup_in(pools)}}};
  Diagnostics diagnostics;
  const auto query = run.time([&] {
    return sql::parse_query(text, diagnostics).and_then([&](const sql::ParsedQuery& parsed) {
      return sql::bind_query(parsed, catalog, functions, diagnostics, {.carry_operation = false});
    });
  });
  if (!query) return fail(diagnostics.render("sql", text));
  for (const sql::Inputs& inputs : batches) {
    const Batch output = TRY(run.time([&] {
      sql::EvalContext context;
      return query->run(inputs, context);
    }));
    take(*output.rows);
  }
  return {};
}

Result<> serve_queries(const Path& folder) {
  const auto pools = TRY(make_pools(folder, lines_of(folder / "keys")));
  TRY(pools->load({}));
  const evm::LogTable table = evm::raw_logs_table();
  const auto file = TRY(arrow::io::FileOutputStream::Open(folder / "logs"));
  const auto for_peers = TRY(arrow::ipc::MakeStreamWriter(file, table.schema));
  evm::ReplyParser parser;
  std::vector<sql::Inputs> batches;
  for (std::string& reply : lines_of(folder / "replies")) {
    const Batch batch = TRY(read_reply(parser, reply, table));
    TRY(for_peers->WriteRecordBatch(*batch.rows));
    batches.push_back({{"logs", batch}});
  }
  TRY(for_peers->Close());
  return serve("{}", [&](const std::string& text, Run& run) {
    return run_query(text, batches, pools, run, [&](const auto& rows) { run.put(rows); });
  });
}

std::int64_t resident_bytes() {
  malloc_trim(0);
  std::int64_t size = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

struct Lookups {
  std::vector<std::string> keys;
  std::vector<sql::Inputs> batches;
};

// Of the probes, one in `period` is a key.
Result<Lookups> make_lookups(std::size_t key_count, std::size_t probe_count, std::size_t period) {
  std::mt19937_64 random(key_count);
  // Their first digits ascend, because SQLite stores them much sooner so.
  std::vector<std::string> keys(key_count);
  for (std::size_t i = 0; i < key_count; ++i) {
    keys[i] = fmt::format("0x{:08x}{:016x}{:016x}", (i << 32U) / key_count, random(), random());
  }
  std::vector<sql::Inputs> batches;
  const auto schema = arrow::schema({arrow::field("address", arrow::utf8())});
  for (std::size_t first = 0; first < probe_count; first += kBatchRows) {
    std::vector<Position> positions(std::min(kBatchRows, probe_count - first), {1, 0});
    arrow::StringBuilder probes;
    while (probes.length() < std::ssize(positions)) {
      std::string probe = keys[random() % key_count];
      if (random() % period != 0)
        probe.replace(probe.size() - 16, 16, fmt::format("{:016x}", random()));
      TRY(probes.Append(probe));
    }
    const arrow::ArrayVector columns{TRY(probes.Finish())};
    const auto rows = arrow::RecordBatch::Make(schema, std::ssize(positions), columns);
    batches.push_back({{"logs", {"logs", rows, std::move(positions)}}});
  }
  return Lookups{std::move(keys), std::move(batches)};
}

Result<> serve_joins(const Path& folder, const Lookups& lookups) {
  const auto pools =
      TRY(make_pools(folder, lookups.keys, {TRY(lookup::Column::of("customer_id", "bigint"))}));
  TRY(pools->load({}));
  return serve("{}", [&](const std::string& query, Run& run) {
    return run_query(query, lookups.batches, pools, run,
                     [&](const auto& rows) { run.put(rows.num_rows()); });
  });
}

Result<> serve_lookups(const Path& folder, const Lookups& lookups) {
  const std::vector<std::string>& keys = lookups.keys;
  const std::vector<sql::Inputs>& batches = lookups.batches;
  const auto pools = TRY(make_pools(folder, keys));
  const std::int64_t with_neither = resident_bytes();
  TRY(pools->load({}));
  const std::int64_t with_cache = resident_bytes();
  const absl::flat_hash_set<std::string> strings(keys.begin(), keys.end());
  const auto facts = fmt::format(R"({{"cache_bytes":{},"strings_bytes":{},"Abseil":"{}"}})",
                                 with_cache - with_neither, resident_bytes() - with_cache,
                                 ABSL_LTS_RELEASE_VERSION);

  return serve(facts, [&](const std::string& request, Run& run) -> Result<> {
    std::int64_t hits = 0;
    if (request != "strings") {
      TRY(run_query(
          fmt::format("SELECT address FROM logs WHERE dynamic_table_check('pools', {})", request),
          batches, pools, run, [&](const auto& rows) { hits += rows.num_rows(); }));
    } else {
      for (const sql::Inputs& inputs : batches) {
        const arrow::StringArray probes(inputs.at("logs").rows->column_data(0));
        hits += run.time([&] {
          return std::ranges::count_if(std::views::iota(0, probes.length()), [&](int row) {
            return strings.contains(probes.GetView(row));
          });
        });
      }
    }
    run.put(hits);
    return {};
  });
}

Result<> work(const std::vector<std::string>& words) {
  if (words.size() == 2 && words[0] == "query") return serve_queries(words[1]);
  if (words.size() == 2 && words[0] == "parse") return serve_parsing(words[1]);
  if (words.size() == 4 && words[0] == "lookup") {
    return serve_lookups(words[1],
                         TRY(make_lookups(std::stoul(words[2]), std::stoul(words[3]), 1)));
  }
  if (words.size() == 5 && words[0] == "join") {
    return serve_joins(words[1], TRY(make_lookups(std::stoul(words[2]), std::stoul(words[3]),
                                                  std::stoul(words[4]))));
  }
  return fail("this program is part of a benchmark", "run ./dev bench kernels");
}

}  // namespace
}  // namespace penstock

int main(int count, char** arguments) try {
  const auto done = penstock::work({arguments + 1, arguments + count});
  if (!done) std::cerr << done.error().describe() << '\n';
  return done ? 0 : 1;
} catch (const std::exception& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}
