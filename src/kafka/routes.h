#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "config/node_context.h"
#include "kafka/cluster.h"

namespace penstock::kafka {

// Which topics one pipeline file copies into which. Its sources are added before its sinks.
class Routes {
 public:
  void add_source(const config::NodeContext& source);
  // Reports a mistake if what the sink writes would come back to it. `upstream` names the nodes
  // that feed it. Returns the clusters that the sink's own must not prove to be, for that reason.
  std::vector<Cluster> add_sink(const config::NodeContext& sink,
                                const std::set<std::string>& upstream);

 private:
  struct Topic {
    std::string name;
    std::string secret;
    Cluster cluster;
    std::set<std::string> brokers;  // None if the secret is not at hand.

    static Topic of(const config::NodeContext& node);
    bool shares_cluster_with(const Topic& other) const;
  };

  struct Source {
    Topic topic;
    std::set<std::string> feeds;  // The sources that read what its sinks write.
  };

  std::set<std::string> reached_from(const std::string& source) const;

  std::map<std::string, Source> sources_;
};

}  // namespace penstock::kafka
