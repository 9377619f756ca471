#include "core/triton/libdevice.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/triton/casts.h"
#include "core/triton/elementwise.h"
#include "core/triton/refusal.h"

namespace cardless::triton {
namespace {

// The names that are not those of a Function. A cast to the result's dtype
// follows every function, so a conversion only needs its rounding here.
constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
    {"fabs", "abs"},
    {"llabs", "abs"},
    {"fadd", "add"},
    {"dadd", "add"},
    {"fsub", "sub"},
    {"dsub", "sub"},
    {"fmul", "mul"},
    {"dmul", "mul"},
    {"fdiv", "div"},
    {"ddiv", "div"},
    {"divide", "div"},
    {"fdivide", "div"},
    {"frcp", "rcp"},
    {"drcp", "rcp"},
    {"recip", "rcp"},
    {"reciprocal", "rcp"},
    {"fsqrt", "sqrt"},
    {"dsqrt", "sqrt"},
    {"frsqrt", "rsqrt"},
    {"powi", "pow"},
    {"scalbn", "ldexp"},
    {"isfinite", "finite"},
    {"nearbyint", "rint"},
    {"llrint", "rint"},
    {"llround", "round"},
    {"float2int", "rint"},
    {"float2ll", "rint"},
    {"float2int_rz", "trunc"},
    {"float2ll_rz", "trunc"},
    {"float2int_rd", "floor"},
    {"float2ll_rd", "floor"},
    {"float2int_ru", "ceil"},
    {"float2ll_ru", "ceil"},
    {"int2float", "identity"},
    {"ll2float", "identity"},
    {"float2half", "identity"},
    {"half2float", "identity"},
};

// Removes the vendor's prefix, and the words that change no value here. "rn" is
// the usual rounding, and a "fast" function may be as exact as the plain one.
std::string_view Stem(std::string_view symbol) {
  for (const std::string_view prefix : {"__hmf_", "__nv_", "fast_"})
    symbol = absl::StripPrefix(symbol, prefix);
  for (const std::string_view suffix :
       {"_fp32", "_fp16", "_i32", "_i64", "_u32", "Dh", "Db", "_rn"}) {
    symbol = absl::StripSuffix(symbol, suffix);
  }
  return symbol;
}

// As in C, a name may end in a letter for its type.
const Function* FunctionFor(const Graph& graph, std::string_view stem) {
  for (const std::string_view suffix : {"", "f", "d", "ll"}) {
    std::string_view name = absl::StripSuffix(stem, suffix);
    for (const auto& [alias, function] : kAliases) {
      if (alias == name) name = function;
    }
    if (const Function* function = FindFunction(graph, name)) return function;
  }
  return nullptr;
}

}  // namespace

Tile CallLibdevice(Graph& graph, std::string_view symbol, Tiles inputs,
                   Dtype dtype) {
  const std::string_view stem = Stem(symbol);
  if (absl::StrContains(stem, "_as_")) return inputs[0].As(dtype);
  const Function* function = FunctionFor(graph, stem);
  if (function == nullptr) Unsupported("the libdevice function ", symbol);

  // Some chips' functions take working memory as further arguments.
  inputs.resize(
      std::min<size_t>(inputs.size(), function->formula->input_count));
  const Dtype lanes = LaneType(inputs[0].dtype);
  for (Tile& input : inputs) input = Convert(graph, input, lanes);
  const Tile result = Map(graph, function->name, std::move(inputs));
  return IsFloat(result.dtype) && !IsFloat(dtype)
             ? FloatToInteger(graph, result, dtype, Sign::kSigned)
             : Convert(graph, result, dtype);
}

}  // namespace cardless::triton
