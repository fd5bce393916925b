#include "transforms/script/script_transform.h"

#include <mutex>
#include <utility>

#include <fmt/format.h>

#include "connector/digest.h"
#include "formats/column_types.h"
#include "formats/declared_schema.h"
#include "formats/json_cells.h"
#include "transforms/row_mapping.h"
#include "transforms/script/interpreter.h"

namespace penstock::transforms {
namespace {

using script::Interpreter;

class Script final : public RowMapping {
 public:
  Script(const connector::NodeContext& node, script::Program program, arrow::FieldVector declared)
      : RowMapping(node, "schema"),
        program_(std::move(program)),
        digest_(digest(node.settings.text_or("script", ""))),
        declared_(std::move(declared)),
        threads_(node.settings.integer("parallelism").value_or(node.resources.cores())),
        print_([log = node.log, owner = node.settings.owner()](std::string_view line) {
          log.info("{}: {}", owner, line);
        }) {}

  std::string definition() const override {
    std::string text = fmt::format("script {} {}", inputs().front().value, digest_);
    for (const auto& field : declared_)
      text += fmt::format(" {}:{}", field->name(), name_of_type(field->type()));
    return text;
  }

  connector::TransformTraits traits() const override { return {.threads = threads_}; }

 private:
  arrow::FieldVector columns_from(arrow::FieldVector given) override {
    return declared_.empty() ? std::move(given) : declared_;
  }

  Result<Batch> map(const Batch& input, std::stop_token stop) const override {
    Interpreter::Output output;
    std::vector<std::int32_t> origins;
    // One that has failed is not used again.
    std::unique_ptr<Interpreter> interpreter = take_interpreter();
    interpreter->enter(stop);
    for (std::int32_t row = 0; row < input.size(); ++row) {
      const auto called = interpreter->call(*input.rows, row, output);
      if (!called && stop.stop_requested()) return stopped();
      if (!called) return fail_at(input, row, program_.explain(called.error()));
      origins.resize(output.sizes.size(), row);
    }
    give_back(std::move(interpreter));

    for (const std::string& member : output.members) note_member(member);
    Documents documents(output.json);
    std::vector<const Cell*> objects;
    for (const std::size_t size : output.sizes) {
      const auto object = documents.read(size);
      if (!object)
        return fail_at(input, origins[objects.size()],
                       {"what it returned " + object.error().message});
      objects.push_back(*object);
    }
    return rows_of(objects, input, origins);
  }

  // There are never more than threads that have run it at once.
  std::unique_ptr<Interpreter> take_interpreter() const {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return std::make_unique<Interpreter>(program_, *given(), *columns(), print_);
    }
    std::unique_ptr<Interpreter> taken = std::move(idle_.back());
    idle_.pop_back();
    return taken;
  }

  void give_back(std::unique_ptr<Interpreter> interpreter) const {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(interpreter));
  }

  script::Program program_;
  std::string digest_;
  arrow::FieldVector declared_;
  std::size_t threads_;
  script::Sandbox::Print print_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Interpreter>> idle_;
};

std::unique_ptr<connector::Transform> make_script(const connector::NodeContext& node) {
  const config::Text* source = node.settings.text("script");
  const config::Text* language = node.settings.text("language");
  auto declared = read_schema(node);
  if (source == nullptr || language == nullptr) return nullptr;
  auto program = script::Program::compile(source->value, language->value == "typescript");
  if (!program) {
    const script::Fault& fault = program.error();
    node.diagnostics.error(source->locate({script::offset_of(fault, source->value), 1}),
                           fmt::format("in {}, {}", node.settings.owner(), fault.message),
                           fault.hint);
  }
  if (!program || !declared || node.settings.text("from") == nullptr) return nullptr;
  return std::make_unique<Script>(node, *std::move(program), *std::move(declared));
}

}  // namespace

connector::TransformType script_transform() {
  using config::Kind;
  using config::Use;
  return {
      .name = "script",
      .keys = {kFromKey,
               kPrimaryKeyKey,
               {"language", Kind::kChoice, Use::kRequired, "what the script is written in",
                "typescript javascript"},
               {"script", Kind::kText, Use::kRequired,
                "a function invoke(data) that returns a row, an array of rows, or null"},
               {"schema", Kind::kMap, Use::kOptional,
                "the columns that it returns, and their types; its input's by default"},
               {"parallelism", Kind::kInteger, Use::kOptional,
                "the number of threads that run it; set by resource_size by default", "", 1, 64},
               {"batch_size", Kind::kAny, Use::kStray,
                "the function gets one row at a time, as soon as that is read"}},
      .make = make_script};
}

}  // namespace penstock::transforms
