#pragma once

// The YAML keys that the engine reads. Connectors declare the rest of their own.

#include <array>

#include "config/settings.h"

namespace penstock::engine::keys {

using config::Key;
using config::Kind;
using config::Use;

inline constexpr std::int64_t kMaxWriters = 64;
inline constexpr std::int64_t kMaxBatchRows = 10'000'000;
inline constexpr std::int64_t kMaxConfirmations = 1'000'000;

inline constexpr std::array kEveryNode{
    Key{"type", Kind::kText, Use::kRequired, "what kind of node this is"},
    Key{"description", Kind::kAny, Use::kStray, "a YAML comment serves as well"},
    Key{"display_name", Kind::kAny, Use::kStray, "a node is shown by its name"},
    Key{"telemetry", Kind::kAny, Use::kStray, "the metrics that --listen serves have fixed labels"},
};

inline constexpr std::array kSource{
    Key{"filter", Kind::kText, Use::kOptional, "a SQL condition on the source's columns"},
    Key{"primary_key", Kind::kText, Use::kOptional,
        "the columns that identify a row, separated by commas; a dataset's id by default"},
    Key{"batch_size", Kind::kInteger, Use::kOptional,
        "the most rows that SQL sees at once; about 16000 by default", "", 1, kMaxBatchRows},
};

inline constexpr std::array kSink{
    Key{"from", Kind::kText, Use::kRequired, "the source or transform whose rows it takes"},
    Key{"primary_key", Kind::kText, Use::kOptional,
        "the columns that identify a row, separated by commas; they make writes upserts"},
    Key{"batch_size", Kind::kInteger, Use::kOptional,
        "the most rows in one commit; 20000 (postgres up to 50000, clickhouse 100000, s3_sink "
        "1000000) by default",
        "", 1, kMaxBatchRows},
    Key{"batch_flush_interval", Kind::kDuration, Use::kOptional,
        "how long rows wait for a commit; 1s (0 once caught up; s3_sink always 5m) by default"},
    Key{"parallelism", Kind::kInteger, Use::kOptional, "the number of writers; 1 by default", "", 1,
        kMaxWriters},
    Key{"emit", Kind::kText, Use::kOptional,
        "when it gets a block's rows: latest, finalized, or after a number of confirmations; "
        "latest (s3_sink finalized) by default"},
    Key{"on_error", Kind::kChoice, Use::kOptional,
        "what happens to a row that the destination rejects; stop by default", "stop dead_letter"},
};

}  // namespace penstock::engine::keys
