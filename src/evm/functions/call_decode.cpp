#include <map>

#include <arrow/builder.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "evm/abi/parse.h"
#include "evm/abi/text_form.h"
#include "evm/functions/members.h"
#include "evm/keccak.h"
#include "sql/exec/vector.h"

namespace penstock::evm {
namespace {

constexpr std::size_t kSelectorChars = 10;

using FunctionsBySelector = std::map<std::string, abi::Function, std::less<>>;

Result<FunctionsBySelector> functions_in(std::string_view text) {
  FunctionsBySelector functions;
  if (text == kUnfetchedAbi) return functions;
  for (const abi::Function& function : TRY(abi::parse_functions(text)))
    functions.emplace(TRY(selector_of(function)), function);
  if (!functions.empty()) return functions;
  return fail("it has no function",
              "include the functions, which for a proxy are in its implementation's ABI");
}

Result<sql::Vector> decode_calls(const FunctionsBySelector& functions,
                                 const sql::Invocation& call) {
  const auto structs = TRY(arrow::MakeBuilder(call.type));
  auto& names = static_cast<arrow::StringBuilder&>(*structs->child(0));
  auto& inputs = static_cast<arrow::ListBuilder&>(*structs->child(1));
  auto& outputs = static_cast<arrow::ListBuilder&>(*structs->child(2));
  const sql::Reader<std::string_view> input(call.arguments[1]);
  const sql::Reader<std::string_view> output(call.arguments[2]);
  abi::Decoder decoder;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    const auto found = input.is_null(row)
                           ? functions.end()
                           : functions.find(ascii_lower(input[row].substr(0, kSelectorChars)));
    const bool fits = found != functions.end() &&
                      decoder.decode(found->second.inputs, input[row].substr(kSelectorChars));
    TRY(static_cast<arrow::StructBuilder&>(*structs).Append(fits));
    TRY(fits ? names.Append(found->second.name) : names.AppendNull());
    TRY(fits ? append_texts(inputs, found->second.inputs, decoder)
             : to_result(inputs.AppendNull()));
    // The data of a revert has a selector before its words.
    const bool has_words = !output.is_null(row) && output[row].size() % (2 * abi::kWordBytes) == 2;
    if (fits && has_words && decoder.decode(found->second.outputs, output[row])) {
      TRY(append_texts(outputs, found->second.outputs, decoder));
    } else {
      TRY(outputs.AppendNull());
    }
  }
  return sql::Vector(TRY(structs->Finish()));
}

sql::BindFunction call_decoder(const char* name, const char* inputs, const char* outputs) {
  const sql::Type texts = arrow::list(arrow::utf8());
  const sql::Type type =
      arrow::struct_({arrow::field(name, arrow::utf8()), arrow::field(inputs, texts),
                      arrow::field(outputs, texts)});
  return [type](sql::Call& call) -> std::optional<sql::Binding> {
    if (!call.expect({arrow::utf8(), arrow::utf8(), arrow::utf8()})) return std::nullopt;
    const auto text = call.constant_text(0);
    if (!text) return std::nullopt;
    auto functions = functions_in(*text);
    if (!functions) return blame(call, 0, "the ABI cannot be used", std::move(functions).error());
    return sql::Binding{type, [functions = *std::move(functions)](const sql::Invocation& rows) {
                          return decode_calls(functions, rows);
                        }};
  };
}

}  // namespace

Result<std::string> selector_of(const abi::Function& function) {
  const Hash hash = TRY(Keccak::create())(bytes_of(function.signature()));
  return "0x" + to_hex(std::span(hash).first(4));
}

Result<> append_texts(arrow::ListBuilder& lists, std::span<const abi::Parameter> parameters,
                      const abi::Decoder& decoder) {
  TRY(lists.Append());
  std::string text;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    auto values = decoder.parameter(i);
    text.clear();
    abi::append_text_form(text, parameters[i], values);
    TRY(static_cast<arrow::StringBuilder&>(*lists.value_builder()).Append(text));
  }
  return {};
}

void add_call_decoders(sql::FunctionRegistry& registry) {
  registry.add(
      {.name = "evm_trace_decode",
       .signature = "evm_trace_decode(abi, input, output)",
       .description = "Decodes a call into `name`, `inputs` and `outputs`, or gives NULL. See "
                      "[Decoding calls](contract-reads.md#decoding-calls).",
       .example =
           {"evm_trace_decode('withdraw(uint256)', '0x2e1a7d4d' || lpad('7', 64, '0'), '0x')",
            R"({"name":"withdraw","inputs":["7"],"outputs":[]})"},
       .bind = call_decoder("name", "inputs", "outputs")});
  registry.add(
      {.name = "_gs_tx_decode",
       .signature = "_gs_tx_decode(abi, input, output)",
       .description =
           "The same, with the fields `function`, `decoded_inputs` and `decoded_outputs`.",
       .example = {"_gs_tx_decode('deposit()', '0xd0e30db0', NULL).function", R"("deposit")"},
       .bind = call_decoder("function", "decoded_inputs", "decoded_outputs")});
}

}  // namespace penstock::evm
