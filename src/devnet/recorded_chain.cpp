#include "devnet/recorded_chain.h"

#include <iterator>
#include <map>
#include <ranges>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/text/json.h"
#include "base/text/text.h"
#include "devnet/block_id.h"
#include "devnet/json_reader.h"
#include "devnet/simulated_block.h"

namespace penstock::devnet {
namespace {

// Keeps the recorded JSON, so that a client meets the original node's fields and their order.
class RecordedBlock final : public Block {
 public:
  static Result<std::shared_ptr<const RecordedBlock>> load(const std::filesystem::path& file) {
    simdjson::dom::parser parser;
    const Json document = parser.load(file.string());
    if (document.error() != simdjson::SUCCESS) {
      return fail(simdjson::error_message(document.error()));
    }
    auto block = std::make_shared<RecordedBlock>();
    TRY(block->read_block(document["block"]));
    TRY(block->read_receipts(document["receipts"]));
    if (!is_absent(document["callTracer"]))
      block->nested_traces_ = simdjson::minify(document["callTracer"]);
    if (!is_absent(document["parity"])) block->flat_traces_ = simdjson::minify(document["parity"]);
    return block;
  }

  const Header& header() const override { return header_; }
  auto transactions() const { return std::views::keys(receipt_of_); }

  void write(JsonWriter& json, bool full_transactions, const Habits& /*habits*/) const override {
    json.raw("{").raw(header_members_).raw(R"("transactions":)");
    json.raw(full_transactions ? transactions_ : transaction_hashes_).raw("}");
  }

  void write_receipts(JsonWriter& json, const Habits& /*habits*/) const override {
    json.raw("[");
    for (const std::string& receipt : receipts_) json.separator().raw(receipt);
    json.raw("]");
  }

  void write_receipt(JsonWriter& json, const Word& transaction,
                     const Habits& /*habits*/) const override {
    const auto found = receipt_of_.find(transaction);
    json.raw(found != receipt_of_.end() ? std::string_view(receipts_[found->second]) : "null");
  }

  Result<> write_traces(JsonWriter& json, bool is_nested, const Habits& /*habits*/) const override {
    const std::string& traces = is_nested ? nested_traces_ : flat_traces_;
    if (traces.empty()) return fail("this method is not supported: no such traces were recorded");
    json.raw(traces);
    return {};
  }

  Result<std::int64_t> write_some_traces(JsonWriter& /*json*/, const TraceFilter& /*filter*/,
                                         std::int64_t /*room*/) const override {
    return fail("this method is not supported on a recorded chain");
  }

  Result<Returned> call(const Address& /*to*/, std::span<const std::uint8_t> /*data*/,
                        const Habits& /*habits*/) const override {
    return fail("a recorded chain has no state");
  }

  std::int64_t write_logs(JsonWriter& json, const LogFilter& filter, std::int64_t room,
                          const Habits& /*habits*/) const override {
    std::int64_t found = 0;
    for (const RecordedLog& log : logs_) {
      if (!filter.matches(log.address, log.topics)) continue;
      if (++found <= room) json.separator().raw(log.json);
    }
    return found;
  }

 private:
  struct RecordedLog {
    Address address;
    std::vector<Word> topics;
    std::string json;
  };

  Result<> read_block(const Json& block) {
    header_.number = TRY(read_quantity(block["number"], "block.number"));
    header_.timestamp = TRY(read_quantity(block["timestamp"], "block.timestamp"));
    header_.hash = TRY(read_bytes<32>(block["hash"], "block.hash"));
    header_.parent_hash = TRY(read_bytes<32>(block["parentHash"], "block.parentHash"));
    const simdjson::dom::object members = block.get_object().value();
    for (const auto [key, value] : members) {
      if (key == "transactions") continue;
      append_json_string(header_members_, key);
      header_members_ += fmt::format(":{},", simdjson::minify(value));
    }

    const auto transactions = TRY(read_array(block["transactions"], "block.transactions"));
    transactions_ = simdjson::minify(transactions);
    JsonWriter hashes(transaction_hashes_);
    hashes.raw("[");
    for (const simdjson::dom::element each : transactions) {
      const Json hash = each.is_string() ? as_json(each) : each["hash"];
      const Word bytes = TRY(read_bytes<32>(hash, "a transaction's hash"));
      hashes.separator().hex(bytes);
    }
    hashes.raw("]");
    return {};
  }

  Result<> read_receipts(const Json& json) {
    const auto receipts = TRY(read_array(json, "receipts"));
    for (const simdjson::dom::element receipt : receipts) {
      if (const auto hash = parse_bytes<32>(text_of(receipt["transactionHash"]))) {
        receipt_of_.emplace(*hash, receipts_.size());
      }
      receipts_.push_back(simdjson::minify(receipt));
      const auto logs = TRY(read_array(receipt["logs"], "a receipt's logs"));
      for (const simdjson::dom::element log : logs) TRY(read_log(log));
    }
    return {};
  }

  Result<> read_log(simdjson::dom::element json) {
    RecordedLog& log = logs_.emplace_back();
    log.json = simdjson::minify(json);
    log.address = TRY(read_bytes<20>(json["address"], "a log's address"));
    const auto topics = TRY(read_array(json["topics"], "a log's topics"));
    for (const simdjson::dom::element topic : topics) {
      log.topics.push_back(TRY(read_bytes<32>(as_json(topic), "a topic")));
    }
    return {};
  }

  Header header_;
  std::string header_members_;
  std::string transactions_;
  std::string transaction_hashes_;
  std::string nested_traces_;
  std::string flat_traces_;
  std::vector<std::string> receipts_;
  std::map<Word, std::size_t> receipt_of_;  // By transaction, its place in `receipts_`.
  std::vector<RecordedLog> logs_;
};

struct Recording {
  std::map<std::int64_t, std::shared_ptr<const RecordedBlock>> blocks;
  // Of the recorded blocks, and of their parents.
  std::map<std::int64_t, Word> hashes;
  std::map<Word, std::int64_t> numbers;
  std::map<Word, std::int64_t> transaction_blocks;
  std::uint64_t gap_seed = 0;  // So that the empty blocks of two recordings differ in their hashes.

  Result<> add(std::int64_t number, std::shared_ptr<const RecordedBlock> block) {
    const Header& header = block->header();
    if (header.number != number) return fail(fmt::format("it holds block {}", header.number));
    TRY(fix_hash(number, header.hash));
    if (number > 0) TRY(fix_hash(number - 1, header.parent_hash));
    for (const Word& hash : block->transactions()) transaction_blocks.emplace(hash, number);
    gap_seed += limb(header.hash, 0);
    blocks.emplace(number, std::move(block));
    return {};
  }

  Result<> fix_hash(std::int64_t number, const Word& hash) {
    if (hashes.emplace(number, hash).first->second != hash) {
      return fail(fmt::format("block {} is not the parent of block {}", number, number + 1),
                  "they come from different chains or forks; remove one of the two files");
    }
    numbers.emplace(hash, number);
    return {};
  }
};

class RecordedChain final : public Chain {
 public:
  RecordedChain(std::shared_ptr<const Recording> recording, std::int64_t head)
      : recording_(std::move(recording)), head_(head) {}

  bool is_simulated() const override { return false; }
  std::int64_t head() const override { return head_; }
  bool skips(std::int64_t /*number*/) const override { return false; }

  std::shared_ptr<const Block> block_at(std::int64_t number) const override {
    auto nearest = recording_->blocks.upper_bound(number);
    if (nearest != recording_->blocks.begin()) --nearest;
    if (nearest->first == number) return nearest->second;
    return std::make_shared<const SimulatedBlock>(
        Header{.number = number,
               .timestamp = nearest->second->header().timestamp,
               .hash = hash_at(number),
               .parent_hash = number > 0 ? hash_at(number - 1) : Word{}});
  }

  std::shared_ptr<const Block> find_block(const Word& hash) const override {
    const auto known = recording_->numbers.find(hash);
    if (known != recording_->numbers.end()) return block_at(known->second);
    const std::int64_t number = id_in(hash).number;
    return number >= 0 && number <= head_ && hash_at(number) == hash ? block_at(number) : nullptr;
  }

  std::shared_ptr<const Block> find_block_of(const Word& transaction) const override {
    const auto known = recording_->transaction_blocks.find(transaction);
    return known != recording_->transaction_blocks.end() ? block_at(known->second) : nullptr;
  }

  std::int64_t skip_empty_blocks(std::int64_t number) const override {
    const auto next = recording_->blocks.lower_bound(number);
    return next != recording_->blocks.end() ? next->first : head_ + 1;
  }

  std::shared_ptr<const Chain> after_mining(std::int64_t blocks) const override {
    return std::make_shared<const RecordedChain>(recording_, head_ + blocks);
  }

  Result<std::shared_ptr<const Chain>> after_reorg(std::int64_t /*depth*/) const override {
    return fail("a recorded chain has no other fork");
  }

  Result<std::shared_ptr<const Chain>> after_revert(std::int64_t /*depth*/) const override {
    return fail("a recorded chain has no other fork");
  }

 private:
  Word hash_at(std::int64_t number) const {
    const auto known = recording_->hashes.find(number);
    return known != recording_->hashes.end() ? known->second
                                             : hash_of(recording_->gap_seed, {.number = number});
  }

  std::shared_ptr<const Recording> recording_;
  std::int64_t head_;
};

}  // namespace

Result<std::shared_ptr<const Chain>> load_recorded_chain(const std::filesystem::path& folder) {
  auto recording = std::make_shared<Recording>();
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::filesystem::path& file = entry.path();
    const auto number = parse_int64(file.stem().string());
    if (!number || file.extension() != ".json") continue;
    const auto add = [&](auto block) { return recording->add(*number, std::move(block)); };
    TRY(during(RecordedBlock::load(file).and_then(add), [&] { return file.string(); }));
  }
  if (error) return fail(fmt::format("cannot read {}: {}", folder.string(), error.message()));
  if (recording->blocks.empty()) {
    return fail(fmt::format("{} holds no recorded blocks", folder.string()),
                "name each file after its block, such as 17000000.json");
  }
  return std::make_shared<const RecordedChain>(recording, recording->blocks.rbegin()->first);
}

}  // namespace penstock::devnet
