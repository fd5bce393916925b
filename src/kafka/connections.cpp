#include "kafka/connections.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::kafka {
namespace {

constexpr auto kCheckMechanism = "check the secret's security protocol and SASL mechanism";

struct Refusal {
  std::string_view sign;
  const char* remedy;
};

// librdkafka's codes will not do: a connection that breaks during a login or a handshake gets the
// same one as a refusal.
constexpr std::array<Refusal, 7> kRefusals{{
    {"certificate verify failed",
     "check the broker's name; to trust a private authority, name its certificate in the secret or "
     "in SSL_CERT_FILE"},
    {"alert certificate required", "name a client certificate and its key in the secret"},
    {"alert unknown ca", "name a client certificate that the broker trusts in the secret"},
    {"alert bad certificate", "name a client certificate that the broker trusts in the secret"},
    {"Unsupported SASL mechanism", kCheckMechanism},
    {"not valid in current SASL state", kCheckMechanism},
    {"SASL authentication error", "check the secret's user, password and SASL mechanism"},
}};

const Refusal* refusal_in(std::string_view line) {
  if (line.contains("Request failed: Local:")) return nullptr;
  const auto* found = std::ranges::find_if(
      kRefusals, [&](const Refusal& each) { return line.contains(each.sign); });
  return found == kRefusals.end() ? nullptr : found;
}

}  // namespace

Connections::Connections(const Cluster& cluster) : brokers_(cluster.brokers) {
  const auto password = cluster.properties.find("sasl.password");
  if (password != cluster.properties.end()) password_ = password->second;
}

void Connections::note_state(std::string_view state) {
  const std::scoped_lock lock(mutex_);
  if (state == "UP") {
    up_.insert(std::this_thread::get_id());
    has_failed_attempt_ = false;
    refusal_.reset();
  } else if (state == "DOWN" && up_.erase(std::this_thread::get_id()) == 0) {
    has_failed_attempt_ = true;
  }
}

void Connections::note_failure(std::string_view line) {
  const Refusal* refusal = refusal_in(line);
  std::string words = without_password(line);
  // How long it took, and how often it happened, would make each report look new.
  words.resize(std::min(words.size(), words.rfind(" (after ")));
  const std::scoped_lock lock(mutex_);
  complaint_ = std::move(words);
  if (refusal == nullptr) return;
  refusal_ = Error{fmt::format("cannot connect to Kafka: {}", complaint_), refusal->remedy};
}

Result<> Connections::health() const {
  const std::scoped_lock lock(mutex_);
  if (refusal_) return std::unexpected(*refusal_);
  if (!up_.empty() || !has_failed_attempt_ || complaint_.empty()) return {};
  return fail_for_now(fmt::format("cannot reach Kafka at {}: {}", brokers_, complaint_));
}

std::string Connections::without_password(std::string_view text) const {
  return on_one_line(without_secret(std::string(text), password_));
}

}  // namespace penstock::kafka
