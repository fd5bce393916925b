#include "evm/rpc/reply_parser.h"

#include <algorithm>
#include <functional>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>
#include <simdjson.h>

#include "base/text/hex.h"
#include "base/text/lanes.h"
#include "base/text/text.h"
#include "evm/logs/bloom.h"
#include "evm/rpc/json_values.h"
#include "evm/traces/trace_json.h"
#include "http/transport.h"

namespace penstock::evm {
namespace {

static_assert(http::kBodyPadding >= simdjson::SIMDJSON_PADDING);

constexpr std::size_t kShortLogBytes = 600;  // A token transfer takes a little more.
constexpr EventLog kBlankLog;                // Copying it is quicker than clearing a log.

// Collects the members of an error object.
class ErrorReader {
 public:
  void read(std::string_view key, json::value value) {
    if (key == "code") {
      code_ = parse_int64(token_of(value)).value_or(0);
    } else if ((key == "message" || key == "data") && token_of(value) != "null") {
      const bool is_text = value.type() == json::json_type::string;
      (key == "data" ? data_ : message_) =
          is_text ? value.get_string(true).value() : trim(value.raw_json().value());
    }
  }

  bool has_message() const { return !message_.empty(); }
  Fault fault() const {
    return classify_error(code_, data_.empty() ? message_ : fmt::format("{}: {}", message_, data_));
  }

 private:
  std::int64_t code_ = 0;
  std::string message_;
  std::string data_;
};

Fault read_error(json::value error) {
  if (error.type() != json::json_type::object) {
    return classify_error(0, std::string(unquoted(token_of(error))));
  }
  ErrorReader reader;
  for (json::field field : error.get_object()) {
    const std::string_view key = field.escaped_key();
    reader.read(key, field.value());
  }
  return reader.fault();
}

class BodyReader : HexReader {
 public:
  BodyReader(std::string& body, Results results) : HexReader(body), results_(results) {}

  // Saves the next list of logs from growing.
  void expect_logs(std::size_t count) { expected_logs_ = count; }

  Envelope read_envelope(json::object object) {
    Envelope envelope;
    std::optional<Answer> result;
    std::optional<Fault> error;
    ErrorReader bare;  // Infura puts the members of a rate limit's error in the envelope itself.
    bool is_cut = false;
    for (json::field field : object) {
      const std::string_view key = field.escaped_key();
      if (key == "id") {
        envelope.id = parse_int64(unquoted(token_of(field.value())));
      } else if (key == "result") {
        result = read_result(field.value());
      } else if (key == "error" && token_of(field.value()) != "null") {
        error = read_error(field.value());
      } else if (key == "_streamStatus") {  // Nethermind's.
        is_cut = unquoted(token_of(field.value())) != "complete";
      } else {
        bare.read(key, field.value());
      }
    }
    if (is_cut && !error) {
      error = Fault{.kind = Fault::Kind::kTooWide, .message = "the node cut its results short"};
    }
    if (!error && !result && bare.has_message()) error = bare.fault();
    if (!error && !result) malformed("result");
    envelope.answer = error ? Answer(*std::move(error)) : *std::move(result);
    return envelope;
  }

  Receipt read_receipt(json::object object) {
    Receipt receipt{.json = object.raw_json()};
    object.reset().value();
    bool has_logs = false;
    for (json::field field : object) {
      const std::string_view key = field.escaped_key();
      if (key == "blockHash") {
        receipt.block_hash = read_hex(field.value(), kWordChars, "blockHash");
      } else if (key == "transactionHash") {
        receipt.transaction_hash = read_hex(field.value(), kWordChars, "transactionHash");
      } else if (key == "logs") {
        has_logs = true;
        // Nodes written in Go may send an empty list as null.
        if (token_of(field.value()) != "null") receipt.logs = read_logs(field.value().get_array());
      }
    }
    if (receipt.block_hash.empty()) malformed("blockHash");
    if (receipt.transaction_hash.empty()) malformed("transactionHash");
    if (!has_logs) malformed("logs");
    return receipt;
  }

 private:
  // A result may precede its id, so its shape has to say what it is.
  Answer read_result(json::value result) {
    const json::json_type type = result.type();
    const bool is_nested = type == json::json_type::array || type == json::json_type::object;
    if (is_nested && results_ == Results::kRaw) return RawResult{result.raw_json()};
    if (type == json::json_type::string && results_ == Results::kRaw)
      return RawResult{token_of(result)};
    if (type == json::json_type::array && results_ == Results::kCallFrames)
      return read_call_frames(result.get_array(), *this);
    if (type == json::json_type::array && results_ == Results::kFlatTraces)
      return read_flat_traces(result.get_array(), *this);
    if (type == json::json_type::array) return read_logs(result.get_array());
    if (type == json::json_type::object) return read_header(result.get_object());
    if (token_of(result) == "null") return NullResult{};
    return read_quantity(result, "result");
  }

  BlockHeader read_header(json::object object) {
    BlockHeader header{.timestamp = -1};
    bool used_gas = false;
    for (json::field field : object) {
      const std::string_view key = field.escaped_key();
      if (key == "number") {
        header.number = read_quantity(field.value(), "number");
      } else if (key == "hash") {
        header.hash = read_hex(field.value(), kWordChars, "hash");
      } else if (key == "parentHash") {
        header.parent_hash = read_hex(field.value(), kWordChars, "parentHash");
      } else if (key == "timestamp") {
        header.timestamp = read_quantity(field.value(), "timestamp");
      } else if (key == "logsBloom") {
        header.bloom = parse_bloom(unquoted(token_of(field.value())));
      } else if (key == "gasUsed") {
        used_gas = parse_quantity(unquoted(token_of(field.value()))) > 0;
      } else if (key == "transactions" && token_of(field.value()) != "null") {
        for (json::value entry : field.value().get_array()) {
          json::value hash =
              entry.type() == json::json_type::object ? entry["hash"].value() : entry;
          header.transactions.emplace_back(read_hex(hash, kWordChars, "transactions"));
        }
      }
    }
    if (header.number < 0) malformed("number");
    if (header.hash.empty()) malformed("hash");
    if (header.parent_hash.empty()) malformed("parentHash");
    if (header.timestamp < 0) malformed("timestamp");
    header.is_hollow = header.transactions.empty() && used_gas && header.promises_logs();
    return header;
  }

  LogList read_logs(json::array array) {
    LogList list;
    list.logs.reserve(std::exchange(expected_logs_, 0));
    for (json::object object : array) {
      if (!read_log(object, list.logs.emplace_back(kBlankLog))) {
        list.logs.pop_back();
        ++list.removed;
      }
    }
    return list;
  }

  // For a word that is mostly the same as in the log before, whose token is `last`. Such logs share
  // one view, which stays in the processor's cache for whoever reads them.
  std::string_view read_repeated_word(json::value value, std::string_view& last,
                                      std::string_view field) {
    const std::string_view token = token_of(value);
    if (last.empty() || !lanes::equal(token, last)) {
      read_hex(value, kWordChars, field);
      last = token;
    }
    return unquoted(last);
  }

  void read_topics(json::array topics, EventLog& log) {
    for (json::value topic : topics) {
      if (log.topic_count == kMaxTopics) malformed("topics");
      log.topics[log.topic_count] = log.topic_count == 0
                                        ? read_repeated_word(topic, last_event_, "topics")
                                        : read_hex(topic, kWordChars, "topics");
      ++log.topic_count;
    }
  }

  // False for a log that is marked `removed`. Flattened, its keys and lengths are constants.
  [[gnu::flatten]] bool read_log(json::object object, EventLog& log) {
    bool removed = false;
    bool has_topics = false;
    for (json::field field : object) {
      const std::string_view key = field.escaped_key();
      json::value value = field.value();
      if (key == "address") {
        log.address = read_address(value, "address");
      } else if (key == "topics") {
        if (std::exchange(has_topics, true)) malformed("topics");
        if (value.type() != json::json_type::null) read_topics(value.get_array(), log);
      } else if (key == "data") {
        const bool is_null = value.type() == json::json_type::null;
        log.data = is_null ? "0x" : read_hex(value, kAnyLength, "data");
      } else if (key == "blockNumber") {
        log.block_number = read_quantity(value, "blockNumber");
      } else if (key == "blockHash") {
        log.block_hash = read_repeated_word(value, last_block_hash_, "blockHash");
      } else if (key == "transactionHash") {
        log.transaction_hash = read_hex(value, kWordChars, "transactionHash");
      } else if (key == "transactionIndex") {
        log.transaction_index = read_quantity(value, "transactionIndex");
      } else if (key == "logIndex") {
        log.log_index = read_quantity(value, "logIndex");
      } else if (key == "blockTimestamp" && token_of(value) != "null") {
        log.block_timestamp = read_quantity(value, "blockTimestamp");
      } else if (key == "removed") {
        removed = token_of(value) == "true";
      }
    }
    if (removed) return false;
    if (log.address.empty()) malformed("address");
    if (!has_topics) malformed("topics");
    if (log.data.empty()) malformed("data");
    if (log.block_number < 0) malformed("blockNumber");
    if (log.block_hash.empty()) malformed("blockHash");
    if (log.transaction_hash.empty()) malformed("transactionHash");
    if (log.transaction_index < 0) malformed("transactionIndex");
    if (log.log_index < 0) malformed("logIndex");
    return true;
  }

  Results results_;
  std::string_view last_block_hash_;
  std::string_view last_event_;
  std::size_t expected_logs_ = 0;
};

}  // namespace

struct ReplyParser::Buffers {
  json::parser parser;
};

ReplyParser::ReplyParser() : buffers_(std::make_unique<Buffers>()) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::expected<std::vector<Envelope>, std::string> ReplyParser::parse(std::string& body,
                                                                     Results results) {
  body.reserve(body.size() + http::kBodyPadding);  // No copy for a body from a Transport.
  try {
    json::document document = buffers_->parser.iterate(body.data(), body.size(), body.capacity());
    BodyReader reader(body, results);
    std::vector<Envelope> envelopes;
    if (document.type() == json::json_type::array) {
      const char* start = body.data();
      for (json::object object : document.get_array()) {
        envelopes.push_back(reader.read_envelope(object));
        const char* const end = document.current_location();
        envelopes.back().bytes = static_cast<std::size_t>(end - std::exchange(start, end));
      }
    } else {
      reader.expect_logs(body.size() / kShortLogBytes);
      envelopes.push_back(reader.read_envelope(document.get_object()));
    }
    if (!document.at_end()) return std::unexpected("text follows the JSON");
    return envelopes;
  } catch (const simdjson::simdjson_error&) {
    return std::unexpected("it is not JSON-RPC, or is cut short");
  } catch (const std::invalid_argument& problem) {
    return std::unexpected(problem.what());
  }
}

std::expected<std::vector<Receipt>, std::string> ReplyParser::parse_receipts(
    RawResult result, std::list<std::string>& bodies) {
  const char* const start = result.json.data();
  const auto body = std::ranges::find_if(bodies, [&](const std::string& one) {
    return std::less_equal{}(one.data(), start) && std::less{}(start, one.data() + one.size());
  });
  if (body == bodies.end()) return std::unexpected("it is not part of the reply");
  try {
    const std::size_t size = result.json.size();
    json::document document = buffers_->parser.iterate(start, size, size + http::kBodyPadding);
    BodyReader reader(*body, Results::kRaw);
    if (document.type() != json::json_type::array) {
      return std::vector{reader.read_receipt(document.get_object())};
    }
    std::vector<Receipt> receipts;
    for (json::object object : document.get_array()) {
      receipts.push_back(reader.read_receipt(object));
    }
    return receipts;
  } catch (const simdjson::simdjson_error&) {
    return std::unexpected("it holds something other than receipts");
  } catch (const std::invalid_argument& problem) {
    return std::unexpected(problem.what());
  }
}

}  // namespace penstock::evm
