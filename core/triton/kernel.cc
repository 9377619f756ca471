#include "core/triton/kernel.h"

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/launch/compiler.h"
#include "core/triton/graph.h"
#include "core/triton/grid.h"
#include "core/triton/lowering.h"
#include "core/triton/module.h"
#include "core/triton/origins.h"
#include "core/triton/refusal.h"
#include "core/triton/schedule.h"

namespace cardless::triton {
namespace {

void NoteUsage(const Module& module, Description& description) {
  const std::vector<Origins> origins = FindOrigins(module);
  std::vector<bool> is_used(module.types.size());
  std::vector<ValueId> shared_values;
  const auto note = [&](const Operation& op) {
    const bool is_atomic = op.name.starts_with("tt.atomic_");
    const bool reads = is_atomic || op.name == "tt.load";
    const bool writes = is_atomic || op.name == "tt.store";
    for (size_t i = 0; i < op.operands.size(); ++i) {
      is_used[op.operands[i]] = true;
      for (const int origin : origins[op.operands[i]]) {
        Usage& usage = origin == kAnywhere ? description.anywhere
                                           : description.parameters[origin];
        usage.is_read |= reads && i == 0;
        usage.is_written |= writes && i == 0;
        if (origin != kAnywhere &&
            (op.name == "tt.ptr_to_int" || (writes && i > 0)))
          description.parameters[origin].escapes = true;
      }
    }
    if (is_atomic || op.Flag("isVolatile"))
      shared_values.push_back(op.result());
    description.prints |= op.name == "tt.print";
  };
  for (const Operation& function : module.functions)
    ForEachInside(function, note);
  description.is_ordered = description.prints || !shared_values.empty();
  for (const ValueId value : shared_values)
    description.synchronizes |= is_used[value];
  for (Parameter& parameter : description.parameters) {
    parameter.is_read |= parameter.escapes && description.anywhere.is_read;
    parameter.is_written |=
        parameter.escapes && description.anywhere.is_written;
  }
}

}  // namespace

Kernel::Kernel(std::string text, std::shared_ptr<const Description> description,
               const CardlessHost& host)
    : text_(std::move(text)),
      description_(std::move(description)),
      host_(host) {}

absl::StatusOr<std::shared_ptr<Kernel>> Kernel::Load(
    std::string text, std::string_view op,
    std::vector<std::string> parameter_names,
    absl::FunctionRef<sim::Site(const std::string& file, int line)> number_site,
    const CardlessHost& host) try {
  const Module module = ReadModule(text);
  auto description = std::make_shared<Description>(Description{.op = op});
  const std::vector<ValueId>& values =
      module.Function("").regions[0][0].arguments;
  Require(values.size() == parameter_names.size(),
          absl::StrCat(parameter_names.size(), " parameters"));
  for (size_t i = 0; i < values.size(); ++i) {
    const Type& type = module.types[values[i]];
    description->parameters.push_back(
        {{}, std::move(parameter_names[i]), type.dtype, type.pointee_bytes});
  }
  for (const auto& [file, line] : module.locations) {
    description->lines.push_back(
        file.empty() ? SourceLine{"an unknown line", sim::kNoSite}
                     : SourceLine{absl::StrCat(file, ":", line),
                                  number_site(file, line)});
  }
  NoteUsage(module, *description);
  return std::shared_ptr<Kernel>(
      new Kernel(std::move(text), description, host));
} catch (const Refusal& refusal) {
  return absl::Status(refusal.status.code(),
                      absl::StrCat(op, ": ", refusal.status.message(), "."));
}

absl::StatusOr<std::shared_ptr<const sim::Kernel>> Kernel::Bind(
    launch::Compiler& compiler, Call call) {
  const sim::MutexLock lock(mutex_);
  std::shared_ptr<const Executable>& executable = executables_[&compiler];
  if (executable != nullptr) return MakeGridKernel(executable, std::move(call));

  // The schedule depends on whether the system allows generated code.
  compiler.Probe();
  Graph graph(FunctionsFor(compiler.native().register_bytes, host_));
  try {
    // The module is read again, because it is many times as large as its text.
    const Module module = ReadModule(text_);
    const std::vector<Origins> origins = FindOrigins(module);
    Lowering(module, origins, graph).LowerKernel();
    executable = std::make_shared<Executable>(
        description_, MakeSchedule(graph, compiler, description_->op),
        compiler.generates());
  } catch (const Refusal& refusal) {
    return absl::Status(refusal.status.code(),
                        absl::StrCat(description_->op, " at ",
                                     description_->lines[graph.location()].text,
                                     ": ", refusal.status.message(), "."));
  }
  return MakeGridKernel(executable, std::move(call));
}

}  // namespace cardless::triton
