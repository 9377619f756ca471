// The schemas that plugins name or define, and their in-place and `out=`
// variants.

#ifndef CARDLESS_CORE_ATEN_DISPATCH_SCHEMAS_H_
#define CARDLESS_CORE_ATEN_DISPATCH_SCHEMAS_H_

#include <ATen/core/function_schema.h>

#include <optional>
#include <string>
#include <vector>

namespace cardless::aten {

// The schema of the overload `name`, such as "aten::add.Tensor". `signature` is
// the rest of it, and may be null if the operator is defined. Throws if a
// plugin cannot serve that operator.
c10::FunctionSchema ServableSchema(const std::string& name,
                                   const char* signature);

// Whether the signature starts with `extern`, which says that another library
// defines the operator: before the plugin is loaded, afterwards or never.
bool IsExternalSignature(const char* signature);

// Notes another library's operator. From then on it counts as defined, since a
// second definition would abort the import of that library.
void DeclareExternal(const c10::FunctionSchema& schema);
bool IsExternal(const std::string& name);

// Gives the dispatcher's schema for an overload, or else the one that
// DeclareExternal() was given, or else null.
const c10::FunctionSchema* KnownSchema(const c10::OperatorName& name);

// Whether PyTorch composes the operator from others on every device. A kernel
// for it would hide it from autograd.
bool IsComposed(const c10::OperatorName& name);

// Whether `form` is the in-place or `out=` variant of `schema`. This compares
// signatures, since the names of many `out=` variants are irregular.
bool IsFormOf(const c10::FunctionSchema& form,
              const c10::FunctionSchema& schema);

// The `out=` variant of an overload that is defined, if it has one.
std::optional<c10::OperatorName> FindOutVariant(const c10::OperatorName& name);

// Makes the in-place and `out=` variants of a new operator, where its results
// allow them.
std::vector<c10::FunctionSchema> DeriveForms(const c10::FunctionSchema& schema);

// Tells the dispatcher of an operator, unless one of that name is known.
// Returns whether it did.
bool Define(const c10::FunctionSchema& schema, bool is_random);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DISPATCH_SCHEMAS_H_
