#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/builder.h>
#include <arrow/record_batch.h>

#include "connector/sink.h"
#include "engine/plan/node_keys.h"
#include "sinks/postgres/postgres_sink.h"
#include "support/postgres.h"

namespace penstock::test {

struct SinkRow {
  std::string stream;
  std::int64_t block;
  std::string key;
  std::optional<std::int64_t> level;
  std::int64_t serial = 0;
  bool deletes = false;
};

inline std::shared_ptr<arrow::Schema> sink_schema() {
  return arrow::schema({arrow::field("key", arrow::utf8()), arrow::field("level", arrow::int64()),
                        arrow::field("serial", arrow::int64()),
                        arrow::field("_gs_op", arrow::utf8())});
}

// The rows are of one stream.
inline Batch sink_batch(const std::vector<SinkRow>& rows) {
  Batch batch{rows.front().stream};
  arrow::StringBuilder keys;
  arrow::Int64Builder levels;
  arrow::Int64Builder serials;
  arrow::StringBuilder operations;
  for (const SinkRow& row : rows) {
    batch.positions.push_back({row.block, row.serial});
    must(keys.Append(row.key));
    must(levels.AppendOrNull(row.level));
    must(serials.Append(row.serial));
    must(operations.Append(row.deletes ? "d" : "i"));
  }
  batch.rows = arrow::RecordBatch::Make(sink_schema(), batch.size(),
                                        {must(keys.Finish()), must(levels.Finish()),
                                         must(serials.Finish()), must(operations.Finish())});
  return batch;
}

inline connector::Cursor block_cursor(std::int64_t block, std::int64_t final_block) {
  return {Position::end_of(block), Position::end_of(final_block)};
}

// Drives a Postgres sink of the table `sinks.t` as the engine would.
class WithSink : public WithPostgres {
 protected:
  void SetUp() override {
    WithPostgres::SetUp();
    if (!IsSkipped()) sql("DROP SCHEMA IF EXISTS sinks CASCADE; CREATE SCHEMA sinks");
  }

  std::unique_ptr<connector::Sink> make(const std::string& yaml, std::vector<std::string> key) {
    const connector::SinkType type = sinks::postgres_sinks().rows;
    Diagnostics diagnostics;
    const auto map = config::parse_yaml(
        "from: rows\nschema: sinks\ntable: t\nsecret_name: DB\n" + yaml, diagnostics);
    std::vector<config::Key> keys = type.keys;
    keys.append_range(engine::keys::kSink);
    const auto settings = config::Settings::read(*map, keys, "sink", {}, diagnostics);
    const Environment environment(Environment::Variables{
        {"PENSTOCK_SECRET_DB", *Environment::of_process().get("PENSTOCK_TEST_POSTGRES")}});
    auto sink = type.make({"test", "out", false, false, settings, environment, {}, diagnostics},
                          {sink_schema(), std::move(key)});
    EXPECT_FALSE(diagnostics.has_errors());
    return sink;
  }

  // Opens the sink, at `start` if it is new, and divides its rows among `writers`.
  static connector::SinkState begin(connector::Sink& sink, const connector::Checkpoint& start,
                                    std::size_t writers = 1) {
    must(sink.check(false, {}));
    connector::SinkState state = *must(sink.open(std::nullopt, {}));
    const connector::Checkpoint at = state.writers.front().empty() ? start : state.writers.front();
    state.routing = {writers, sink.key()};
    state.writers.assign(writers, at);
    must(sink.store(state, {}));
    return state;
  }

  std::vector<std::string> column(const std::string& query) {
    const postgres::Reply reply = sql(query);
    std::vector<std::string> values;
    values.reserve(reply.size());
    for (int row = 0; row < reply.size(); ++row) values.emplace_back(reply.text(row, 0));
    return values;
  }
};

}  // namespace penstock::test
