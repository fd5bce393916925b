#include "sinks/clickhouse/receiver.h"

#include <atomic>
#include <random>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "sinks/clickhouse/statements.h"
#include "sinks/clickhouse/syntax.h"
#include "sinks/clickhouse/table.h"

namespace penstock::sinks::clickhouse {
namespace {

using outbox::Chunk;
using outbox::Incarnation;

constexpr std::string_view kReadOnly = "164";
constexpr std::string_view kTooManyParts = "252";
constexpr std::string_view kUnfinished = "341";

bool has_too_many_partitions(const Result<>& written) {
  return !written && written.error().code == kTooManyParts &&
         written.error().message.contains("Too many partitions");
}

// A constraint, or a value that the server cannot read. A materialized view fails only once the
// table has the rows.
bool is_about_values(const Error& error) {
  return (error.code == "469" || error.code == "117") && !error.message.contains("pushing to view");
}

struct Destination {
  Client client;
  Design design;
  std::string uuid;  // Of the table that was prepared.
};

class TableSender final : public outbox::Sender {
 public:
  TableSender(const Destination& destination, std::atomic<bool>& has_written)
      : destination_(destination), has_written_(has_written) {}

  // The table is described each time, so that no row goes into one that was altered or replaced.
  Result<> send(const Chunk& chunk, std::stop_token stop) override {
    const auto& [client, design, uuid] = destination_;
    const auto table = TRY(Table::describe(client, design, stop));
    if (!table || table->uuid != uuid) {
      return std::unexpected(
          Error{.message = fmt::format("table {} was dropped or replaced", design.shown_name()),
                .retry = Retry::kResume});
    }
    TRY(table->check(design));
    auto written = write(chunk, *table, stop);
    // A sparse backfill spans many days in few rows. No repeat of the same insert would pass.
    if (has_too_many_partitions(written) && !std::exchange(spans_partitions_, true)) {
      written = write(chunk, *table, stop);
    }
    if (has_too_many_partitions(written)) return fail(written.error().message, "lower batch_size");
    // For a user who has written, read-only is the state of a replica, and passes.
    if (!written && has_written_ && written.error().code == kReadOnly) {
      written.error().retry = Retry::kBackoff;
    }
    if (!written && is_about_values(written.error())) written = outbox::blame_a_row(written);
    if (written) {
      has_written_ = true;
      accepted_.clear();
    }
    return during(std::move(written),
                  [&] { return "writing to " + destination_.design.shown_name(); });
  }

 private:
  // The server refuses a query id that is still running, so no repeat overtakes a slow attempt.
  Result<> write(const Chunk& chunk, const Table& table, std::stop_token stop) {
    const Client& client = destination_.client;
    Statements statements = TRY(statements_for(chunk, destination_.design, table));
    for (std::size_t place = 0; place < statements.deletes.size(); ++place) {
      TRY(mutate(std::move(statements.deletes[place]), fmt::format("{}-delete-{}", chunk.id, place),
                 stop));
    }
    if (statements.insert.empty()) return {};
    Parameters parameters{{"query_id", chunk.id},
                          {"async_insert", "0"},
                          {"insert_deduplication_token", token_for(chunk)}};
    if (spans_partitions_) parameters.emplace_back("max_partitions_per_insert_block", "0");
    if (statements.has_json)
      parameters.emplace_back("input_format_binary_read_json_as_string", "1");
    return client.insert(std::move(statements.insert), std::move(statements.data),
                         std::move(parameters), stop);
  }

  // After code 341 the server has the mutation, unless it was killed, and a repeat would only queue
  // another behind it.
  Result<> mutate(std::string statement, const std::string& id, std::stop_token stop) {
    if (accepted_.contains(id)) return {};
    if (failing_mutation_) TRY(check_mutations_have_ended(stop));
    auto done = destination_.client.execute(std::move(statement),
                                            {{"query_id", id}, {"mutations_sync", "2"}}, stop);
    if (done || done.error().code != kUnfinished) return done;
    // A replica that is down applies it on its return, and never to rows inserted after it.
    if (done.error().message.contains("is not finished because")) {
      accepted_.insert(id);
      return {};
    }
    if (!done.error().message.contains("was killed")) {
      done.error().hint = "the sink waits until the mutation passes, or KILL MUTATION ends it";
      failing_mutation_ = done.error();
    }
    return done;
  }

  // One that was killed cannot be told from one that passed, so the caller then sends it once more.
  Result<> check_mutations_have_ended(std::stop_token stop) {
    const Design& design = destination_.design;
    const auto row = destination_.client.select_row(
        fmt::format("SELECT toString(count()) FROM system.mutations"
                    " WHERE database = {} AND table = {} AND NOT is_done",
                    quote_text(design.database), quote_text(design.table)),
        stop);
    if (!row && row.error().retry == Retry::kNever) {
      failing_mutation_->hint =
          "mend the cause; the sink needs SELECT on system.mutations to see that";
    } else if (!row) {
      return std::unexpected(row.error());
    }
    if (!row || trim(*row) != R"(["0"])") return std::unexpected(*failing_mutation_);
    failing_mutation_.reset();
    return {};
  }

  // A repeated mutation removes rows that were inserted after it, so their repeat must not be
  // ignored. The table's engine merges what is then there twice.
  std::string token_for(const Chunk& chunk) const {
    const Mode mode = destination_.design.mode;
    if (mode == Mode::kByTime || (mode == Mode::kByVersion && !chunk.undoes)) return chunk.id;
    std::random_device random;
    return fmt::format("{}-{:08x}{:08x}", chunk.id, random(), random());
  }

  const Destination& destination_;
  std::atomic<bool>& has_written_;  // By any sender of the sink.
  bool spans_partitions_ = false;
  std::set<std::string> accepted_;  // This chunk's mutations that the server will finish alone.
  std::optional<Error> failing_mutation_;
};

class TableReceiver final : public outbox::Receiver {
 public:
  explicit TableReceiver(Destination destination) : destination_(std::move(destination)) {}

  Result<> check(std::stop_token stop) override {
    const auto table = TRY(Table::describe(destination_.client, destination_.design, stop));
    return table ? table->check(destination_.design) : Result<>();
  }

  Result<Incarnation> prepare(std::stop_token stop) override {
    auto& [client, design, uuid] = destination_;
    auto table = TRY(Table::describe(client, design, stop));
    if (!table) {
      TRY(during(client.execute(design.create_statement(), {}, stop),
                 [&] { return "creating table " + destination_.design.shown_name(); }));
      table = TRY(Table::describe(client, design, stop));
    }
    if (!table) return fail_for_now(fmt::format("table {} is not there yet", design.shown_name()));
    TRY(table->check(design));
    uuid = table->uuid;
    return uuid;
  }

  std::unique_ptr<outbox::Sender> sender() override {
    return std::make_unique<TableSender>(destination_, has_written_);
  }

 private:
  Destination destination_;
  std::atomic<bool> has_written_ = false;
};

}  // namespace

std::unique_ptr<outbox::Receiver> make_receiver(Client client, Design design) {
  return std::make_unique<TableReceiver>(Destination{std::move(client), std::move(design)});
}

}  // namespace penstock::sinks::clickhouse
