#include "postgres/pool.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <libpq-fe.h>
#include <poll.h>

namespace penstock::postgres {
namespace {

using namespace std::literals;
using Clock = std::chrono::steady_clock;

constexpr auto kSurveyInterval = 5s;
// Outlasts several waits for a lock, and the pauses between them.
constexpr auto kTroubleLasts = 2min;

// Divides a number of sessions among parties.
struct Budget {
  struct Party {
    std::int64_t borrowers = 0;
    std::int64_t held = 0;
    Clock::time_point troubled_until;
  };

  bool is_surveyed = false;
  std::int64_t limit = 1;  // Until the first session has asked the server.
  std::int64_t held = 0;
  std::map<std::string, Party> parties;
  Clock::time_point next_survey;

  bool admits(const std::string& name) const {
    if (held >= limit) return false;
    const auto now = Clock::now();
    const std::int64_t share = std::max<std::int64_t>(1, limit / std::ssize(parties));
    std::int64_t reserved = 0;
    std::int64_t troubled = 0;
    for (const auto& [other, party] : parties) {
      const std::int64_t due = std::min(share, party.borrowers);
      if (other != name && party.held < due) reserved += due - party.held;
      if (now < party.troubled_until) troubled += party.held;
    }
    const Party& party = parties.at(name);
    // With more parties than sessions, those that wait for locks could otherwise hold them all.
    if (std::ssize(parties) > limit && now < party.troubled_until &&
        troubled >= std::max<std::int64_t>(1, limit / 2)) {
      return false;
    }
    return party.held < share || held + reserved < limit;
  }

  void count(const std::string& name, std::int64_t change) {
    held += change;
    parties.at(name).held += change;
  }
};

std::string address_of(const Target& target) {
  const auto value = [&](const std::string& name, std::string_view otherwise = "") {
    const auto found = target.parameters.find(name);
    return found == target.parameters.end() ? otherwise : found->second;
  };
  return fmt::format("{}:{}", value("hostaddr", value("host")), value("port", "5432"));
}

// An idle session has nothing to read, unless the server has ended it.
bool has_ended(const Session& session) {
  pollfd socket{.fd = PQsocket(session.get()), .events = POLLIN};
  return poll(&socket, 1, 0) != 0;
}

}  // namespace

void Session::Finish::operator()(pg_conn* handle) const { PQfinish(handle); }

// One server's sessions. They close with its last borrower.
class Pool {
 public:
  static std::shared_ptr<Pool> at(const std::string& address) {
    static std::mutex mutex;
    static std::map<std::string, std::weak_ptr<Pool>> pools;
    const std::scoped_lock lock(mutex);
    auto pool = pools[address].lock();
    if (!pool) pools[address] = pool = std::make_shared<Pool>();
    return pool;
  }

  void join(const Borrower& who) {
    const std::scoped_lock lock(mutex_);
    for (Budget* budget : budgets_of(who)) ++budget->parties[who.party_].borrowers;
  }

  void leave(const Borrower& who) {
    const std::scoped_lock lock(mutex_);
    for (Budget* budget : budgets_of(who)) {
      if (--budget->parties.at(who.party_).borrowers == 0) budget->parties.erase(who.party_);
    }
    hand_out();
  }

  Result<Session> borrow(Borrower& who, const Log& log, std::stop_token stop) {
    std::unique_lock lock(mutex_);
    Waiter waiter{&who};
    waiting_.push_back(&waiter);
    hand_out();
    const Budget& login = logins_.at(who.login_);
    if (!who.has_turn_ && login.is_surveyed && !std::exchange(reported_, true)) {
      log.info("taking turns at {} connections to Postgres, half of those that it has free",
               std::min(server_.limit, login.limit));
    }
    if (waiter.served.wait(lock, stop, [&] { return who.has_turn_; })) {
      return std::move(waiter.session);
    }
    waiting_.remove(&waiter);
    return stopped();
  }

  void give_back(Borrower& who, Session session) {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(who.has_turn_, false)) return;
    for (Budget* budget : budgets_of(who)) {
      budget->count(who.party_, -1);
      if (!session) budget->parties.at(who.party_).troubled_until = Clock::now() + kTroubleLasts;
    }
    Budget& login = logins_.at(who.login_);
    if (!session) {
      // After an outage or a failover the idle ones are no better, and the server may be another.
      idle_.remove_if([&](const Idle& idle) { return idle.login == who.login_; });
      login.next_survey = {};
    } else if (login.held + idle_of(who) < login.limit) {
      idle_.push_front({who.login_, std::move(session)});
    }
    session = {};
    hand_out();
  }

  std::optional<Borrower::Counts> survey_due(const Borrower& who) {
    const std::scoped_lock lock(mutex_);
    Budget& login = logins_.at(who.login_);
    if (Clock::now() < login.next_survey) return {};
    login.next_survey = Clock::now() + kSurveyInterval;
    return Borrower::Counts{server_.held + std::ssize(idle_), login.held + idle_of(who)};
  }

  void set_room(const Borrower& who, Borrower::Counts room) {
    const auto half = [](std::int64_t count) { return std::max<std::int64_t>(1, (count + 1) / 2); };
    const std::scoped_lock lock(mutex_);
    server_.limit = half(room.server);
    logins_.at(who.login_).limit = half(room.login);
    logins_.at(who.login_).is_surveyed = true;
    hand_out();
  }

 private:
  struct Idle {
    std::string login;
    Session session;
  };

  struct Waiter {
    Borrower* who;
    Session session;
    std::condition_variable_any served;
  };

  std::array<Budget*, 2> budgets_of(const Borrower& who) {
    return {&server_, &logins_[who.login_]};
  }

  std::int64_t idle_of(const Borrower& who) const {
    return std::ranges::count(idle_, who.login_, &Idle::login);
  }

  // Serves the waiters that can be, in the order in which they came.
  void hand_out() {
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      Waiter& waiter = **next;
      Borrower& who = *waiter.who;
      const auto budgets = budgets_of(who);
      if (!std::ranges::all_of(budgets, [&](auto* budget) { return budget->admits(who.party_); })) {
        ++next;
        continue;
      }
      for (Budget* budget : budgets) budget->count(who.party_, 1);
      waiter.session = take_idle(who.login_);
      who.has_turn_ = true;
      waiter.served.notify_one();
      next = waiting_.erase(next);
    }
    while (!idle_.empty() && server_.held + std::ssize(idle_) > server_.limit) idle_.pop_back();
  }

  Session take_idle(const std::string& login) {
    for (;;) {
      const auto found = std::ranges::find(idle_, login, &Idle::login);
      if (found == idle_.end()) return {};
      Session session = std::move(found->session);
      idle_.erase(found);
      if (!has_ended(session)) return session;
    }
  }

  std::mutex mutex_;
  Budget server_;
  std::map<std::string, Budget> logins_;
  std::list<Idle> idle_;  // The one last used comes first.
  std::list<Waiter*> waiting_;
  bool reported_ = false;
};

Borrower::Borrower(const Target& target, std::string party)
    : pool_(Pool::at(address_of(target))),
      login_(fmt::format("{}", target.parameters)),
      party_(std::move(party)) {
  pool_->join(*this);
}

Borrower::~Borrower() {
  give_back({});
  pool_->leave(*this);
}

Result<Session> Borrower::borrow(const Log& log, std::stop_token stop) {
  return pool_->borrow(*this, log, std::move(stop));
}

void Borrower::give_back(Session session) { pool_->give_back(*this, std::move(session)); }

std::optional<Borrower::Counts> Borrower::survey_due() { return pool_->survey_due(*this); }

void Borrower::set_room(Counts room) { pool_->set_room(*this, room); }

}  // namespace penstock::postgres
