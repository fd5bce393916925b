#include <gmock/gmock.h>

#include "base/retry.h"
#include "postgres/errors.h"
#include "support/postgres.h"

namespace penstock::postgres {
namespace {

using test::must;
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

TEST(Target, ReadsTheUrlsOfHostingServices) {
  const Parameters login{{"user", "me.ref"}, {"password", "a?b"}, {"host", "h"}, {"dbname", "db"}};
  const auto parsed = [](const std::string& query) {
    return must(Target::parse("postgresql://me.ref:a?b@h/db?" + query));
  };
  Parameters neon = login;
  neon.insert({{"channel_binding", "require"}, {"options", "endpoint=ep-1"}});
  EXPECT_EQ(parsed("channel_binding=require&options=endpoint%3Dep-1").parameters, neon);
  EXPECT_EQ(parsed("pgbouncer=true&supa=base-pooler.x&connection_limit=1").parameters, login);
  EXPECT_EQ(parsed("socket_timeout=7&").socket_timeout.count(), 7);
}

TEST(Target, DropsOneHostOfSeveral) {
  Target target = must(Target::parse("postgres://a:1,a:2,b/db"));
  EXPECT_TRUE(target.drop_host("a", "2"));
  EXPECT_EQ(target.parameters, (Parameters{{"host", "a,b"}, {"port", "1,"}, {"dbname", "db"}}));
  EXPECT_TRUE(target.drop_host("b", "5432"));
  EXPECT_FALSE(target.drop_host("a", "1"));
}

TEST(Target, RefusesAMalformedSecretWithoutRepeatingIt) {
  for (const auto* secret :
       {"postgres://me:a@hunter2@host/db", "postgres://me:hunter2/x@host/db", "hunter2",
        "postgres://me:hunter2%zz@host/db", R"({"password": "hunter2")", "mysql://me:hunter2@h/db",
        "postgres://me:x/y?hunter2@host/db", "postgres://me:hunter2@host/db?sslmod=require",
        "postgres://me:hunter2@host/db?socket_timeout=-1",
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
  for (const auto* state : {"22003", "23502", "42501", "42P01", "28P01", "P0001", "53400"}) {
    EXPECT_EQ(classify(state, "").retry, Retry::kNever) << state;
  }
}

TEST(Errors, EachHostsFirstRefusalCounts) {
  const auto retry_after = [](const std::vector<std::pair<int, std::string>>& attempts) {
    std::string message;
    for (const auto& [port, reason] : attempts) {
      message += fmt::format("connection to server at \"h\", port {} failed: {}\n", port, reason);
    }
    return classify_connection_failure(message).retry;
  };
  const std::string plain = "FATAL:  28000: no pg_hba.conf entry for host, no encryption";
  EXPECT_EQ(retry_after({{1, "SSL SYSCALL error: EOF detected"}, {1, plain}}), Retry::kBackoff);
  EXPECT_EQ(retry_after({{1, "Connection refused"}, {2, plain}}), Retry::kNever);
  EXPECT_EQ(retry_after({{1, "FATAL:  XX000: Max client connections reached"}}), Retry::kBackoff);
  EXPECT_EQ(retry_after({{1, "FATAL:  XX000: Tenant or user not found"}}), Retry::kNever);
  EXPECT_EQ(retry_after({{1, "FATAL:  XX000: (ENOTFOUND) tenant/user me.abc not found"}}),
            Retry::kNever);
  EXPECT_EQ(retry_after({{1, "received invalid response to SSL negotiation: H"}}), Retry::kBackoff);
  EXPECT_EQ(retry_after({{1, "FATAL:  57P03: the certificate is being renewed"}}), Retry::kBackoff);
  for (const char* message : {R"(invalid port number: "0")", R"(invalid sslmode value: "on")"}) {
    EXPECT_EQ(classify_connection_failure(message).retry, Retry::kNever) << message;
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

TEST_F(PostgresConnection, PreparesARecurringStatementOnceAndAgainIfThatIsLost) {
  const auto doubled = [&](std::int64_t number) {
    return connection->transaction(
        {}, [&] { return connection->execute_recurring("SELECT 2 * $1::int", {number}, {}); });
  };
  for (const std::int64_t number : {1, 2, 3})
    EXPECT_EQ(must(doubled(number)).integer(0, 0), 2 * number);
  const Reply prepared = sql("SELECT generic_plans + custom_plans FROM pg_prepared_statements");
  ASSERT_EQ(prepared.size(), 1);
  EXPECT_EQ(prepared.integer(0, 0), 3);

  sql("DEALLOCATE ALL");
  const auto lost = doubled(4);
  ASSERT_FALSE(lost);
  EXPECT_EQ(lost.error().retry, Retry::kBackoff);
  EXPECT_EQ(must(doubled(4)).integer(0, 0), 8);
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

TEST_F(PostgresConnection, AnIgnoredFailureCommitsNothing) {
  sql("CREATE TABLE after_ignored_failure (v int)");
  for (const auto* failing : {"SELECT 1 / 0", "SELECT pg_terminate_backend(pg_backend_pid())"}) {
    EXPECT_FALSE(connection->transaction({}, [&]() -> Result<> {
      EXPECT_FALSE(connection->execute(failing, {}, {}));
      EXPECT_FALSE(connection->execute("INSERT INTO after_ignored_failure VALUES (1)", {}, {}));
      return {};
    }));
    EXPECT_EQ(sql("TABLE after_ignored_failure").size(), 0);
  }
  sql("DROP TABLE after_ignored_failure");
}

TEST_F(PostgresConnection, AStatementSlowerThanTheSocketTimeoutGetsThroughInTheEnd) {
  target.socket_timeout = std::chrono::seconds(1);
  Connection impatient(target);
  EXPECT_THAT(impatient.execute("SELECT pg_sleep(60)", {}, {}).error().message,
              HasSubstr("silent for 1 s"));
  must(retry("", {}, {}, [&] { return impatient.execute("SELECT pg_sleep(1.3)", {}, {}); }));
}

TEST_F(PostgresConnection, OnlyCancellationsInARowArePermanent) {
  const auto sleep = [&](const char* seconds) {
    return connection->transaction({}, [&] {
      if (*seconds != '0') sql("SET LOCAL statement_timeout = 20");
      return connection->execute("SELECT pg_sleep($1)", {std::string(seconds)}, {});
    });
  };
  for (int round = 0; round < 2; ++round) {
    must(sleep("0"));
    for (int i = 0; i < 4; ++i) EXPECT_EQ(sleep("9").error().retry, Retry::kBackoff);
  }
  EXPECT_EQ(sleep("9").error().retry, Retry::kNever);
}

TEST_F(PostgresConnection, ALockWaitEndsBeforeTheStatementTimeout) {
  for (const auto& [statement, lock] : Parameters{{"0", "10s"}, {"8s", "4s"}, {"2min", "10s"}}) {
    sql(fmt::format("SET statement_timeout = '{}'", statement));
    const auto shown =
        connection->transaction({}, [&] { return Result<Reply>(sql("SHOW lock_timeout")); });
    EXPECT_EQ(shown->text(0, 0), lock);
  }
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
