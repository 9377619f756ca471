#include "core/aten/dispatch/schemas.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>
#include <torch/library.h>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/aten/device/arguments.h"
#include "core/aten/device/library.h"

namespace cardless::aten {
namespace {

using c10::TypeKind;

constexpr std::string_view kExtern = "extern ";

// The declared schemas of other libraries' operators, by overload.
auto& Externals() {
  static absl::NoDestructor<std::map<std::string, c10::FunctionSchema>> schemas;
  return *schemas;
}

const c10::FunctionSchema* DeclaredSchema(const std::string& name) {
  const auto found = Externals().find(name);
  return found == Externals().end() ? nullptr : &found->second;
}

bool IsTensor(const c10::Argument& argument) {
  return argument.type()->kind() == TypeKind::TensorType;
}

bool AbiTakes(const c10::Type& type) {
  switch (type.kind()) {
    case TypeKind::ListType:
    case TypeKind::OptionalType:
      return AbiTakes(*type.containedType(0));
    case TypeKind::BoolType:
    case TypeKind::DeviceObjType:
    case TypeKind::FloatType:
    case TypeKind::GeneratorType:
    case TypeKind::IntType:
    case TypeKind::NumberType:
    case TypeKind::StringType:
    case TypeKind::TensorType:
      return true;
    default:
      return false;
  }
}

bool AbiReturns(const c10::Type& type) {
  return type.isSubtypeOf(*c10::OptionalType::ofTensor()) ||
         type.isSubtypeOf(*c10::ListType::ofTensors()) ||
         type.isSubtypeOf(*c10::NumberType::get()) ||
         type.kind() == TypeKind::BoolType;
}

c10::FunctionSchema Parse(const std::string& text) {
  try {
    return torch::jit::parseSchema(text, /*allow_typevars=*/false);
  } catch (const std::exception& error) {
    const auto* known = dynamic_cast<const c10::Error*>(&error);
    TORCH_CHECK(false, "the schema \"", text, "\" is not valid: ",
                absl::StripAsciiWhitespace(known != nullptr
                                               ? known->what_without_backtrace()
                                               : error.what()));
  }
}

void CheckFitsAbi(const c10::FunctionSchema& schema) {
  const auto check = [&](bool condition, const auto&... reason) {
    TORCH_CHECK(condition, "the schema \"", schema, "\" ", reason...);
  };
  check(!schema.is_vararg() && !schema.is_varret(), "has `...`");
  for (const c10::Argument& argument : schema.arguments()) {
    check(AbiTakes(*argument.type()), "takes a ", argument.type()->str(),
          ", which plugins cannot");
  }
  for (size_t i = 0; i < schema.returns().size(); ++i) {
    const c10::Argument& result = schema.returns()[i];
    check(AbiReturns(*result.type()), "returns a ", result.type()->str(),
          ", which plugins cannot");
    check(result.alias_info() == nullptr ||
              (IsTensor(result) && DestinationOf(schema, i)),
          "returns a view, which plugins cannot");
  }
}

// The core's own transfers and allocations call these operators.
bool CopiesOrAllocates(const std::string& name) {
  return name == "aten::copy_" || name == "aten::copy" ||
         name == "aten::_to_copy" || name == "aten::clone" ||
         name.starts_with("aten::empty") || name.starts_with("aten::new_empty");
}

// Makes a tensor argument that is written, such as `Tensor(a!) self`.
c10::Argument Written(std::string name, size_t alias_set, bool is_keyword) {
  const auto set = c10::Symbol::fromQualString(absl::StrCat(
      "alias::", std::string(1, static_cast<char>('a' + alias_set))));
  c10::AliasInfo alias;
  alias.setIsWrite(true);
  alias.addBeforeSet(set);
  alias.addAfterSet(set);
  return c10::Argument(std::move(name), c10::TensorType::get(), std::nullopt,
                       std::nullopt, is_keyword, std::move(alias));
}

}  // namespace

c10::FunctionSchema ServableSchema(const std::string& name,
                                   const char* signature) {
  const c10::OperatorName parts = ParseName(name);
  TORCH_CHECK(parts.getNamespace(), "the schema's name \"", name,
              "\" needs a namespace, as in my_ops::", name);
  TORCH_CHECK(!CopiesOrAllocates(parts.name), name,
              " is a copy or an allocation, which plugins cannot serve");
  // The kernel of another library's operator keeps the schema that its plugin
  // declared, whatever the library has defined since.
  const c10::FunctionSchema* known =
      IsExternal(name) ? DeclaredSchema(name) : KnownSchema(parts);
  TORCH_CHECK(known || signature != nullptr, "PyTorch has no operator ", name,
              ", and the plugin has no kSignature with the rest of its schema");
  c10::FunctionSchema schema =
      signature != nullptr
          ? Parse(absl::StrCat(name, absl::StripPrefix(signature, kExtern)))
          : *known;
  TORCH_CHECK(schema.operator_name() == parts, "the schema \"", schema,
              "\" is not that of ", name);
  CheckFitsAbi(schema);
  if (!known) return schema;

  TORCH_CHECK(schema == *known, "the schema \"", schema,
              "\" differs from the one that is defined, \"", *known, "\"");
  TORCH_CHECK(
      !IsComposed(parts), "PyTorch composes ", name,
      " from other operators, for its gradient. Write plugins for those");
  return schema;
}

bool IsExternalSignature(const char* signature) {
  return signature != nullptr &&
         std::string_view(signature).starts_with(kExtern);
}

void DeclareExternal(const c10::FunctionSchema& schema) {
  Externals().try_emplace(c10::toString(schema.operator_name()), schema);
}

bool IsExternal(const std::string& name) { return Externals().contains(name); }

const c10::FunctionSchema* KnownSchema(const c10::OperatorName& name) {
  const auto defined = c10::Dispatcher::singleton().findSchema(name);
  return defined ? &defined->schema() : DeclaredSchema(c10::toString(name));
}

bool IsComposed(const c10::OperatorName& name) {
  const auto op = c10::Dispatcher::singleton().findOp(name);
  return op &&
         op->hasKernelForDispatchKey(
             c10::DispatchKey::CompositeImplicitAutograd) &&
         !op->hasKernelForDispatchKey(c10::DispatchKey::CPU);
}

bool IsFormOf(const c10::FunctionSchema& form,
              const c10::FunctionSchema& schema) {
  const auto have_same_type = [](const auto& a, const auto& b) {
    return *a.real_type() == *b.real_type();
  };
  return form.is_mutable() &&
         form.returns().size() == schema.returns().size() &&
         std::ranges::equal(InputsOf(form), schema.arguments(), have_same_type);
}

std::optional<c10::OperatorName> FindOutVariant(const c10::OperatorName& name) {
  const c10::FunctionSchema* schema = KnownSchema(name);
  if (schema == nullptr) return std::nullopt;
  const std::string_view functional = absl::StripSuffix(name.name, "_");
  for (const auto& other : c10::Dispatcher::singleton().getAllOpNames()) {
    const c10::FunctionSchema* form =
        other.name == functional ? KnownSchema(other) : nullptr;
    if (form != nullptr && IsFormOf(*form, *schema) &&
        std::ranges::any_of(form->arguments(), &c10::Argument::is_out)) {
      return other;
    }
  }
  return std::nullopt;
}

std::vector<c10::FunctionSchema> DeriveForms(
    const c10::FunctionSchema& schema) {
  constexpr size_t kAliasSets = 26;
  const size_t results = schema.returns().size();
  if (schema.is_mutable() || results == 0 || results > kAliasSets ||
      !std::ranges::all_of(schema.returns(), IsTensor)) {
    return {};
  }
  std::vector<c10::FunctionSchema> forms;
  std::vector<c10::Argument> arguments = schema.arguments();
  std::vector<c10::Argument> returns;
  for (size_t i = 0; i < results; ++i) {
    const std::string name = results == 1 ? "out" : absl::StrCat("out", i);
    if (schema.argumentIndexWithName(name)) return {};
    arguments.push_back(Written(name, i, /*is_keyword=*/true));
    returns.push_back(Written("", i, /*is_keyword=*/false));
  }
  const std::string& overload = schema.overload_name();
  forms.emplace_back(schema.name(),
                     overload.empty() ? "out" : overload + "_out", arguments,
                     returns);

  arguments = schema.arguments();
  if (results == 1 && !arguments.empty() && IsTensor(arguments[0]) &&
      !arguments[0].kwarg_only() && !schema.name().ends_with('_')) {
    arguments[0] = Written(arguments[0].name(), 0, /*is_keyword=*/false);
    forms.emplace_back(schema.name() + "_", overload, arguments, returns);
  }
  return forms;
}

bool Define(const c10::FunctionSchema& schema, bool is_random) {
  if (KnownSchema(schema.operator_name()) != nullptr) return false;
  const std::string space = NamespaceOf(schema.name());
  const std::vector<at::Tag> tags(is_random ? 1 : 0,
                                  at::Tag::nondeterministic_seeded);
  c10::FunctionSchema defined = schema;
  defined.setAliasAnalysis(c10::AliasAnalysisKind::FROM_SCHEMA);
  (new torch::Library(torch::Library::FRAGMENT, space, std::nullopt, __FILE__,
                      __LINE__))
      ->def(std::move(defined), tags);
  const std::string name = c10::toString(schema.operator_name());
  // PyTorch's default would only warn, and lose the gradient.
  NewLibrary(space, c10::DispatchKey::Autograd)
      .impl(name.c_str(), torch::autograd::autogradNotImplementedFallback());
  if (schema.is_mutable()) {
    // This fallback bumps the version counter, so that autograd notices if a
    // saved tensor changes.
    NewLibrary(space, c10::DispatchKey::ADInplaceOrView)
        .impl(name.c_str(),
              torch::autograd::autogradNotImplementedInplaceOrViewFallback());
  }
  return true;
}

}  // namespace cardless::aten
