#include "sinks/print/print_sink.h"

#include <cerrno>
#include <cstdio>
#include <mutex>
#include <optional>
#include <system_error>
#include <utility>

#include "base/text/json.h"
#include "sinks/outbox/outbox_sink.h"

namespace penstock::sinks {
namespace {

// Counts the rows of all of a sink's writers together.
class Printer final : public outbox::Receiver {
 public:
  explicit Printer(const connector::NodeContext& node)
      : name_(node.name),
        log_(node.log),
        sample_every_(node.settings.integer("sample_every").value_or(1)),
        limit_(node.settings.integer("num_records_before_stop")) {}

  Result<> check(std::stop_token /*stop*/) override { return {}; }
  Result<outbox::Incarnation> prepare(std::stop_token /*stop*/) override { return {}; }
  std::unique_ptr<outbox::Sender> sender() override { return std::make_unique<PrintSender>(*this); }

 private:
  class PrintSender final : public outbox::Sender {
   public:
    explicit PrintSender(Printer& printer) : printer_(printer) {}
    Result<> send(const outbox::Chunk& chunk, std::stop_token /*stop*/) override {
      return printer_.print(*chunk.rows);
    }

   private:
    Printer& printer_;
  };

  Result<> print(const arrow::RecordBatch& rows) {
    const std::scoped_lock lock(mutex_);
    if (printed_ == limit_) return stopped();
    std::string lines;
    for (std::int64_t row = 0; row < rows.num_rows() && printed_ != limit_; ++row) {
      if (seen_++ % sample_every_ != 0) continue;
      append_json_row(lines, rows, row);
      lines += '\n';
      ++printed_;
    }
    // One call, which stdio makes atomic, so that the lines of several sinks never mix.
    if (std::fwrite(lines.data(), 1, lines.size(), stdout) != lines.size() ||
        std::fflush(stdout) != 0) {
      return fail("cannot write to standard output: " + std::generic_category().message(errno));
    }
    if (printed_ != limit_) return {};
    log_.info("sink '{}' ends the run at num_records_before_stop: {}", name_, printed_);
    return stopped();
  }

  std::string name_;
  Log log_;
  std::int64_t sample_every_;
  std::optional<std::int64_t> limit_;
  std::mutex mutex_;
  std::int64_t seen_ = 0;
  std::int64_t printed_ = 0;
};

}  // namespace

connector::SinkType print_sink() {
  using config::Kind;
  using config::Use;
  return {.name = "print",
          .keys = {{"sample_every", Kind::kInteger, Use::kOptional,
                    "one row in this many is printed; 1 by default", "", 1},
                   {"num_records_before_stop", Kind::kInteger, Use::kOptional,
                    "how many printed rows end the run; no limit by default", "", 1}},
          .make = [](const connector::NodeContext& node, const connector::SinkInput& input) {
            return outbox::make_sink(node, input, {.keeps_position = false},
                                     std::make_unique<Printer>(node));
          }};
}

}  // namespace penstock::sinks
