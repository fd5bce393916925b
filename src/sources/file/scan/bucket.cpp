#include "sources/file/scan/bucket.h"

#include <algorithm>

#include <fmt/format.h>

#include "connector/digest.h"

namespace penstock::sources::file {

Result<> Bucket::list(const std::function<bool(const std::string&, std::string)>& visit) {
  const std::scoped_lock lock(mutex_);
  copy_.reset();
  bool is_folder = false;
  // An object is never changed, only replaced, so its time is part of its identity.
  const auto take = [&](const s3::Object& object) {
    is_folder = true;
    return visit(
        object.path.substr(std::min(root_.size() + 1, object.path.size())),
        fmt::format("{0}:{1} {2} {0}:{1}", digest(object.path), object.written_at, object.size));
  };
  TRY(store_.list(root_, take));
  if (is_folder) return {};
  if (const auto object = TRY(store_.find(root_))) take(*object);
  return {};
}

Result<std::shared_ptr<const Descriptor>> Bucket::copy_of(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (copy_ && name == name_) return copy_;
  copy_ =
      std::make_shared<Descriptor>(TRY(store_.download(name.empty() ? root_ : root_ + '/' + name)));
  name_ = name;
  return copy_;
}

}  // namespace penstock::sources::file
