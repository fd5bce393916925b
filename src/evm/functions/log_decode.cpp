#include <map>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <arrow/array/array_nested.h>
#include <arrow/builder.h>
#include <fmt/format.h>

#include "base/text/hex.h"
#include "evm/abi/parse.h"
#include "evm/abi/text_form.h"
#include "evm/functions/decoded_events.h"
#include "evm/functions/members.h"
#include "evm/functions/named_params.h"
#include "evm/keccak.h"
#include "sql/optimize/unread_fields.h"

namespace penstock::evm {
namespace {

// An ABI, compiled once for a call of evm_log_decode.
struct CompiledAbi {
  std::vector<abi::Event> events;
  // Several events share a topic if they differ only in what is indexed.
  absl::flat_hash_map<Hash, std::vector<std::size_t>> events_by_topic;
  std::optional<NamedParams> params;

  const std::vector<std::size_t>* candidates(std::string_view topics) const {
    Hash topic{};
    if (!topics.starts_with("0x") || !decode_hex(topics.substr(2, 2 * topic.size()), topic)) {
      return nullptr;
    }
    const auto found = events_by_topic.find(topic);
    return found == events_by_topic.end() ? nullptr : &found->second;
  }

  sql::Type result_type() const {
    arrow::FieldVector fields{arrow::field("event_signature", arrow::utf8()),
                              arrow::field("event_params", arrow::list(arrow::utf8()))};
    if (params) fields.push_back(arrow::field("params", params->type()));
    return arrow::struct_(fields);
  }
};

Result<CompiledAbi> compile(std::string_view text, bool named_params) {
  CompiledAbi compiled{.events = TRY(abi::parse_events(text))};
  std::erase_if(compiled.events, [](const abi::Event& event) { return event.anonymous; });
  if (compiled.events.empty()) {
    return fail("it has no event that a topic can identify",
                "include the events, which for a proxy are in its implementation's ABI; "
                "anonymous events are not supported");
  }
  const Keccak keccak = TRY(Keccak::create());
  for (std::size_t i = 0; i < compiled.events.size(); ++i) {
    compiled.events_by_topic[keccak(bytes_of(compiled.events[i].signature()))].push_back(i);
  }
  if (named_params) compiled.params = TRY(NamedParams::of(compiled.events));
  return compiled;
}

// The field event_params for one batch. Its texts are written in place.
class TextLists {
 public:
  // Growing by steps would copy the texts over and over.
  void expect(std::size_t lists, std::size_t items, std::size_t characters) {
    list_ends_.reserve(lists + 1);
    item_ends_.reserve(items + 1);
    characters_.reserve(characters);
  }

  // False once it holds more text than a column can.
  bool add_item(const abi::Parameter& parameter, std::span<const abi::Value> values) {
    abi::append_text_form(characters_, parameter, values);
    item_ends_.push_back(static_cast<std::int32_t>(characters_.size()));
    return std::cmp_less_equal(characters_.size(), arrow::kBinaryMemoryLimit);
  }
  void end_list() { list_ends_.push_back(static_cast<std::int32_t>(item_ends_.size() - 1)); }

  // A list is NULL where `model` is.
  sql::ArrayPtr finish(const sql::Type& type, const arrow::Array& model) {
    const std::int64_t count = list_ends_.back();
    const auto items = std::make_shared<arrow::StringArray>(
        count, arrow::Buffer::FromVector(std::move(item_ends_)),
        arrow::Buffer::FromString(std::move(characters_)));
    return std::make_shared<arrow::ListArray>(type, model.length(),
                                              arrow::Buffer::FromVector(std::move(list_ends_)),
                                              items, model.null_bitmap(), model.null_count());
  }

 private:
  std::string characters_;
  std::vector<std::int32_t> item_ends_{0};
  std::vector<std::int32_t> list_ends_{0};
};

// Whether event_params is filled, or left empty because nothing reads it.
enum class Texts : std::uint8_t { kWanted, kUnread };

// The column of results for one batch.
class DecodedLogs {
 public:
  DecodedLogs(const CompiledAbi& compiled, std::int64_t size, Texts texts,
              std::optional<NamedParams::Builder> params)
      : compiled_(compiled),
        texts_(texts),
        names_(arrow::utf8(), size),
        params_(std::move(params)) {}

  // False, with nothing appended, if the log fits none of the events.
  Result<bool> append(std::span<const std::size_t> candidates, std::string_view topics,
                      std::string_view data) {
    for (const std::size_t index : candidates) {
      const abi::Event& event = compiled_.events[index];
      if (!decoder_.decode(event, topics, data)) continue;
      names_.append(event.name);
      const std::size_t texts = texts_ == Texts::kWanted ? event.parameters.size() : 0;
      for (std::size_t i = 0; i < texts; ++i) {
        if (!lists_.add_item(event.parameters[i], decoder_.parameter(i))) {
          return fail("one batch of a column holds more than 2 GiB of text");
        }
      }
      lists_.end_list();
      if (params_) TRY(params_->append(index, event, decoder_));
      return true;
    }
    return false;
  }

  // A word of hex seldom gives as long a text.
  void expect(std::int64_t logs, std::size_t digits) {
    if (texts_ == Texts::kWanted) lists_.expect(logs, digits / (2 * abi::kWordBytes), digits / 2);
  }

  Result<> append_null() {
    names_.append_null();
    lists_.end_list();
    if (params_) TRY(params_->append_null());
    return {};
  }

  Result<sql::Vector> finish(const sql::Type& type) {
    const sql::ArrayPtr names = TRY(names_.finish()).array();
    arrow::ArrayVector fields{names, lists_.finish(type->field(1)->type(), *names)};
    if (params_) fields.push_back(TRY(params_->finish()));
    return sql::Vector(std::make_shared<arrow::StructArray>(
        type, names->length(), fields, names->null_bitmap(), names->null_count()));
  }

 private:
  const CompiledAbi& compiled_;
  Texts texts_;
  abi::Decoder decoder_;
  sql::Writer<std::string_view> names_;
  TextLists lists_;
  std::optional<NamedParams::Builder> params_;
};

std::string describe_misfit(const sql::Invocation& call, std::int64_t row, std::string_view topics,
                            std::string_view data) {
  const Position where = call.position(row);
  return fmt::format("the one at {}:{} has {} topics and {} bytes of data", where.unit, where.index,
                     std::ranges::count(topics, ',') + 1,
                     (data.size() / 2) - (data.starts_with("0x") ? 1 : 0));
}

Result<sql::Vector> decode_logs(const CompiledAbi& compiled, DecodeTally& tally, Texts texts,
                                const sql::Invocation& call) {
  std::optional<NamedParams::Builder> params;
  if (compiled.params) params = TRY(NamedParams::Builder::start(*compiled.params, call.size()));
  DecodedLogs results(compiled, call.size(), texts, std::move(params));
  const sql::Reader<std::string_view> topics(call.arguments[1]);
  const sql::Reader<std::string_view> data(call.arguments[2]);
  std::map<std::size_t, DecodeTally::Counts> counts;  // By the topic's first event.
  std::size_t digits = 0;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (!topics.is_null(row) && !data.is_null(row)) digits += topics[row].size() + data[row].size();
  }
  results.expect(call.size(), digits);

  for (std::int64_t row = 0; row < call.size(); ++row) {
    const auto* candidates =
        topics.is_null(row) || data.is_null(row) ? nullptr : compiled.candidates(topics[row]);
    if (candidates == nullptr) {
      TRY(results.append_null());
    } else if (auto& count = counts[candidates->front()];
               TRY(results.append(*candidates, topics[row], data[row]))) {
      ++count.decoded;
    } else {
      if (count.failed++ == 0) count.example = describe_misfit(call, row, topics[row], data[row]);
      TRY(results.append_null());
    }
  }
  for (const auto& [event, count] : counts) tally.add(compiled.events[event].signature(), count);
  return results.finish(call.type);
}

struct DecodeKernel {
  std::shared_ptr<const CompiledAbi> compiled;
  std::shared_ptr<DecodeTally> tally;
  Texts texts;

  Result<sql::Vector> operator()(const sql::Invocation& call) const {
    return decode_logs(*compiled, *tally, texts, call);
  }
};

std::optional<sql::Binding> bind_log_decode(const FunctionOptions& options, sql::Call& call) {
  if (call.size() > 1 && call.type(1)->id() == arrow::Type::LIST) {
    return call.error(call.span(1), "the topics must be one text, not a list",
                      "join them with array_to_string(topics, ',')");
  }
  if (!call.expect({arrow::utf8(), arrow::utf8(), arrow::utf8()})) return std::nullopt;
  const auto text = call.constant_text(0);
  if (!text) return std::nullopt;
  auto compiled = std::make_shared<CompiledAbi>();
  if (*text != kUnfetchedAbi) {
    auto outcome = compile(*text, options.named_params);
    if (!outcome) return blame(call, 0, "the ABI cannot be used", std::move(outcome).error());
    *compiled = *std::move(outcome);
  } else if (options.named_params) {
    options.log.warn("SQL that decodes with a fetched ABI cannot be checked offline");
    return std::nullopt;
  }
  const auto kernel = [&](Texts texts) { return DecodeKernel{compiled, options.tally, texts}; };
  return sql::Binding{compiled->result_type(),
                      sql::SparingKernel{.whole = kernel(Texts::kWanted),
                                         .field = "event_params",
                                         .without_field = kernel(Texts::kUnread)}};
}

}  // namespace

std::optional<sql::EventTopics> events_decoded_by(const sql::Expr& call) {
  const auto* sparing = call.kernel.target<sql::SparingKernel>();
  const auto* kernel = (sparing != nullptr ? sparing->whole : call.kernel).target<DecodeKernel>();
  if (kernel == nullptr || kernel->compiled->events.empty()) return std::nullopt;
  sql::EventTopics topics;
  for (const auto& [topic, indexes] : kernel->compiled->events_by_topic) {
    topics.emplace(kernel->compiled->events[indexes.front()].name, "0x" + to_hex(topic));
  }
  return topics;
}

sql::Function log_decode_function(const FunctionOptions& options) {
  return {.name = "evm_log_decode",
          .aliases = {"evm_decode_log", "_gs_log_decode"},
          .signature = "evm_log_decode(abi, topics, data)",
          .description =
              "Decodes a log into `event_signature`, `event_params` and `params`, or gives NULL. "
              "See [Decoding logs](sql.md#decoding-logs).",
          .example = {"evm_log_decode('event Fee(int24 tick)', evm_topic('Fee(int24)'), "
                      "'0x' || repeat('f', 64))",
                      R"({"event_signature":"Fee","event_params":["-1"]})"},
          .bind = [options](sql::Call& call) { return bind_log_decode(options, call); }};
}

}  // namespace penstock::evm
