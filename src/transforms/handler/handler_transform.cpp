#include "transforms/handler/handler_transform.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include <arrow/table.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "connector/routing.h"
#include "formats/column_types.h"
#include "formats/json_cells.h"
#include "formats/json_row.h"
#include "http/client.h"
#include "transforms/handler/rounding.h"
#include "transforms/handler/service.h"
#include "transforms/row_mapping.h"
#include "webhook/exchange.h"

namespace penstock::transforms {
namespace {

constexpr std::string_view kOverrideKey = "schema_override";
// The sinks get what has been answered after so many rounds of requests.
constexpr std::int64_t kRoundsAtATime = 8;

// A null type removes its column.
using Overrides = std::vector<std::pair<std::string, sql::Type>>;

// For each row that was sent, the row of the reply that has its key, if they are the same keys.
// A service may change keys, but may not merge them, as a row would then replace another.
Result<std::optional<std::vector<std::int32_t>>> order_by_key(const Batch& sent,
                                                              const arrow::RecordBatch& answered,
                                                              const std::vector<std::string>& key) {
  const auto is_in_both = [&](const std::string& name) {
    const auto before = sent.rows->schema()->GetFieldByName(name);
    return before && before->type()->Equals(answered.schema()->GetFieldByName(name)->type());
  };
  if (!std::ranges::all_of(key, is_in_both)) return std::nullopt;
  KeyReader sent_keys(*sent.rows, key);
  KeyReader answered_keys(answered, key);
  std::multimap<std::string, std::int32_t, std::less<>> rows;
  std::set<std::string, std::less<>> asked;
  std::vector<std::int32_t> repeats;  // Of the reply's rows, those whose key came before.
  for (std::int32_t row = 0; row < answered.num_rows(); ++row) {
    if (rows.contains(answered_keys.key(row))) repeats.push_back(row);
    rows.emplace(answered_keys.key(row), row);
    asked.emplace(sent_keys.key(row));
  }
  if (rows.size() - repeats.size() < asked.size()) {
    return fail_at(sent, repeats.front(),
                   {"the reply gives this row the key of another",
                    "have the service answer for each row; to merge keys, do so in SQL"});
  }
  std::vector<std::int32_t> order;
  for (std::int32_t row = 0; row < sent.size(); ++row) {
    const auto [first, end] = rows.equal_range(sent_keys.key(row));
    if (first == end) return std::nullopt;
    order.push_back(rows.extract(first).mapped());
  }
  return order;
}

Result<> check_none_is_rounded(const Batch& sent, Cells objects, const arrow::Schema& wanted) {
  for (const auto& field : wanted.fields()) {
    const auto column = sent.rows->GetColumnByName(field->name());
    if (!column || sql::is_floating(field->type())) continue;
    for (const auto& [row, object] : std::views::enumerate(objects)) {
      const Cell* cell = member_named(*object, field->name());
      const auto number = cell != nullptr ? find_rounded(*cell, *column, row) : std::nullopt;
      if (number) return fail_at(sent, row, rounded(field->name(), *number));
    }
  }
  return {};
}

class Handler final : public RowMapping {
 public:
  Handler(const connector::NodeContext& node, Service service, Overrides overrides)
      : RowMapping(node, kOverrideKey),
        service_(std::move(service)),
        overrides_(std::move(overrides)) {}

  // Without the address, since a service may move.
  std::string definition() const override {
    std::string text = "handler " + inputs().front().value;
    for (const auto& [name, type] : overrides_)
      text += fmt::format(" {}:{}", name, type ? name_of_type(type) : "");
    return text;
  }

  connector::TransformTraits traits() const override {
    const auto round =
        service_.endpoint.most_rows * static_cast<std::int64_t>(service_.parallelism);
    return {.pace = connector::Pace{round * kRoundsAtATime}, .is_remote = true};
  }

 private:
  arrow::FieldVector columns_from(arrow::FieldVector given) override {
    for (const auto& [name, type] : overrides_) {
      const auto same = std::ranges::find(given, name, &arrow::Field::name);
      if (type) {
        (same == given.end() ? given.emplace_back() : *same) = arrow::field(name, type);
      } else if (same != given.end()) {
        given.erase(same);
      }
    }
    return given;
  }

  Result<Batch> map(const Batch& input, std::stop_token stop) const override {
    arrow::RecordBatchVector parts;
    const auto take = [&](const Batch& sent, const std::string& body) -> Result<> {
      parts.push_back(TRY(read_reply(sent, body)).rows);
      return {};
    };
    TRY(service_.ask(input, take, std::move(stop)));
    return Batch{input.stream, TRY(arrow::ConcatenateRecordBatches(parts)), input.positions};
  }

  Result<Batch> read_reply(const Batch& sent, const std::string& body) const {
    Documents documents(body);
    std::vector<const Cell*> objects = TRY(objects_in(documents, sent, body));
    for (const Cell& member : objects.front()->members) note_member(member.name);
    std::vector<std::int32_t> origins(objects.size());
    std::ranges::iota(origins, 0);
    const auto convert = [&] {
      auto rows = rows_of(objects, sent, origins);
      if (rows) return rows;
      // It quotes the service's value, after the column's name.
      std::string& message = rows.error().message;
      const std::size_t value = std::min(message.find('"'), message.size());
      message = message.substr(0, value) + service_.endpoint.url.redact(message.substr(value));
      return rows;
    };
    Batch answered = TRY(convert());
    // A row in another's place would count for the wrong block, and a reorg would undo it wrongly.
    if (const auto order = TRY(order_by_key(sent, *answered.rows, key()));
        order && *order != origins) {
      const std::vector<const Cell*> as_answered = objects;
      std::ranges::transform(*order, objects.begin(), [&](auto row) { return as_answered[row]; });
      answered = TRY(convert());
    }
    TRY(check_none_is_rounded(sent, objects, *columns()));
    return answered;
  }

  // One for each row that was sent.
  Result<std::vector<const Cell*>> objects_in(Documents& documents, const Batch& sent,
                                              const std::string& body) const {
    const webhook::Endpoint& endpoint = service_.endpoint;
    const auto refuse = [&](std::int64_t row, std::string_view problem, std::string_view text) {
      return fail_at(
          sent, row,
          {fmt::format("{} {}: `{}`", endpoint.url.origin(), problem,
                       webhook::quote(endpoint, text)),
           fmt::format("have the service answer with {}{}; to drop rows, mark them in a column and "
                       "filter on that in SQL",
                       endpoint.sends_bare_rows ? "one object" : "an object for each row, in order",
                       endpoint.wraps_rows ? ", with the row as its `data`" : "")});
    };
    const auto reply = documents.read_any(body.size());
    if (!reply ||
        (*reply)->kind != (endpoint.sends_bare_rows ? Cell::Kind::kObject : Cell::Kind::kList)) {
      return refuse(
          0,
          endpoint.sends_bare_rows ? "answered with no JSON object" : "answered with no JSON array",
          body);
    }
    const auto rows = endpoint.sends_bare_rows ? std::span(*reply, 1) : (*reply)->members;
    if (std::ssize(rows) != sent.size()) {
      return refuse(
          0, fmt::format("answered {} rows to the {} that begin here", rows.size(), sent.size()),
          body);
    }
    std::vector<const Cell*> objects;
    for (const Cell& row : rows) {
      const Cell* object = endpoint.wraps_rows ? member_named(row, "data") : &row;
      if (object == nullptr || object->kind != Cell::Kind::kObject)
        return refuse(std::ssize(objects), "answered with no object for this row",
                      row.kind == Cell::Kind::kNull ? "null" : row.text);
      for (const std::string& column : key()) {
        if (column == kOperationColumn || member_named(*object, column) != nullptr) continue;
        return refuse(std::ssize(objects), fmt::format("answered without the key '{}'", column),
                      row.text);
      }
      objects.push_back(object);
    }
    return objects;
  }

  Service service_;
  Overrides overrides_;
};

std::optional<Overrides> read_overrides(const connector::NodeContext& node) {
  Overrides overrides;
  const config::Yaml* map = node.settings.yaml(kOverrideKey);
  if (map == nullptr) return overrides;
  for (const auto& [name, value] : map->entries) {
    const auto type =
        value.kind == config::Yaml::Kind::kNull ? sql::Type() : type_named(value.text.value);
    if (type) {
      overrides.emplace_back(name.value, *type);
    } else {
      node.diagnostics.error(value.text.span, type.error().message, type.error().hint);
    }
  }
  if (overrides.size() < map->entries.size()) return std::nullopt;
  return overrides;
}

std::unique_ptr<connector::Transform> make_handler(const connector::NodeContext& node) {
  auto endpoint = webhook::read_endpoint(node, webhook::OnClash::kSecretWins);
  auto overrides = read_overrides(node);
  if (!endpoint || !overrides || node.settings.text("from") == nullptr) return nullptr;
  return std::make_unique<Handler>(node,
                                   Service{.owner = node.settings.owner(),
                                           .endpoint = *std::move(endpoint),
                                           .parallelism = static_cast<std::size_t>(
                                               node.settings.integer("parallelism").value_or(1)),
                                           .is_patient = !node.read_only,
                                           .log = node.log,
                                           .transport = http::make_client()},
                                   *std::move(overrides));
}

}  // namespace

connector::TransformType handler_transform() {
  using config::Kind;
  using config::Use;
  std::vector<config::Key> keys{kFromKey, kPrimaryKeyKey};
  keys.append_range(webhook::kEndpointKeys);
  keys.append_range(std::vector<config::Key>{
      {kOverrideKey, Kind::kMap, Use::kOptional,
       "the types of the columns that the service adds or changes, and null for those it removes"},
      {"batch_size", Kind::kInteger, Use::kOptional,
       "the most rows in one request, up to 2000; 2000 by default", "", 1},
      {"parallelism", Kind::kInteger, Use::kOptional,
       "how many requests may be under way; 1 by default", "", 1, 64},
      {"batch_flush_interval", Kind::kAny, Use::kStray, "rows are sent as soon as they are read"},
      {"timeout_ms", Kind::kAny, Use::kStray, "a request may take 300 s, and is then repeated"}});
  return {.name = "handler", .keys = std::move(keys), .make = make_handler};
}

}  // namespace penstock::transforms
