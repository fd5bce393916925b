#include "kafka/client.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <span>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "kafka/connections.h"

namespace penstock::kafka {
namespace {

// A wait for metadata cannot be interrupted, so it is made in steps.
constexpr std::array kMetadataWaitsMs{100, 200, 400, 800, 1500, 3000, 4000};
constexpr int kReplyMs = 5000;
constexpr int kPollMs = 50;

using Words = std::array<char, 512>;

Properties common_properties() {
  return {{"client.id", "penstock"},           {"allow.auto.create.topics", "false"},
          {"enable.metrics.push", "false"},    {"log.thread.name", "false"},
          {"socket.keepalive.enable", "true"}, {"socket.nagle.disable", "true"},
          {"reconnect.backoff.max.ms", "2000"}};
}

// The remedy for a code that repeating cannot cure; null for any other.
const char* remedy_for(rd_kafka_resp_err_t code) {
  switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
      return "grant that right to the secret's user in the cluster's ACLs";
    case RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_SASL_MECHANISM:
      return "check the secret's user, password and SASL mechanism";
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
      return "check 'topic'";
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT:
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
      return "use brokers that speak the protocol of Kafka 1.0 or later";
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
    case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
    case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
    case RD_KAFKA_RESP_ERR_INVALID_REQUIRED_ACKS:
    case RD_KAFKA_RESP_ERR_INVALID_GROUP_ID:
    case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
    case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
    case RD_KAFKA_RESP_ERR__INVALID_ARG:
      return "compare the node's keys with what the cluster and the topic allow";
    default:
      return nullptr;
  }
}

void on_log(const rd_kafka_t* handle, int /*level*/, const char* facility, const char* line) {
  auto* connections =
      handle == nullptr ? nullptr : static_cast<Connections*>(rd_kafka_opaque(handle));
  if (connections != nullptr && std::string_view(facility) == "FAIL")
    connections->note_failure(line);
}

// The log has said the same already, without waiting for a poll.
void on_error(rd_kafka_t* /*handle*/, int /*code*/, const char* /*reason*/, void* /*opaque*/) {}

rd_kafka_resp_err_t on_state(rd_kafka_t* /*handle*/, std::int32_t /*broker*/,
                             const char* /*protocol*/, const char* /*host*/, int /*port*/,
                             const char* state, void* connections) {
  static_cast<Connections*>(connections)->note_state(state);
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

rd_kafka_resp_err_t on_new(rd_kafka_t* handle, const rd_kafka_conf_t* /*conf*/, void* connections,
                           char* /*words*/, std::size_t /*size*/) {
  return rd_kafka_interceptor_add_on_broker_state_change(handle, "penstock", on_state, connections);
}

}  // namespace

struct Client::State {
  explicit State(const Cluster& cluster) : connections(cluster) {}

  Connections connections;  // Outlives the handle, whose threads write to it.
  Owned<rd_kafka_t, rd_kafka_destroy> handle;
};

Result<Event> await_event(const Queue& queue, std::stop_token stop) {
  while (!stop.stop_requested()) {
    if (Event event(rd_kafka_queue_poll(queue.get(), kPollMs)); event) return event;
  }
  return stopped();
}

bool fits_topic_name(std::string_view name) {
  return !name.empty() && name.size() <= kLongestTopicName &&
         ascii_lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") ==
             std::string::npos;
}

Client::Client(std::unique_ptr<State> state) : state_(std::move(state)) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

Result<Client> Client::open(rd_kafka_type_t role, const Cluster& cluster, const Properties& extra,
                            const std::function<void(rd_kafka_conf_t*)>& customise) {
  auto state = std::make_unique<State>(cluster);
  Owned<rd_kafka_conf_t, rd_kafka_conf_destroy> conf(rd_kafka_conf_new());
  Words words{};
  const auto refuse = [&](std::string hint) {
    return fail(fmt::format("cannot set up a Kafka client: {}",
                            state->connections.without_password(words.data())),
                std::move(hint));
  };
  for (const Properties& properties : {common_properties(), cluster.properties, extra}) {
    for (const auto& [name, value] : properties) {
      if (rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), words.data(), words.size()) !=
          RD_KAFKA_CONF_OK) {
        return refuse("");
      }
    }
  }
  if (customise) customise(conf.get());
  rd_kafka_conf_set_opaque(conf.get(), &state->connections);
  rd_kafka_conf_set_log_cb(conf.get(), on_log);
  rd_kafka_conf_set_error_cb(conf.get(), on_error);
  rd_kafka_conf_interceptor_add_on_new(conf.get(), "penstock", on_new, &state->connections);
  state->handle.reset(rd_kafka_new(role, conf.get(), words.data(), words.size()));
  if (!state->handle) {
    return refuse(std::string_view(words.data()).starts_with("ssl.")
                      ? "check the PEM files that the secret or SSL_CERT_FILE names"
                      : "");
  }
  std::ignore = conf.release();  // The handle has taken it.
  return Client(std::move(state));
}

rd_kafka_t* Client::get() const { return state_->handle.get(); }

Result<std::optional<std::vector<std::int32_t>>> Client::partitions(const std::string& topic,
                                                                    std::stop_token stop) const {
  const Leaders found = TRY(leaders(topic, std::move(stop)));
  if (found.empty()) return std::nullopt;
  return std::views::keys(found) | std::ranges::to<std::vector>();
}

Result<std::string> Client::topic_id(const std::string& topic, std::int32_t partition,
                                     std::stop_token stop) const {
  const Leaders found = TRY(leaders(topic, stop));
  if (!found.contains(partition)) return {};
  const std::string doing = fmt::format("describing topic '{}'", topic);
  if (found.at(partition) < 0) return failure(RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE, doing);

  Words unused{};
  const AdminOptions options(rd_kafka_AdminOptions_new(get(), RD_KAFKA_ADMIN_OP_DESCRIBETOPICS));
  // It would otherwise wait for a controller, which some clusters never name.
  rd_kafka_AdminOptions_set_broker(options.get(), found.at(partition), unused.data(),
                                   unused.size());
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kReplyMs, unused.data(), unused.size());
  const char* name = topic.c_str();
  const Owned<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> names(
      rd_kafka_TopicCollection_of_topic_names(&name, 1));
  const Queue replies(rd_kafka_queue_new(get()));
  rd_kafka_DescribeTopics(get(), names.get(), options.get(), replies.get());
  const Event reply = TRY(await_event(replies, stop));
  const rd_kafka_resp_err_t code = rd_kafka_event_error(reply.get());
  if (code == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE) return {};
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return failure(code, doing);
  std::size_t count = 0;
  const auto** described = rd_kafka_DescribeTopics_result_topics(
      rd_kafka_event_DescribeTopics_result(reply.get()), &count);
  if (count != 1) return failure(RD_KAFKA_RESP_ERR__BAD_MSG, doing);
  if (const rd_kafka_error_t* error = rd_kafka_TopicDescription_error(*described)) {
    return failure(rd_kafka_error_code(error), doing);
  }
  const rd_kafka_Uuid_t* id = rd_kafka_TopicDescription_topic_id(*described);
  const auto high = static_cast<std::uint64_t>(rd_kafka_Uuid_most_significant_bits(id));
  const auto low = static_cast<std::uint64_t>(rd_kafka_Uuid_least_significant_bits(id));
  return high == 0 && low == 0 ? "" : fmt::format("{:016x}{:016x}", high, low);
}

Result<Client::Leaders> Client::leaders(const std::string& topic, std::stop_token stop) const {
  const std::string doing = fmt::format("looking up topic '{}'", topic);
  const TopicHandle handle(rd_kafka_topic_new(get(), topic.c_str(), nullptr));
  if (!handle) return failure(rd_kafka_last_error(), doing);

  const rd_kafka_metadata_t* reply = nullptr;
  rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__TIMED_OUT;
  for (const int wait_ms : kMetadataWaitsMs) {
    if (stop.stop_requested()) return stopped();
    code = rd_kafka_metadata(get(), 0, handle.get(), &reply, wait_ms);
    if (code != RD_KAFKA_RESP_ERR__TIMED_OUT && code != RD_KAFKA_RESP_ERR__TRANSPORT) break;
    // One broker of the list may be down, and the next not tried yet.
    if (const auto state = health();
        !state && (state.error().retry == Retry::kNever || wait_ms > 500))
      break;
  }
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return failure(code, doing);
  const Metadata metadata(reply);
  if (metadata->topic_cnt != 1) return failure(RD_KAFKA_RESP_ERR__BAD_MSG, doing);

  const rd_kafka_metadata_topic_t& found = *metadata->topics;
  if (found.err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) return {};
  if (found.err != RD_KAFKA_RESP_ERR_NO_ERROR) return failure(found.err, doing);
  if (found.partition_cnt <= 0) return failure(RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE, doing);
  Leaders by_partition;
  for (const auto& each :
       std::span(found.partitions, static_cast<std::size_t>(found.partition_cnt))) {
    by_partition[each.id] = each.leader;
  }
  return by_partition;
}

std::unexpected<Error> Client::failure(rd_kafka_resp_err_t code, std::string_view doing) const {
  Words words{};
  if (code == RD_KAFKA_RESP_ERR__FATAL)
    code = rd_kafka_fatal_error(get(), words.data(), words.size());
  Error error{.message = rd_kafka_err2str(code), .retry = Retry::kBackoff};
  if (const char* remedy = remedy_for(code)) {
    error.hint = remedy;
    error.retry = Retry::kNever;
  } else if (const auto state = health(); !state) {
    error = state.error();
  }
  error.code = rd_kafka_err2name(code);
  return std::unexpected(std::move(error).during(std::string(doing)));
}

Result<> Client::health() const { return state_->connections.health(); }

}  // namespace penstock::kafka
