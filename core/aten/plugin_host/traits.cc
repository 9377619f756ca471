#include "core/aten/plugin_host/traits.h"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/aten/device/arguments.h"

namespace cardless::aten {
namespace {

std::vector<std::string_view> Words(const char* text) {
  return absl::StrSplit(text, absl::ByAnyChar(" ,"), absl::SkipEmpty());
}

size_t FindArgument(const char* member, std::string_view name, bool is_list,
                    const c10::FunctionSchema& schema) {
  const auto index = schema.argumentIndexWithName(name);
  const c10::TypePtr type = is_list
                                ? c10::TypePtr(c10::ListType::ofTensors())
                                : c10::TypePtr(c10::OptionalType::ofTensor());
  TORCH_CHECK(index && schema.arguments()[*index].type()->isSubtypeOf(*type),
              member, " names `", name, "`, which is no ",
              is_list ? "list of tensors" : "tensor", " of the schema \"",
              schema, "\"");
  return *index;
}

// `word` is a name such as "query", or an item of a list such as "out[1]".
Destination ParseAlias(std::string_view word,
                       const c10::FunctionSchema& schema) {
  auto [name, digits] = std::pair<std::string_view, std::string_view>(
      absl::StrSplit(word, absl::MaxSplits('[', 1)));
  size_t item = 0;
  if (absl::ConsumeSuffix(&digits, "]") && absl::SimpleAtoi(digits, &item))
    return {FindArgument("kAliases", name, /*is_list=*/true, schema), item};
  return {FindArgument("kAliases", word, /*is_list=*/false, schema)};
}

void CheckAliases(const Traits& traits, const c10::FunctionSchema& schema) {
  for (size_t i = 0; i < traits.aliases.size(); ++i) {
    const std::optional<Destination>& alias = traits.aliases[i];
    if (!alias) continue;
    const c10::Argument& argument = schema.arguments()[alias->argument];
    TORCH_CHECK(
        i < schema.returns().size() &&
            schema.returns()[i].type()->kind() == c10::TypeKind::TensorType,
        "kAliases names `", argument.name(), "` for result ", i,
        ", which is no tensor of the schema \"", schema, "\"");
    TORCH_CHECK(IsWritten(argument) ||
                    std::ranges::count(traits.hidden_writes, alias->argument),
                "kAliases names `", argument.name(),
                "`, but only an argument that is overwritten can be a result. "
                "Name it in kWrites too");
  }
}

size_t FindInput(const char* member, std::string_view name,
                 const c10::FunctionSchema& schema) {
  const std::span inputs = InputsOf(schema);
  const auto found = std::ranges::find(inputs, name, &c10::Argument::name);
  TORCH_CHECK(found != inputs.end(), member, " names `", name,
              "`, which is no argument of the schema \"", schema, "\"");
  return found - inputs.begin();
}

ArgumentSet ParseHostArguments(const char* names,
                               const c10::FunctionSchema& schema) {
  ArgumentSet arguments = 0;
  for (const std::string_view name : Words(names)) {
    const size_t index = FindInput("kHostArguments", name, schema);
    TORCH_CHECK(index < 64, "kHostArguments names `", name,
                "`, but only the first 64 arguments may be on the host");
    arguments |= ArgumentSet{1} << index;
  }
  return arguments;
}

// The first release's CardlessOp had no `host_arguments`, and that release let
// these arguments stay on the host by their names. This gives a plugin that was
// built for it the declaration that it would have today.
ArgumentSet MigrateHostArguments(const c10::FunctionSchema& schema) {
  ArgumentSet arguments = 0;
  for (size_t i = 0; i < std::min<size_t>(schema.arguments().size(), 64); ++i) {
    const std::string& name = schema.arguments()[i].name();
    const bool is_list =
        schema.arguments()[i].type()->kind() == c10::TypeKind::ListType;
    if ((name == "indices" && is_list) || name.ends_with("lengths") ||
        name.ends_with("_lens") || name == "seq_len" || name == "seqlen" ||
        name.starts_with("actual_seq_") || name == "batch_sizes" ||
        name == "scalars") {
      arguments |= ArgumentSet{1} << i;
    }
  }
  return arguments;
}

// A plan has to take every argument, so that it ignores none by accident.
std::vector<size_t> ParseArgumentOrder(const CardlessOp& op,
                                       const c10::FunctionSchema& schema) {
  const std::span inputs = InputsOf(schema);
  std::vector<size_t> order;
  if (op.parameters == nullptr) {
    order.resize(inputs.size());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }
  for (int i = 0; i < op.argument_count; ++i) {
    order.push_back(
        FindInput("its plan",
                  op.parameters[i] != nullptr ? op.parameters[i] : "", schema));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto times = std::ranges::count(order, i);
    TORCH_CHECK(times == 1, "its plan takes the argument `", inputs[i].name(),
                "` ", times, " times, but has to take it once");
  }
  return order;
}

}  // namespace

Traits Traits::Parse(const CardlessOp& op, const c10::FunctionSchema& schema,
                     const Traits& inherited) {
  Traits traits = inherited;
  if (op.sizes != nullptr) traits.sizes = op.sizes;
  if (op.writes != nullptr) {
    traits.hidden_writes.clear();
    for (const std::string_view name : Words(op.writes)) {
      traits.hidden_writes.push_back(
          FindArgument("kWrites", name, /*is_list=*/false, schema));
    }
  }
  if (op.aliases != nullptr) {
    traits.aliases.clear();
    for (const std::string_view word : Words(op.aliases)) {
      auto& alias = traits.aliases.emplace_back();
      if (word != "_") alias = ParseAlias(word, schema);
    }
  }
  if (op.host_arguments != nullptr)
    traits.host_arguments = ParseHostArguments(op.host_arguments, schema);
  if (op.struct_size <= offsetof(CardlessOp, host_arguments))
    traits.host_arguments |= MigrateHostArguments(schema);
  traits.flags |= op.flags;
  traits.argument_order = ParseArgumentOrder(op, schema);
  traits.storage_dtypes = op.storage_dtypes;
  CheckAliases(traits, schema);
  return traits;
}

}  // namespace cardless::aten
