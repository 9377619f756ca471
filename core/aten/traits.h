// What a plugin declares about an operator beyond its schema, for the tracers
// of torch.compile and torch.export. core/plugin/abi.h defines each fact.

#ifndef CARDLESS_CORE_ATEN_TRAITS_H_
#define CARDLESS_CORE_ATEN_TRAITS_H_

#include <ATen/core/function_schema.h>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "core/plugin/abi.h"

namespace cardless::aten {

// The tensor argument that a result is.
struct Destination {
  size_t argument;
  std::optional<size_t> item;  // Set if the argument is a list of tensors.
  bool is_out = false;         // An `out=` tensor may be resized.
};

struct Traits {
  // Throws if a declaration does not fit `schema`. A fact that `op` leaves out
  // is taken from `inherited`.
  static Traits Parse(const CardlessOp& op, const c10::FunctionSchema& schema,
                      const Traits& inherited);

  std::string sizes;  // Empty if there is no rule.
  // The arguments that are overwritten though the schema does not say so.
  std::vector<size_t> hidden_writes;
  // By result. It may be shorter than the list of results.
  std::vector<std::optional<Destination>> aliases;
  bool is_random = false;
};

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_TRAITS_H_
