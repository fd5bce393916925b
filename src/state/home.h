#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/database.h"
#include "config/node_context.h"
#include "state/address.h"

namespace penstock::state {

// Where the state is kept that no destination can hold: in files on this machine or, with
// `state_secret_name`, in Postgres. Safe to call from several threads.
//
// `if_damaged` is the remedy for a damaged file. A database heeds the `stop` that it came with.
class Home {
 public:
  using Edit = std::function<Result<>(std::shared_ptr<Database>)>;

  // In files, with a folder for each pipeline under `root`.
  explicit Home(const std::filesystem::path& root);

  bool is_local() const;
  // Unless it is local: what tells this state from any other. Blank until something is opened.
  Result<std::string> id(std::stop_token stop) const;

  // Null if there is none. It changes nothing, so it may give a file that has yet to move: only
  // read it.
  Result<std::unique_ptr<Database>> find(const Address& address, std::string_view if_damaged,
                                         std::stop_token stop) const;
  // Creates it if it is missing. First, all the pipeline's files move to Postgres, if that is where
  // they belong.
  Result<std::unique_ptr<Database>> open(const Address& address, std::string_view if_damaged,
                                         std::stop_token stop) const;
  // Those of every pipeline whose names lie in this folder.
  Result<std::vector<Address>> list(std::string_view folder, std::stop_token stop) const;

  // After `open`.
  Result<> remove(const Address& address, std::stop_token stop) const;
  // After `open` of `from`. A crash leaves it as it was, or edited at `to`, or both.
  Result<> rename(const Address& from, const Address& to, const Edit& edit,
                  std::stop_token stop) const;

  // For messages. The name may also be that of a folder.
  std::string describe(const Address& address) const;
  std::string way_to_remove(const Address& address) const;

 private:
  struct Places;
  friend std::optional<Home> home_of(const config::NodeContext& node);

  explicit Home(std::shared_ptr<const Places> places) : places_(std::move(places)) {}

  std::shared_ptr<const Places> places_;
};

// Makes no connection. Empty after reporting a mistake, or if the node is offline and would need
// one.
std::optional<Home> home_of(const config::NodeContext& node);

}  // namespace penstock::state
