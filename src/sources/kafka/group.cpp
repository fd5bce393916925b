#include "sources/kafka/group.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "kafka/handles.h"

namespace penstock::sources::consumer {
namespace {

using connector::Offsets;
using connector::PartitionIds;
using kafka::Event;
using kafka::PartitionList;
using kafka::Queue;
using Clock = std::chrono::steady_clock;

constexpr int kRequestMs = 3000;
constexpr int kGroupPollMs = 20;
constexpr std::chrono::milliseconds kLongestHeartbeat{3000};

std::span<rd_kafka_topic_partition_t> entries(const rd_kafka_topic_partition_list_t* list) {
  if (list == nullptr) return {};
  return {list->elems, static_cast<std::size_t>(list->cnt)};
}

rd_kafka_resp_err_t code_of(rd_kafka_error_t* error) {
  const rd_kafka_resp_err_t code = rd_kafka_error_code(error);
  rd_kafka_error_destroy(error);
  return code;
}

// That of a whole request, or else of the first partition that has one.
rd_kafka_resp_err_t first_error(rd_kafka_resp_err_t code,
                                const rd_kafka_topic_partition_list_t* list) {
  for (const auto& entry : entries(list)) {
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) code = entry.err;
  }
  return code;
}

bool means_a_rebalance(rd_kafka_resp_err_t code) {
  return code == RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS ||
         code == RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION ||
         code == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID ||
         code == RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST || code == RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED;
}

// Its consumer fetches nothing, so that no sink can keep it from answering the group.
class Group final : public connector::Membership {
 public:
  Group(const SourceOptions& options, kafka::Client client)
      : options_(options),
        client_(std::move(client)),
        events_(rd_kafka_queue_get_consumer(client_.get())) {}

  // Leaving spares the others the wait for this member's session to end.
  ~Group() override {
    if (revoked_) code_of(rd_kafka_incremental_unassign(client_.get(), revoked_.get()));
    const Queue closing(rd_kafka_queue_new(client_.get()));
    if (code_of(rd_kafka_consumer_close_queue(client_.get(), closing.get())) != 0) return;
    const auto deadline = Clock::now() + std::chrono::milliseconds(kRequestMs);
    while (rd_kafka_consumer_closed(client_.get()) == 0 && Clock::now() < deadline) {
      const Event event(rd_kafka_queue_poll(closing.get(), kGroupPollMs));
      if (rd_kafka_event_type(event.get()) != RD_KAFKA_EVENT_REBALANCE) continue;
      const auto answer =
          is_gain(event) ? rd_kafka_incremental_assign : rd_kafka_incremental_unassign;
      code_of(answer(client_.get(), rd_kafka_event_topic_partition_list(event.get())));
    }
  }

  Result<> subscribe() {
    return check(rd_kafka_subscribe(client_.get(), list_of({RD_KAFKA_PARTITION_UA}).get()),
                 "joining");
  }

  Result<std::optional<connector::Rebalance>> poll(std::chrono::milliseconds patience) override {
    rd_kafka_poll(client_.get(), 0);
    const Event event(rd_kafka_queue_poll(events_.get(), static_cast<int>(patience.count())));
    const rd_kafka_event_type_t type = rd_kafka_event_type(event.get());
    if (type == RD_KAFKA_EVENT_ERROR && !means_a_rebalance(rd_kafka_event_error(event.get()))) {
      TRY(check(rd_kafka_event_error(event.get()), "taking part in"));
    }
    if (type != RD_KAFKA_EVENT_REBALANCE) {
      TRY(client_.health());
      return std::nullopt;
    }
    connector::Rebalance change{is_gain(event)};
    for (const auto& entry : entries(rd_kafka_event_topic_partition_list(event.get()))) {
      change.partitions.push_back(entry.partition);
    }
    std::ranges::sort(change.partitions);
    PartitionList list = list_of(change.partitions, RD_KAFKA_OFFSET_END);
    if (change.is_gain) {
      TRY(check(code_of(rd_kafka_incremental_assign(client_.get(), list.get())), "joining"));
      rd_kafka_pause_partitions(client_.get(), list.get());
    } else {
      revoked_ = std::move(list);
    }
    return change;
  }

  Result<> release() override {
    const PartitionList list = std::move(revoked_);
    return check(code_of(rd_kafka_incremental_unassign(client_.get(), list.get())),
                 "returning partitions to");
  }

  // The coordinator takes a commit only from a member of the present generation, and this one
  // cannot enter a generation in which another has the partition before it has released it.
  Result<std::optional<std::int64_t>> claim(std::int32_t partition) override {
    Offsets offsets = TRY(committed({partition}));
    if (offsets.empty()) {
      const std::scoped_lock lock(starting_);
      if (!TRY(start_at_latest_if_new())) return std::nullopt;
      offsets = TRY(committed({partition}));
    }
    // Under `latest` too, since a partition that has no offset by now was added later.
    if (offsets.empty()) offsets = TRY(edges({partition}, RD_KAFKA_OFFSET_BEGINNING));
    if (!TRY(commit(offsets))) return std::nullopt;
    return offsets.at(partition);
  }

  Result<bool> commit(const Offsets& offsets) override {
    const PartitionList list = list_of({});
    for (const auto& [partition, offset] : offsets) add(list, partition, offset);
    const auto asked_at = Clock::now();
    const Queue replies(rd_kafka_queue_new(client_.get()));
    auto code = rd_kafka_commit_queue(client_.get(), list.get(), replies.get(), nullptr, nullptr);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
      const Event reply(rd_kafka_queue_poll(replies.get(), kRequestMs));
      code = reply ? first_error(rd_kafka_event_error(reply.get()),
                                 rd_kafka_event_topic_partition_list(reply.get()))
                   : RD_KAFKA_RESP_ERR__TIMED_OUT;
    }
    if (means_a_rebalance(code)) return false;
    TRY(check(code, "committing offsets to"));
    vouched_until_ = asked_at + options_.session_timeout;
    return true;
  }

  bool is_vouched_for() const override { return Clock::now() < vouched_until_.load(); }

  Result<bool> start_over() override {
    const PartitionIds all = TRY(partitions_of(client_, options_.topic, {}));
    return commit(TRY(
        edges(all, options_.starts_at_latest ? RD_KAFKA_OFFSET_END : RD_KAFKA_OFFSET_BEGINNING)));
  }

  Result<Offsets> ends(const PartitionIds& partitions) override {
    return edges(partitions, RD_KAFKA_OFFSET_END);
  }

 private:
  static bool is_gain(const Event& event) {
    return rd_kafka_event_error(event.get()) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
  }

  // One commit fixes "now" for all partitions, whoever gets them and when.
  Result<bool> start_at_latest_if_new() {
    if (!options_.starts_at_latest) return true;
    const PartitionIds all = TRY(partitions_of(client_, options_.topic, {}));
    return TRY(committed(all)).empty() ? start_over() : true;
  }

  // Of those that have one.
  Result<Offsets> committed(const PartitionIds& partitions) const {
    const PartitionList list = list_of(partitions);
    const auto code = rd_kafka_committed(client_.get(), list.get(), kRequestMs);
    TRY(check(first_error(code, list.get()), "reading the offsets of"));
    return offsets_in(list);
  }

  Result<Offsets> edges(const PartitionIds& partitions, std::int64_t edge) const {
    const PartitionList list = list_of(partitions, edge);
    auto code = rd_kafka_offsets_for_times(client_.get(), list.get(), kRequestMs);
    code = first_error(code, list.get());
    Offsets offsets = offsets_in(list);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR && offsets.size() == partitions.size()) return offsets;
    return client_.failure(
        code == RD_KAFKA_RESP_ERR_NO_ERROR ? RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE : code,
        fmt::format("reading the offsets of topic '{}'", options_.topic));
  }

  static Offsets offsets_in(const PartitionList& list) {
    Offsets offsets;
    for (const auto& entry : entries(list.get())) {
      if (entry.offset >= 0) offsets[entry.partition] = entry.offset;
    }
    return offsets;
  }

  void add(const PartitionList& list, std::int32_t partition, std::int64_t offset) const {
    rd_kafka_topic_partition_list_add(list.get(), options_.topic.c_str(), partition)->offset =
        offset;
  }

  PartitionList list_of(const PartitionIds& partitions,
                        std::int64_t offset = RD_KAFKA_OFFSET_INVALID) const {
    PartitionList list(rd_kafka_topic_partition_list_new(static_cast<int>(partitions.size())));
    for (const std::int32_t partition : partitions) add(list, partition, offset);
    return list;
  }

  Result<> check(rd_kafka_resp_err_t code, std::string_view doing) const {
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return {};
    if (code == RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT) {
      return fail("the brokers do not allow this `session_timeout`",
                  "keep it within their group.min.session.timeout.ms, which is usually 6s, and "
                  "group.max.session.timeout.ms");
    }
    return client_.failure(code, fmt::format("{} group '{}'", doing, options_.group));
  }

  const SourceOptions& options_;
  kafka::Client client_;
  Queue events_;
  PartitionList revoked_;  // Until they are released.
  std::mutex starting_;
  std::atomic<Clock::time_point> vouched_until_;
};

}  // namespace

Result<PartitionIds> partitions_of(const kafka::Client& client, const std::string& topic,
                                   std::stop_token stop) {
  auto partitions = TRY(client.partitions(topic, std::move(stop)));
  if (partitions) return *std::move(partitions);
  return fail(fmt::format("the topic '{}' does not exist", topic),
              "check its name and the secret, or create it first");
}

Result<std::unique_ptr<connector::Membership>> join_group(const SourceOptions& options) {
  const std::chrono::milliseconds timeout = options.session_timeout;
  const std::chrono::milliseconds heartbeat = std::min(timeout / 6, kLongestHeartbeat);
  kafka::Client client = TRY(
      kafka::Client::open(RD_KAFKA_CONSUMER, options.cluster,
                          {{"group.id", options.group},
                           {"partition.assignment.strategy", "cooperative-sticky"},
                           {"enable.auto.commit", "false"},
                           {"enable.auto.offset.store", "false"},
                           {"isolation.level", "read_committed"},
                           {"session.timeout.ms", std::to_string(timeout.count())},
                           {"heartbeat.interval.ms", std::to_string(heartbeat.count())},
                           // This is how added partitions are found.
                           {"topic.metadata.refresh.interval.ms", std::to_string(timeout.count())}},
                          [](rd_kafka_conf_t* settings) {
                            rd_kafka_conf_set_events(settings, RD_KAFKA_EVENT_REBALANCE);
                          }));
  auto group = std::make_unique<Group>(options, std::move(client));
  TRY(group->subscribe());
  return group;
}

}  // namespace penstock::sources::consumer
