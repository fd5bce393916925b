#pragma once

#include <gtest/gtest.h>

#include "base/environment.h"
#include "postgres/connection.h"
#include "support/check.h"

namespace penstock::test {

// A fixture connected to the server that `./dev test` starts.
class WithPostgres : public testing::Test {
 protected:
  void SetUp() override {
    const auto url = Environment::of_process().get("PENSTOCK_TEST_POSTGRES");
    if (!url) GTEST_SKIP() << "needs PENSTOCK_TEST_POSTGRES, which ./dev test sets";
    target = must(postgres::Target::parse(*url));
    connection.emplace(target);
  }

  postgres::Reply sql(const std::string& statement,
                      const std::vector<postgres::Parameter>& parameters = {}) {
    return must(connection->execute(statement, parameters, {}));
  }

  postgres::Target target;
  std::optional<postgres::Connection> connection;
};

}  // namespace penstock::test
