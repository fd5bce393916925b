#include "state/home.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "base/private_file.h"
#include "config/home.h"
#include "config/pipeline_file.h"
#include "config/secrets.h"
#include "state/folder.h"
#include "state/move.h"
#include "state/server.h"

namespace penstock::state {

struct Home::Places {
  std::optional<Folder> folder;  // With Postgres, there need be none.
  std::optional<postgres::Target> target;
  Log log;
  std::string cleared;  // The pipeline that starts over, if one does.
  // The pool's sessions last for as long as it has a borrower.
  std::optional<Server> keeps_pool;

  bool has_file(const Address& address) const { return folder && folder->has(address); }

  template <class Work>
  auto on_server(std::stop_token stop, Work work) const {
    Server server(*target, log, std::move(stop));
    return during(work(server), [] { return "the database of `state_secret_name`"; });
  }

  // `id` is that of the server's state, if there is any. True if the mark says the same.
  Result<bool> check_mark(const std::string& pipeline, const std::optional<std::string>& id) const {
    const auto mark = folder ? TRY(folder->mark(pipeline)) : std::nullopt;
    if (mark == id) return true;
    if (!mark || pipeline == cleared) return false;
    if (!target) {
      return fail(fmt::format("the state of pipeline '{}' is in Postgres, and the file has no "
                              "`state_secret_name`",
                              pipeline),
                  "put the key back; to start over with local state, use --clear-state");
    }
    return fail(
        fmt::format("it does not have the state that pipeline '{}' last ran with", pipeline),
        fmt::format("point the secret at the database that has it, or copy the schema {} "
                    "from there; to start over, use --clear-state",
                    kSchema));
  }

  // The mark comes first, so that no run without the key uses what is left of the files.
  Result<> move_in(const std::string& pipeline, Server& server) const {
    TRY(check_mark(pipeline, TRY(server.id())));
    const std::string id = TRY(server.set_up());
    if (!folder) return {};
    const bool has_files = !TRY(folder->databases_of(pipeline)).empty();
    if (!TRY(check_mark(pipeline, id))) {
      // A disk that cannot be written to will do, if it has no state.
      if (auto marked = folder->set_mark(pipeline, id); !marked && has_files) return marked;
    }
    if (!has_files) return {};
    const FileLock lock = TRY(FileLock::acquire(folder->of(pipeline) / "moving.lock"));
    for (const Address& address : TRY(folder->databases_of(pipeline)))
      TRY(move_to_server(*folder, address, server, log));
    return {};
  }

  Result<std::unique_ptr<Database>> open_file(const Address& address,
                                              std::string_view if_damaged) const {
    return std::make_unique<Sqlite>(TRY(folder->open(address, if_damaged)));
  }

  // For a pipeline that starts over.
  Result<> forget_move(const std::string& pipeline) const {
    for (const Address& address : TRY(folder->databases_of(pipeline))) {
      Sqlite file = TRY(folder->open(address, "delete it"));
      TRY(thaw(file));
    }
    TRY(remove_file(folder->mark_file(pipeline)));
    return {};
  }
};

Home::Home(const std::filesystem::path& root)
    : places_(std::make_shared<Places>(Places{.folder = Folder(root)})) {}

bool Home::is_local() const { return !places_->target; }

Result<std::string> Home::id(std::stop_token stop) const {
  return TRY(places_->on_server(std::move(stop), std::mem_fn(&Server::id))).value_or("");
}

Result<std::unique_ptr<Database>> Home::find(const Address& address, std::string_view if_damaged,
                                             std::stop_token stop) const {
  using Found = Result<std::unique_ptr<Database>>;
  const auto in_file = [&]() -> Found {
    return places_->has_file(address) ? places_->open_file(address, if_damaged) : nullptr;
  };
  if (is_local()) {
    TRY(places_->check_mark(address.pipeline, std::nullopt));
    return in_file();
  }
  return places_->on_server(std::move(stop), [&](Server& server) -> Found {
    const auto id = TRY(server.id());
    TRY(places_->check_mark(address.pipeline, id));
    if (!id) TRY(server.check_can_set_up());
    const auto entry = id ? TRY(server.find(address)) : std::nullopt;
    if (!entry) return in_file();
    if (places_->has_file(address)) TRY(check_is_left_over(*places_->folder, address, *entry));
    return server.open(address, *entry);
  });
}

Result<std::unique_ptr<Database>> Home::open(const Address& address, std::string_view if_damaged,
                                             std::stop_token stop) const {
  if (is_local()) {
    if (!TRY(places_->check_mark(address.pipeline, std::nullopt)))
      TRY(places_->forget_move(address.pipeline));
    return places_->open_file(address, if_damaged);
  }
  return places_->on_server(std::move(stop),
                            [&](Server& server) -> Result<std::unique_ptr<Database>> {
                              TRY(places_->move_in(address.pipeline, server));
                              return server.open(address, TRY(server.find_or_add(address)));
                            });
}

Result<std::vector<Address>> Home::list(std::string_view folder, std::stop_token stop) const {
  std::set<Address> all;
  if (const auto& files = places_->folder) {
    for (const std::string& pipeline : files->pipelines())
      all.insert_range(TRY(files->databases_of(pipeline)));
  }
  if (!is_local()) {
    TRY(places_->on_server(std::move(stop), [&](Server& server) -> Result<> {
      if (TRY(server.id())) all.insert_range(TRY(server.list()));
      return {};
    }));
  }
  std::erase_if(all, [&](const Address& address) {
    return std::filesystem::path(address.name).parent_path() != folder;
  });
  return std::vector(std::from_range, all);
}

Result<> Home::remove(const Address& address, std::stop_token stop) const {
  if (is_local()) return places_->folder->remove(address);
  return places_->on_server(std::move(stop),
                            [&](Server& server) { return server.remove(address); });
}

Result<> Home::rename(const Address& from, const Address& to, const Edit& edit,
                      std::stop_token stop) const {
  if (!is_local()) {
    return places_->on_server(std::move(stop), [&](Server& server) -> Result<> {
      TRY(places_->move_in(to.pipeline, server));
      // In this order, or it would remove what another copy has just renamed.
      const bool is_in_the_way = TRY(server.find(to)).has_value();
      const auto entry = TRY(server.find(from));
      if (!entry) return {};
      if (is_in_the_way) TRY(server.remove(to));
      const std::shared_ptr database = server.open(to, *entry);
      return database->transaction(
          [&] { return edit(database).and_then([&] { return database->readdress(to, false); }); });
    });
  }
  const Folder& folder = *places_->folder;
  const Address copy{to.pipeline, to.name + ".new", to.shard};
  TRY(make_private_folder(folder.file(to).parent_path()));
  TRY(folder.remove(copy));
  TRY(TRY(folder.open(from, "restore it")).write("VACUUM INTO ?", {folder.file(copy).native()}));
  TRY(edit(TRY(places_->open_file(copy, "try again"))));
  TRY(folder.remove(to));
  TRY(rename_for_good(folder.file(copy), folder.file(to)));
  return folder.remove(from);
}

std::string Home::describe(const Address& address) const {
  if (!is_local()) return Server::describe(address);
  return fmt::format("'{}'", places_->folder->file(address).string());
}

std::string Home::way_to_remove(const Address& address) const {
  const bool is_file = is_local() || (places_->has_file(address) && address.name.contains('.'));
  return is_file ? "delete " + places_->folder->file(address).string()
                 : Server::way_to_remove(address);
}

std::optional<Home> home_of(const config::NodeContext& node) {
  auto places = std::make_shared<Home::Places>();
  places->log = node.log;
  if (node.clear_state) places->cleared = node.pipeline;
  const auto folder = config::state_folder(node.environment, node.pipeline);
  if (folder) places->folder.emplace(folder->parent_path());
  if (node.top != nullptr && node.top->text(config::kStateSecretKey) != nullptr) {
    // Several nodes may ask, and the mistake is the same.
    Diagnostics mistakes;
    places->target = config::read_secret<postgres::Target>({.offline = node.offline,
                                                            .settings = *node.top,
                                                            .environment = node.environment,
                                                            .diagnostics = mistakes},
                                                           config::kStateSecretKey);
    for (const Diagnostic& mistake : mistakes.all()) {
      if (!std::ranges::contains(node.diagnostics.all(), mistake.span.offset,
                                 [](const Diagnostic& each) { return each.span.offset; }))
        node.diagnostics.add(mistake);
    }
    if (!places->target) return std::nullopt;
    places->keeps_pool.emplace(*places->target, node.log, std::stop_token());
  } else if (!folder) {
    if (!node.offline)
      node.diagnostics.error(node.settings.where(), folder.error().message, folder.error().hint);
    return std::nullopt;
  }
  return Home(std::move(places));
}

}  // namespace penstock::state
