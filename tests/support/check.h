#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/Configuration.h>

#include "base/error.h"

namespace penstock::test {

// The value of a Result or arrow::Result. An error fails the test with its message.
template <class Outcome>
auto must(Outcome&& outcome) {
  auto result = to_result(auto(std::forward<Outcome>(outcome)));
  if (!result) throw std::runtime_error(result.error().describe());
  return *std::move(result);
}

inline std::uint64_t number_from_environment(const char* name, std::uint64_t otherwise) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? std::stoull(value) : otherwise;
}

// Checks a rapidcheck property from a fixed seed; PENSTOCK_TEST_SEED picks another.
template <class Property>
void for_all(Property&& property, int cases = 200) {
  rc::detail::TestParams parameters;
  parameters.seed = number_from_environment("PENSTOCK_TEST_SEED", 1);
  parameters.maxSuccess = cases;
  const auto result = rc::detail::checkTestable(std::forward<Property>(property),
                                                rc::detail::TestMetadata{}, parameters);
  if (!result.template is<rc::detail::SuccessResult>()) {
    std::ostringstream report;
    rc::detail::printResultMessage(result, report);
    ADD_FAILURE() << "seed " << parameters.seed << ": " << report.str();
  }
}

// A file or folder of the reference material beside the checkout, if it is there.
inline std::optional<std::filesystem::path> shared_path(const std::string& relative) {
  auto path = std::filesystem::path(PENSTOCK_SOURCE_DIR) / ".." / "shared" / relative;
  if (!std::filesystem::exists(path)) return std::nullopt;
  return path;
}

}  // namespace penstock::test
