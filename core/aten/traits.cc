#include "core/aten/traits.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/aten/arguments.h"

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
  traits.is_random |= (op.flags & kCardlessOpIsRandom) != 0;
  CheckAliases(traits, schema);
  return traits;
}

}  // namespace cardless::aten
