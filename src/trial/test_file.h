#pragma once

// NAME.test.yaml; see docs/testing-and-explaining.md.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostics.h"
#include "engine/plan/plan.h"
#include "trial/keys.h"
#include "trial/reads.h"
#include "trial/replies.h"

namespace penstock::trial {

inline constexpr std::int64_t kTestFileVersion = 1;

// Rows for a source, in the order of their positions.
struct Input {
  const engine::SourceNode* source;
  Batch rows;
  std::map<Position, Span> places;  // Where the first row of each position is written.
};

struct Expectation {
  std::string node;
  Span span;
  std::vector<Yaml> rows;  // Maps of some of the node's columns.
};

struct Case {
  std::string name;
  Span span;
  std::vector<Input> inputs;
  std::map<std::string, KeyEntries> keys;  // By table.
  std::vector<RecordedRead> reads;
  Replies replies;
  std::vector<Expectation> expectations;
};

// Reports every mistake, and the cases can be run only if there was none.
std::vector<Case> read_cases(const engine::Plan& plan, std::string_view text,
                             Diagnostics& diagnostics);

// The test file beside a pipeline file.
std::string test_file_of(const std::string& pipeline_file);

}  // namespace penstock::trial
