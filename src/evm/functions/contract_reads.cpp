#include <unordered_map>

#include <arrow/array/array_nested.h>
#include <arrow/builder.h>
#include <fmt/format.h>

#include "base/text/address.h"
#include "base/text/json.h"
#include "base/text/text.h"
#include "evm/abi/encoder.h"
#include "evm/abi/parse.h"
#include "evm/calls/contract_reader.h"
#include "evm/functions/members.h"
#include "evm/functions/named_params.h"
#include "http/client.h"
#include "sql/exec/scalar.h"

namespace penstock::evm {
namespace {

constexpr std::string_view kTurbosCall = "_gs_eth_call";

// A function of a contract, compiled once for a call in SQL.
struct Callee {
  abi::Function function;
  std::string selector;
  std::size_t result_bytes = 0;  // The most that its outputs can need.
};

Result<Callee> callee_in(std::string_view text) {
  const auto functions = TRY(abi::parse_functions(text));
  constexpr auto kRemedy = "write one such as 'balanceOf(address) returns (uint256)'";
  if (functions.size() != 1)
    return fail(fmt::format("it has {} functions, and must have one", functions.size()), kRemedy);
  if (functions.front().outputs.empty()) return fail("it does not say what it returns", kRemedy);
  const abi::Type outputs = TRY(abi::Type::tuple(functions.front().outputs));
  return Callee{functions.front(), TRY(selector_of(functions.front())),
                outputs.is_dynamic ? kMaxReturnedBytes : outputs.head_bytes};
}

std::optional<Callee> bind_callee(sql::Call& call, std::size_t argument) {
  const auto text = call.constant_text(argument);
  if (!text) return std::nullopt;
  auto callee = callee_in(*text);
  if (callee) return *std::move(callee);
  return blame(call, argument, "the function cannot be used", std::move(callee).error());
}

// Empty if it is NULL, or holds one.
std::optional<abi::Argument> argument_at(const arrow::Array& array, std::int64_t slot) {
  if (array.IsNull(slot)) return std::nullopt;
  abi::Argument argument;
  const auto add = [&](const arrow::Array& values, std::int64_t at) {
    auto member = argument_at(values, at);
    if (!member) return false;
    argument.members->push_back(*std::move(member));
    return true;
  };
  if (array.type_id() == arrow::Type::STRING) {
    argument.text = static_cast<const arrow::StringArray&>(array).GetView(slot);
  } else if (array.type_id() == arrow::Type::LIST) {
    const auto elements = static_cast<const arrow::ListArray&>(array).value_slice(slot);
    argument.members.emplace();
    for (std::int64_t i = 0; i < elements->length(); ++i) {
      if (!add(*elements, i)) return std::nullopt;
    }
  } else if (array.type_id() == arrow::Type::STRUCT) {
    argument.members.emplace();
    for (const auto& field : static_cast<const arrow::StructArray&>(array).fields()) {
      if (!add(*field, slot)) return std::nullopt;
    }
  } else {
    argument.text = unquoted_text(array, slot);
  }
  return argument;
}

std::optional<abi::Argument> argument_at(const sql::Vector& values, std::int64_t row) {
  return argument_at(*values.array(), values.slot(row));
}

Result<std::string> contract_named(std::string_view text) {
  if (const auto address = address_in(text)) return ascii_lower(*address);
  return fail(fmt::format("'{:.100}' is not an address", text));
}

Result<const RowOrigin*> origin_of(const sql::Invocation& rows) {
  const RowOrigin& origin = origin_in(rows.context);
  if (origin.reader != nullptr) return &origin;
  return fail("these rows are from no chain", "call it in a pipeline, on the rows of a dataset");
}

// The rows may be of an orphan, whose state no node need keep.
template <class T>
Result<T> or_read_again(Result<T> result) {
  if (!result && result.error().retry == Retry::kBackoff)
    result.error().kind = Error::Kind::kReadAgain;
  return result;
}

// The calls of some rows. A row with a NULL has none.
class RowCalls {
 public:
  RowCalls(const Callee& callee, const sql::Invocation& rows) : callee_(callee), rows_(rows) {}

  Result<> add(std::int64_t row, std::int64_t block, std::string_view to,
               std::span<const abi::Argument> arguments) {
    auto contract = contract_named(to);
    if (!contract) return rows_.fail_at(row, std::move(contract).error());
    auto data = abi::encode(callee_.function.inputs, arguments);
    if (!data) return rows_.fail_at(row, std::move(data).error());
    calls_.push_back({.block = block,
                      .to = *std::move(contract),
                      .data = callee_.selector + *data,
                      .kept_bytes = callee_.result_bytes});
    row_of_.push_back(row);
    return {};
  }

  // A call at its row's own block takes the hash from `own`, if that is given.
  Result<> find_hashes(const RowOrigin* own, ContractReader& reader) {
    std::map<std::int64_t, std::string> others;
    for (auto&& [call, row] : std::views::zip(calls_, row_of_)) {
      if (own != nullptr && call.block == rows_.position(row).unit) {
        call.block_hash = own->hash_of(call.block);
      } else {
        others[call.block];
      }
    }
    TRY(or_read_again(reader.find_hashes(others, rows_.context.stop())));
    for (ContractCall& call : calls_) {
      if (call.block_hash.empty()) call.block_hash = others.at(call.block);
    }
    return {};
  }

  // Calls `append` for each row: with its decoded outputs, or else with null.
  template <class Append>
  Result<> read(ContractReader* reader, std::size_t per_multicall, Append append) {
    std::vector<Returned> results;
    if (!calls_.empty()) {
      results = TRY(or_read_again(reader->read(
          calls_, per_multicall, origin_in(rows_.context).priority, rows_.context.stop())));
    }
    abi::Decoder decoder;
    std::size_t next = 0;
    for (std::int64_t row = 0; row < rows_.size(); ++row) {
      const Returned* result =
          next < row_of_.size() && row_of_[next] == row ? &results[next++] : nullptr;
      const bool fits =
          result != nullptr && *result && decoder.decode(callee_.function.outputs, **result);
      TRY(append(fits ? &decoder : nullptr));
    }
    return {};
  }

  bool empty() const { return calls_.empty(); }

 private:
  const Callee& callee_;
  const sql::Invocation& rows_;
  std::vector<ContractCall> calls_;
  std::vector<std::int64_t> row_of_;
};

struct TypedCall {
  Callee callee;
  abi::Event outputs;  // As NamedParams takes them.
  NamedParams layout;

  Result<sql::Vector> operator()(const sql::Invocation& rows) const {
    RowCalls calls(callee, rows);
    const sql::Reader<std::string_view> to(rows.arguments[0]);
    for (std::int64_t row = 0; row < rows.size(); ++row) {
      std::vector<abi::Argument> arguments;
      for (const sql::Vector& values : rows.arguments.subspan(2)) {
        if (auto argument = argument_at(values, row)) arguments.push_back(*std::move(argument));
      }
      if (!to.is_null(row) && arguments.size() == callee.function.inputs.size())
        TRY(calls.add(row, rows.position(row).unit, to[row], arguments));
    }
    const RowOrigin* origin = calls.empty() ? nullptr : TRY(origin_of(rows));
    if (origin != nullptr) TRY(calls.find_hashes(origin, *origin->reader));
    auto builder = TRY(NamedParams::Builder::start(layout, rows.size()));
    TRY(calls.read(origin != nullptr ? origin->reader : nullptr, kCallsPerMulticall,
                   [&](const abi::Decoder* decoded) {
                     return decoded != nullptr ? builder.append(0, outputs, *decoded)
                                               : builder.append_null();
                   }));
    const sql::ArrayPtr structs = TRY(builder.finish());
    if (outputs.parameters.size() > 1) return sql::Vector(structs);
    return sql::Vector(static_cast<const arrow::StructArray&>(*structs).field(0));
  }
};

// What cannot fit is told now, and not at the first row.
bool check_argument(sql::Call& call, std::size_t argument, const abi::Parameter& parameter) {
  // A literal such as 1e18 is meant exactly.
  sql::ExprPtr& given = call.arguments()[argument];
  if (given->exact) given = given->exact;
  const sql::Vector* constant = call.constant(argument);
  const auto value = constant != nullptr ? argument_at(*constant, 0) : std::nullopt;
  if (!value) return true;
  const auto encoded = abi::encode({&parameter, 1}, {&*value, 1});
  if (!encoded) call.error(call.span(argument), encoded.error().message);
  return encoded.has_value();
}

bool check_contract(sql::Call& call, std::size_t argument) {
  return call.coerce(argument, arrow::utf8()) &&
         check_argument(call, argument, {.type = *abi::Type::named("address")});
}

std::optional<sql::Binding> bind_typed_call(sql::Call& call) {
  if (!call.expect_count(2) || !check_contract(call, 0)) return std::nullopt;
  auto callee = bind_callee(call, 1);
  if (!callee) return std::nullopt;
  const auto& inputs = callee->function.inputs;
  if (call.size() != 2 + inputs.size()) {
    return call.error(call.span(),
                      fmt::format("{} takes {} argument{}, not {}", callee->function.signature(),
                                  inputs.size(), inputs.size() == 1 ? "" : "s", call.size() - 2),
                      "give one for each of its parameters, after its text");
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!check_argument(call, 2 + i, inputs[i])) return std::nullopt;
  }
  abi::Event outputs{.parameters = callee->function.outputs};
  auto layout = NamedParams::of({&outputs, 1});
  if (!layout) return blame(call, 1, "the function cannot be used", std::move(layout).error());
  sql::Type type =
      outputs.parameters.size() > 1 ? layout->type() : layout->type()->field(0)->type();
  return sql::Binding{std::move(type),
                      TypedCall{*std::move(callee), std::move(outputs), *std::move(layout)}};
}

// Turbo's form, which names its own node and block.
struct TextCall {
  Callee callee;
  http::Url url;
  std::shared_ptr<ContractReader> named_reader;
  std::size_t per_multicall = 0;

  Result<sql::Vector> operator()(const sql::Invocation& rows) const {
    RowCalls calls(callee, rows);
    const sql::Reader<std::string_view> to(rows.arguments[2]);
    const sql::Reader<std::int64_t> block(rows.arguments[4]);
    for (std::int64_t row = 0; row < rows.size(); ++row) {
      const auto arguments = argument_at(rows.arguments[3], row);
      if (to.is_null(row) || block.is_null(row) || !arguments) continue;
      if (block[row] < 0) return rows.fail_at(row, {fmt::format("{} is no block", block[row])});
      TRY(calls.add(row, block[row], to[row], *arguments->members));
    }
    const RowOrigin& origin = origin_in(rows.context);
    const bool is_own_node = origin.reader != nullptr && origin.reader->has_endpoint(url);
    ContractReader& reader = is_own_node ? *origin.reader : *named_reader;
    if (!calls.empty()) {
      const std::stop_token& stop = rows.context.stop();
      const bool is_own_chain = origin.reader != nullptr &&
                                TRY(origin.reader->chain_id(stop)) == TRY(reader.chain_id(stop));
      TRY(calls.find_hashes(is_own_chain ? &origin : nullptr, reader));
    }
    const auto builder = TRY(arrow::MakeBuilder(rows.type));
    auto& lists = static_cast<arrow::ListBuilder&>(*builder);
    TRY(calls.read(&reader, per_multicall, [&](const abi::Decoder* decoded) {
      return decoded != nullptr ? append_texts(lists, callee.function.outputs, *decoded)
                                : to_result(lists.AppendNull());
    }));
    return sql::Vector(TRY(builder->Finish()));
  }
};

using ReadersByUrl = std::map<std::string, std::shared_ptr<ContractReader>>;

std::shared_ptr<ContractReader> reader_at(const http::Url& url, const Log& log) {
  const auto make_pool = [url, log] {
    return std::make_shared<EndpointPool>(PoolOptions{.prefix = "rpc_url", .endpoints = {{url}}},
                                          http::make_client(), log);
  };
  return std::make_shared<ContractReader>(ChainOptions(), make_pool, log,
                                          ContractReader::TokenFile());
}

std::optional<sql::Binding> bind_text_call(sql::Call& call, ReadersByUrl& readers, const Log& log) {
  if (call.size() > 4 && call.type(4)->id() == arrow::Type::STRING)
    return call.error(call.span(4), "the block must be a number",
                      "write block_number for the row's own");
  if (!call.expect_count(5, 7) || !check_contract(call, 2) || !call.coerce(4, arrow::int64()) ||
      (call.size() > 5 && !call.coerce(5, arrow::boolean())) ||
      (call.size() > 6 && !call.coerce(6, arrow::int64()))) {
    return std::nullopt;
  }
  if (call.type(3)->id() != arrow::Type::LIST)
    return call.error(call.span(3), "the arguments must be a list", "write ARRAY[...]");
  const auto address = call.constant_text(0);
  if (!address) return std::nullopt;
  auto url = http::Url::parse_with_sockets(*address);
  if (!url) {
    return call.error(call.span(0), "the node's address cannot be used: " + url.error().message,
                      "to read the source's own chain, use eth_call");
  }
  auto callee = bind_callee(call, 1);
  if (!callee) return std::nullopt;
  // Neither can change a result.
  std::int64_t per_multicall = kCallsPerMulticall;
  if (call.size() > 6)
    per_multicall = sql::constant_of<std::int64_t>(*call.arguments()[6]).value_or(per_multicall);
  if (call.size() > 5 && sql::constant_of<bool>(*call.arguments()[5]) == false) per_multicall = 1;
  auto& reader = readers[url->with_secrets()];
  if (!reader) reader = reader_at(*url, log);
  return sql::Binding{arrow::list(arrow::utf8()),
                      TextCall{*std::move(callee), *std::move(url), reader,
                               static_cast<std::size_t>(std::clamp(per_multicall, 1L, 1000L))}};
}

Result<sql::Vector> read_token_field(TokenField field, const sql::Invocation& rows) {
  const sql::Reader<std::string_view> addresses(rows.arguments[0]);
  std::unordered_map<std::string_view, std::size_t> places;
  std::vector<std::string> tokens;
  for (std::int64_t row = 0; row < rows.size(); ++row) {
    if (addresses.is_null(row) || !places.try_emplace(addresses[row], tokens.size()).second)
      continue;
    auto token = contract_named(addresses[row]);
    if (!token) return rows.fail_at(row, std::move(token).error());
    tokens.push_back(*std::move(token));
  }
  if (tokens.empty()) return sql::Vector::null(rows.type);
  const auto values = TRY(
      or_read_again(TRY(origin_of(rows))
                        ->reader->read_tokens(field, tokens, rows.position(rows.size() - 1).unit,
                                              rows.context.stop())));
  const auto text_at = [&](std::int64_t row) -> std::optional<std::string_view> {
    if (addresses.is_null(row)) return std::nullopt;
    return values[places.at(addresses[row])];
  };
  if (field != TokenField::kDecimals) return sql::write_rows<std::string_view>(rows, text_at);
  return sql::write_rows<std::int64_t>(
      rows, [&](std::int64_t row) { return text_at(row).and_then(parse_int64); });
}

sql::Function token_function(std::string_view name, TokenField field) {
  const sql::Type type = field == TokenField::kDecimals ? arrow::int64() : arrow::utf8();
  return {.name = fmt::format("erc20_{}", name),
          .signature = fmt::format("erc20_{}(address)", name),
          .description =
              fmt::format("The token's {}, or NULL. See [Tokens](contract-reads.md#tokens).", name),
          .example = {fmt::format("erc20_{}(NULL)", name), "null"},
          .is_remote = true,
          .bind = [type, field](sql::Call& call) -> std::optional<sql::Binding> {
            if (!call.expect_count(1, 1) || !check_contract(call, 0)) return std::nullopt;
            return sql::Binding{type, std::bind_front(read_token_field, field)};
          }};
}

}  // namespace

bool needs_own_chain(const sql::Expr& call) { return call.is_remote && !call.is_call(kTurbosCall); }

void add_contract_reads(sql::FunctionRegistry& registry, const FunctionOptions& options) {
  registry.add({.name = "eth_call",
                .signature = "eth_call(address, function, argument, ...)",
                .description = "What the contract returns at the row's block, or NULL if it "
                               "reverts. See [Contract reads](contract-reads.md).",
                .example = {"eth_call(NULL, 'totalSupply() returns (uint256)')", "null"},
                .is_remote = true,
                .bind = bind_typed_call});
  registry.add(token_function("name", TokenField::kName));
  registry.add(token_function("symbol", TokenField::kSymbol));
  registry.add(token_function("decimals", TokenField::kDecimals));
  registry.add(
      {.name = std::string(kTurbosCall),
       .signature = "_gs_eth_call(url, function, address, arguments, block[, multicall[, size]])",
       .description = "The outputs as a list of texts, from that node. See [Turbo's "
                      "form](contract-reads.md#turbos-form).",
       .example = {"_gs_eth_call('http://localhost', 'balanceOf(address)(uint256)', NULL, [''], 1)",
                   "null"},
       .is_remote = true,
       .bind = [log = options.log, readers = std::make_shared<ReadersByUrl>()](sql::Call& call) {
         return bind_text_call(call, *readers, log);
       }});
}

}  // namespace penstock::evm
