#include <gmock/gmock.h>

#include "postgres/errors.h"
#include "support/postgres.h"

namespace penstock::postgres {
namespace {

using testing::HasSubstr;
using testing::Not;
using Parameters = std::map<std::string, std::string>;

TEST(Target, ReadsUrlsAndTurbosJson) {
  EXPECT_EQ(Target::parse(" postgres://me:p%40ss@[::1]:6543/db?sslmode=require\n")->parameters,
            (Parameters{{"user", "me"},
                        {"password", "p@ss"},
                        {"host", "::1"},
                        {"port", "6543"},
                        {"dbname", "db"},
                        {"sslmode", "require"}}));
  EXPECT_EQ(Target::parse(R"({"type": "jdbc", "protocol": "postgresql", "host": "h", "port": 5432,
                              "databaseName": "db", "user": "me", "password": "p@ss"})")
                ->parameters,
            (Parameters{{"user", "me"},
                        {"password", "p@ss"},
                        {"host", "h"},
                        {"port", "5432"},
                        {"dbname", "db"}}));
}

TEST(Target, RefusesAMalformedSecretWithoutRepeatingIt) {
  for (const auto* secret :
       {"postgres://me:a@hunter2@host/db", "postgres://me:hunter2/x@host/db", "hunter2",
        "postgres://me:hunter2%zz@host/db", R"({"password": "hunter2")", "mysql://me:hunter2@h/db",
        R"({"type": "kafka", "password": "hunter2"})"}) {
    const auto target = Target::parse(secret);
    ASSERT_FALSE(target) << secret;
    EXPECT_THAT(target.error().describe(), Not(HasSubstr("hunter2")));
  }
}

TEST(Errors, OnlyPassingFaultsAreRetried) {
  for (const auto* state : {"08006", "57P01", "57P03", "40P01", "53100", "25006"}) {
    EXPECT_EQ(classify(state, "").retry, Retry::kBackoff) << state;
  }
  for (const auto* state : {"22003", "23502", "42501", "42P01", "28P01", "P0001"}) {
    EXPECT_EQ(classify(state, "").retry, Retry::kNever) << state;
  }
}

using PostgresConnection = test::WithPostgres;

TEST_F(PostgresConnection, AWrongPasswordOrDatabaseIsPermanent) {
  for (const auto& [parameter, state] : Parameters{{"password", "28P01"}, {"dbname", "3D000"}}) {
    Target wrong = target;
    wrong.parameters[parameter] = "wrong";
    const auto reply = Connection(wrong).execute("SELECT", {}, {});
    ASSERT_FALSE(reply);
    EXPECT_EQ(reply.error().code, state);
    EXPECT_EQ(reply.error().retry, Retry::kNever);
  }
}

TEST_F(PostgresConnection, ReconnectsAfterLosingTheServer) {
  const auto killed = connection->execute("SELECT pg_terminate_backend(pg_backend_pid())", {}, {});
  ASSERT_FALSE(killed);
  EXPECT_EQ(killed.error().retry, Retry::kBackoff);
  EXPECT_EQ(sql("SELECT 7").integer(0, 0), 7);
}

TEST_F(PostgresConnection, RollsBackAFailedTransaction) {
  sql("CREATE TEMP TABLE t (v int)");
  const auto outcome = connection->transaction({}, [&] {
    sql("INSERT INTO t VALUES (1)");
    return connection->execute("SELECT 1 / 0", {}, {});
  });
  ASSERT_FALSE(outcome);
  EXPECT_EQ(sql("SELECT FROM t").size(), 0);
}

TEST_F(PostgresConnection, AStopRequestEndsAWait) {
  sql("SELECT");
  std::stop_source stop;
  stop.request_stop();
  EXPECT_EQ(connection->execute("SELECT pg_sleep(30)", {}, stop.get_token()).error().retry,
            Retry::kStopped);
}

}  // namespace
}  // namespace penstock::postgres
