#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine/plan/plan.h"

namespace penstock::engine {

// While it lives, the plan has only some of its sinks, and the nodes that those need.
class Narrowing {
 public:
  Narrowing(Plan& plan, const std::set<std::string>& sinks);
  Narrowing(const Narrowing&) = delete;
  Narrowing& operator=(const Narrowing&) = delete;
  ~Narrowing();

 private:
  Plan& plan_;
  // What was taken out of the first two, and the whole of the others.
  std::vector<SourceNode> sources_;
  std::vector<SinkNode> sinks_;
  std::vector<TableNode> tables_;
  std::vector<TransformNode> transforms_;
};

}  // namespace penstock::engine
