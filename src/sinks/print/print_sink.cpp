#include "sinks/print/print_sink.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/json.h"
#include "engine/forgetful_sink.h"

namespace penstock::sinks {
namespace {

Result<> print(const engine::Commit& commit) {
  for (const Batch& batch : commit.batches) {
    std::string lines;
    for (std::int64_t row = 0; row < batch.size(); ++row) {
      append_json_row(lines, *batch.rows, row);
      lines += '\n';
    }
    // One call, which stdio makes atomic, so that the lines of several writers never mix.
    if (std::fwrite(lines.data(), 1, lines.size(), stdout) != lines.size() ||
        std::fflush(stdout) != 0) {
      return fail("cannot write to standard output: " + std::generic_category().message(errno));
    }
  }
  return {};
}

}  // namespace

engine::SinkType print_sink() {
  using config::Kind;
  using config::Use;
  return {.name = "print",
          .keys = {{"sample_every", Kind::kInteger, Use::kUnsupported, "thin the rows out in SQL"},
                   {"num_records_before_stop", Kind::kInteger, Use::kUnsupported,
                    "bound the source's range and set 'job: true'"}},
          .make = [](const engine::NodeContext& /*node*/, const engine::SinkInput& input) {
            return engine::forgetful_sink(input.own_or_upstream_key(), print);
          }};
}

}  // namespace penstock::sinks
