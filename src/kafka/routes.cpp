#include "kafka/routes.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "base/text/text.h"
#include "config/secret_store.h"
#include "config/secrets.h"

namespace penstock::kafka {
namespace {

std::string canonical(std::string_view broker) {
  const std::size_t colon = broker.rfind(':');
  std::string host = ascii_lower(broker.substr(0, colon));
  if (host.ends_with('.')) host.pop_back();
  if (host == "127.0.0.1" || host == "[::1]") host = "localhost";
  return host.append(broker.substr(colon));
}

}  // namespace

// Unlike the node itself, this reads the secret offline too, and minds no failure.
Routes::Topic Routes::Topic::of(const config::NodeContext& node) {
  const std::string secret = node.settings.text_or(config::kSecretNameKey, Cluster::kDefaultName);
  Topic topic{node.settings.text_or("topic", ""), config::secret_key(secret)};
  const auto value = config::secret_value(node.environment, secret).value_or(std::nullopt);
  if (const auto cluster = Cluster::parse(value.value_or(""), node.environment)) {
    topic.cluster = *cluster;
    for (const auto broker : split(cluster->brokers, ',')) topic.brokers.insert(canonical(broker));
  }
  return topic;
}

bool Routes::Topic::shares_cluster_with(const Topic& other) const {
  if (brokers.empty() || other.brokers.empty()) return secret == other.secret;
  return std::ranges::any_of(brokers, [&](const auto& one) { return other.brokers.contains(one); });
}

void Routes::add_source(const config::NodeContext& source) {
  sources_[source.name] = {Topic::of(source)};
}

std::vector<Cluster> Routes::add_sink(const config::NodeContext& sink,
                                      const std::set<std::string>& upstream) {
  if (sources_.empty()) return {};
  const Topic written = Topic::of(sink);
  const auto feeds_sink = [&](const std::string& name) { return upstream.contains(name); };
  std::vector<Cluster> others;
  for (const auto& [reader, source] : sources_) {
    if (source.topic.name != written.name) continue;
    const bool comes_back = std::ranges::any_of(reached_from(reader), feeds_sink);
    if (!source.topic.shares_cluster_with(written)) {
      if (comes_back) others.push_back(source.topic.cluster);
    } else if (comes_back) {
      sink.diagnostics.error(
          sink.settings.span("topic"),
          fmt::format("{} would feed itself without end: source '{}' reads topic '{}' of the same "
                      "cluster{}",
                      sink.settings.owner(), reader, written.name,
                      feeds_sink(reader) ? "" : ", and its rows come back through other topics"),
          "give the sink another topic");
    } else {
      for (auto& [name, feeder] : sources_) {
        if (feeds_sink(name)) feeder.feeds.insert(reader);
      }
    }
  }
  return others;
}

std::set<std::string> Routes::reached_from(const std::string& source) const {
  std::set<std::string> reached;
  for (std::vector<std::string> waiting{source}; !waiting.empty();) {
    const std::string name = std::move(waiting.back());
    waiting.pop_back();
    if (reached.insert(name).second) waiting.append_range(sources_.at(name).feeds);
  }
  return reached;
}

}  // namespace penstock::kafka
