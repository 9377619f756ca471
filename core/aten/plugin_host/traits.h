// What a plugin declares about an operator beyond its schema, checked against
// that schema. core/plugin/abi.h defines each fact.

#ifndef CARDLESS_CORE_ATEN_PLUGIN_HOST_TRAITS_H_
#define CARDLESS_CORE_ATEN_PLUGIN_HOST_TRAITS_H_

#include <ATen/core/function_schema.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/aten/device/arguments.h"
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

  bool Has(CardlessOpFlag flag) const { return (flags & flag) != 0; }

  std::string sizes;  // Empty if there is no rule.
  // The arguments that are overwritten though the schema does not say so.
  std::vector<size_t> hidden_writes;
  // The alias of each result. It may be shorter than the list of results.
  std::vector<std::optional<Destination>> aliases;
  ArgumentSet host_arguments = 0;
  uint64_t flags = 0;

  // The rest describe the plan itself, so they are never inherited.

  // For each argument that the plan takes, its index in the schema.
  std::vector<size_t> argument_order;
  uint64_t storage_dtypes = 0;
};

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_PLUGIN_HOST_TRAITS_H_
