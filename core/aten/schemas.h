// The schemas that plugins name or bring, and their in-place and `out=` forms.

#ifndef CARDLESS_CORE_ATEN_SCHEMAS_H_
#define CARDLESS_CORE_ATEN_SCHEMAS_H_

#include <ATen/core/function_schema.h>

#include <string>
#include <vector>

namespace cardless::aten {

// The schema of the overload `name`, such as "aten::add.Tensor". `signature` is
// the rest of it, and may be null if the operator is defined. Throws if a
// plugin cannot serve that operator.
c10::FunctionSchema ServableSchema(const std::string& name,
                                   const char* signature);

// Whether it starts with `extern`: another library defines the operator, before
// the plugin is loaded, afterwards or never.
bool IsExternalSignature(const char* signature);

// Notes such an operator. From then on it counts as defined, since a second
// definition would abort the import of its library.
void DeclareExternal(const c10::FunctionSchema& schema);
bool IsExternal(const std::string& name);

// The dispatcher's schema for an overload, or else the declared one, or null.
const c10::FunctionSchema* KnownSchema(const c10::OperatorName& name);

// Whether PyTorch makes it of other operators on every device. A kernel for it
// would hide it from autograd.
bool IsComposed(const c10::OperatorName& name);

// Whether `form` is `schema` in place or with `out=`. This goes by signature,
// since the names of many `out=` forms are irregular.
bool IsFormOf(const c10::FunctionSchema& form,
              const c10::FunctionSchema& schema);

// Those forms, for a new operator whose results allow them.
std::vector<c10::FunctionSchema> DeriveForms(const c10::FunctionSchema& schema);

// Tells the dispatcher of an operator, unless one of that name is known.
// Returns whether it did.
bool Define(const c10::FunctionSchema& schema, bool is_random);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_SCHEMAS_H_
