#include "core/triton/arithmetic.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/triton/casts.h"
#include "core/triton/elementwise.h"
#include "core/triton/libdevice.h"
#include "core/triton/refusal.h"

namespace cardless::triton {
namespace {

// An operation that is one Function. `sign` is set if the function has to know
// how integers narrower than its lanes extend.
struct Direct {
  std::string_view operation;
  std::string_view function;
  std::optional<Sign> sign;
};

constexpr Direct kDirect[] = {
    {"arith.addf", "add"},
    {"arith.subf", "sub"},
    {"arith.mulf", "mul"},
    {"arith.divf", "div"},
    {"arith.remf", "fmod"},
    {"arith.negf", "neg"},
    {"arith.minimumf", "min"},
    {"arith.maximumf", "max"},
    {"arith.minnumf", "fmin"},
    {"arith.maxnumf", "fmax"},
    {"arith.andi", "and"},
    {"arith.ori", "or"},
    {"arith.xori", "xor"},
    {"arith.addi", "add", Sign::kSigned},
    {"arith.subi", "sub", Sign::kSigned},
    {"arith.muli", "mul", Sign::kSigned},
    {"arith.divsi", "quotient", Sign::kSigned},
    {"arith.remsi", "rem", Sign::kSigned},
    {"arith.minsi", "min", Sign::kSigned},
    {"arith.maxsi", "max", Sign::kSigned},
    {"arith.shli", "shl", Sign::kSigned},
    {"arith.shrsi", "shr", Sign::kSigned},
    {"arith.divui", "quotientu", Sign::kUnsigned},
    {"arith.remui", "remu", Sign::kUnsigned},
    {"arith.minui", "minu", Sign::kUnsigned},
    {"arith.maxui", "maxu", Sign::kUnsigned},
    {"arith.shrui", "shru", Sign::kUnsigned},
    {"math.absi", "abs", Sign::kSigned},
    {"math.absf", "abs"},
    {"math.powf", "pow"},
    {"math.roundeven", "rint"},
    {"tt.mulhiui", "umulhi"},
    {"tt.precise_divf", "div"},
    {"tt.precise_sqrt", "sqrt"},
};

const Direct* FindDirect(std::string_view operation) {
  const auto* found = std::ranges::find(kDirect, operation, &Direct::operation);
  return found == std::end(kDirect) ? nullptr : found;
}

Tile Apply(Graph& graph, std::string_view function, Tiles inputs,
           std::optional<Sign> sign) {
  const Dtype dtype = inputs.back().dtype;
  // A load into the lanes already extends the sign, except that of a bool.
  if (!sign || SizeOf(dtype) >= 4 ||
      (sign == Sign::kSigned && dtype != kCardlessBool)) {
    return Map(graph, function, std::move(inputs));
  }
  for (Tile& input : inputs)
    input = ResizeInteger(graph, input, kCardlessI32, *sign);
  const Tile result = Map(graph, function, std::move(inputs));
  return result.dtype == kCardlessBool
             ? result
             : ResizeInteger(graph, result, dtype, *sign);
}

// One of the predicates of arith.cmpi or arith.cmpf.
struct Comparison {
  std::string_view function;
  bool swaps = false;
  bool negates = false;
  std::optional<Sign> sign;
};

// These are in the order of MLIR's numbers: eq, ne, slt, sle, sgt, sge, ult,
// ule, ugt and uge.
constexpr Comparison kIntegerComparisons[] = {
    {"eq"},
    {"ne"},
    {"lt", false, false, Sign::kSigned},
    {"le", false, false, Sign::kSigned},
    {"lt", true, false, Sign::kSigned},
    {"le", true, false, Sign::kSigned},
    {"ltu", false, false, Sign::kUnsigned},
    {"leu", false, false, Sign::kUnsigned},
    {"ltu", true, false, Sign::kUnsigned},
    {"leu", true, false, Sign::kUnsigned},
};

// These are MLIR's predicates from number 1 on: oeq, ogt, oge, olt, ole, one,
// ord, ueq, ugt, uge, ult, ule, une and uno.
constexpr Comparison kFloatComparisons[] = {
    {"eq"},
    {"lt", true},
    {"le", true},
    {"lt"},
    {"le"},
    {"islessgreater"},
    {"isordered"},
    {"islessgreater", false, true},
    {"le", false, true},
    {"lt", false, true},
    {"le", true, true},
    {"lt", true, true},
    {"ne"},
    {"isordered", false, true},
};

Tile Compare(Graph& graph, std::span<const Comparison> table, int64_t number,
             Tiles inputs) {
  if (number < 0 || number >= std::ssize(table))
    Unsupported("this predicate of a comparison");
  const Comparison& comparison = table[number];
  if (comparison.swaps) std::ranges::reverse(inputs);
  const Tile result =
      Apply(graph, comparison.function, std::move(inputs), comparison.sign);
  return comparison.negates ? MapWith(graph, "xor", result, 1) : result;
}

std::optional<Tile> LowerCast(Graph& graph, const Operation& operation,
                              const Tile& input, Dtype dtype, bool saturates) {
  const std::string_view name = operation.name;
  const Sign sign = name.ends_with("ui") || name == "arith.uitofp"
                        ? Sign::kUnsigned
                        : Sign::kSigned;
  const auto in_range = [&] {
    return saturates ? ClampToRange(graph, input, dtype, sign) : input;
  };
  if (name == "arith.trunci")
    return ResizeInteger(graph, in_range(), dtype, sign);
  if (name == "arith.extsi" || name == "arith.extui" ||
      name.starts_with("arith.index_cast")) {
    return ResizeInteger(graph, input, dtype, sign);
  }
  if (name == "arith.sitofp" || name == "arith.uitofp")
    return IntegerToFloat(graph, input, dtype, sign);
  if (name == "arith.fptosi" || name == "arith.fptoui")
    return FloatToInteger(graph, in_range(), dtype, sign);
  if (name == "arith.extf" || name == "arith.truncf")
    return FloatToFloat(graph, input, dtype);
  if (name == "tt.fp_to_fp") {
    // Triton's number for rounding towards zero is 0.
    return FloatToFloat(graph, input, dtype,
                        operation.Attribute("rounding").starts_with("0"));
  }
  if (name == "arith.bitcast" || name == "tt.bitcast" ||
      name == "tt.ptr_to_int" || name == "tt.int_to_ptr") {
    return input.As(dtype);
  }
  return std::nullopt;
}

// Appends the bytes of one number of a constant. MLIR writes a float as its
// bits wherever decimal digits would not give it back.
void AppendNumber(std::string& bytes, std::string_view text, Dtype dtype) {
  uint64_t bits = text == "true" ? 1 : 0;
  double real = 0;
  int64_t integer = 0;
  if (text.starts_with("0x")) {
    Require(absl::SimpleHexAtoi(text, &bits), "a hexadecimal number");
  } else if (IsFloat(dtype)) {
    Require(absl::SimpleAtod(text, &real), "a number");
    VisitDtype<kFloats>(dtype, [&]<typename T>() {
      const T value = CastElement<T>(real);
      std::memcpy(&bits, &value, sizeof value);
    });
  } else if (text != "true" && text != "false") {
    Require(absl::SimpleAtoi(text, &integer), "an integer");
    bits = dtype == kCardlessBool ? integer & 1 : integer;
  }
  bytes.append(reinterpret_cast<const char*>(&bits), SizeOf(dtype));
}

}  // namespace

std::optional<Tile> LowerElementwise(Graph& graph, const Operation& operation,
                                     const Tiles& inputs, Dtype dtype,
                                     bool saturates) {
  if (inputs.empty()) return std::nullopt;
  std::string_view name = operation.name;
  if (const Direct* direct = FindDirect(name))
    return Apply(graph, direct->function, inputs, direct->sign);
  if (name == "arith.cmpi") {
    return Compare(graph, kIntegerComparisons, operation.Integer("predicate"),
                   inputs);
  }
  if (name == "arith.cmpf") {
    return Compare(graph, kFloatComparisons,
                   std::max<int64_t>(operation.Integer("predicate"), 0) - 1,
                   inputs);
  }
  if (name == "arith.select" && inputs.size() == 3)
    return Choose(graph, inputs[0], inputs[1], inputs[2]);
  if (name == "tt.clampf" && inputs.size() == 3) {
    const bool keeps_nan = operation.Integer("propagateNan") != 0;
    return Map(graph, keeps_nan ? "min" : "fmin",
               {Map(graph, keeps_nan ? "max" : "fmax", {inputs[0], inputs[1]}),
                inputs[2]});
  }
  if (name == "tt.extern_elementwise")
    return CallLibdevice(graph, operation.String("symbol"), inputs, dtype);
  if (absl::ConsumePrefix(&name, "math.") &&
      FindFunction(graph, name) != nullptr) {
    return Map(graph, name, inputs);
  }
  return LowerCast(graph, operation, inputs[0], dtype, saturates);
}

const Function* CombinerOf(const Graph& graph, const Operation& operation,
                           Dtype dtype) {
  const Direct* direct = FindDirect(operation.name);
  if (direct == nullptr || (direct->sign && dtype == kCardlessBool))
    return nullptr;
  const Function* function = FindFunction(graph, direct->function);
  return function->For(LaneType(dtype)).reduce != nullptr ? function : nullptr;
}

// The text is like "1.5 : f32", "dense<7> : tensor<4xi32>" or
// "dense<[1, 2]> : tensor<2xi32>". Many numbers are a string of their bytes.
Tile LowerConstant(Graph& graph, const Operation& operation, const Type& type) {
  std::string_view text =
      absl::StripPrefix(operation.Attribute("value"), "dense<");
  text = text.substr(0, text.find_first_of(":>"));
  // A float8 is written in decimal digits too, which a float32 holds exactly.
  const bool is_float8 = Contains(kFloat8s, type.dtype) &&
                         text.find("0x") == std::string_view::npos;
  const Dtype dtype = is_float8 ? kCardlessF32 : type.dtype;
  std::string bytes;
  if (absl::ConsumePrefix(&text, "\"0x")) {
    if (dtype == kCardlessBool) Unsupported("large constants of bools");
    Require(absl::HexStringToBytes(absl::StripSuffix(text, "\""), &bytes),
            "hexadecimal digits");
  } else {
    for (const std::string_view number :
         absl::StrSplit(text, absl::ByAnyChar("[], "), absl::SkipEmpty())) {
      AppendNumber(bytes, number, dtype);
    }
  }
  const bool is_splat = std::ssize(bytes) == SizeOf(dtype);
  const Tile literal =
      Literal(graph, dtype, is_splat ? Dims() : type.shape, std::move(bytes));
  return FloatToFloat(graph, literal, type.dtype).Broadcast(type.shape);
}

}  // namespace cardless::triton
