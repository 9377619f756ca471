// CARDLESS_EXPORT: from a C++ struct to an operator of the ABI.
//
//   struct Mm {
//     static constexpr auto kOp = "aten::mm";
//     static Tensor Plan(Call call, Tensor self, Tensor mat2);
//   };
//   CARDLESS_EXPORT(Mm);
//
// After the Call, Plan takes the schema's arguments, each as a Tensor (absent
// for None), Value, bool, int64_t, double, Dtype, Shape (empty for None), List,
// Text or std::optional. It returns a Tensor, a Value or a TensorList, or a
// std::array of one of those, or nothing. A plan with many arguments takes them
// by name instead: see NamedArguments.
//
// The struct may also have kSignature, kBackward, kSizes, kWrites, kAliases,
// kHostArguments and kStorageDtypes, which fill the fields of CardlessOp, and
// the bools kRandom, kOnlyMoves, kTestsEquality and kIsLogicalOr, which set its
// flags.

#ifndef CARDLESS_CORE_PLUGIN_EXPORT_H_
#define CARDLESS_CORE_PLUGIN_EXPORT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "core/plugin/abi.h"
#include "core/plugin/call.h"
#include "core/plugin/dtype.h"
#include "core/plugin/internal/host.h"
#include "core/plugin/shape.h"
#include "core/plugin/target.h"
#include "core/plugin/tensor.h"

namespace cardless {
inline namespace CARDLESS_ISA {

template <typename T>
T Unbox(Call call, CardlessValue value);

// A string argument.
class Text : public Value {
 public:
  explicit Text(CardlessValue abi) : Value(abi) {}

  int size() const { return abi().count; }
  const char* data() const { return abi().string; }  // Not terminated.

  bool operator==(const char* other) const {
    return __builtin_strlen(other) == static_cast<size_t>(size()) &&
           __builtin_memcmp(other, data(), size()) == 0;
  }
};

// A list argument of any length, such as `Tensor[]`. It is empty for None.
template <typename T>
class List : public Value {
 public:
  List(Call call, CardlessValue list) : Value(list), call_(call) {}

  int size() const { return abi().count; }
  T operator[](int i) const { return Unbox<T>(call_, abi().items[i]); }

 private:
  Call call_;
};

template <typename T>
T Unbox(Call call, CardlessValue value) {
  const auto expect = [&](auto... tags) {
    call.Check(((value.tag == tags) || ...),
               "the plugin's Plan does not match the operator's schema");
  };
  if constexpr (std::is_same_v<T, Value>) {
    return value;
  } else if constexpr (std::is_same_v<T, Tensor>) {
    expect(kCardlessTensor, kCardlessNone);
    return {call.abi(), value.tag == kCardlessNone ? nullptr : value.tensor};
  } else if constexpr (std::is_same_v<T, double>) {
    expect(kCardlessReal, kCardlessInteger, kCardlessBoolean);
    return Value(value).number();
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, Dtype>) {
    expect(kCardlessInteger, kCardlessBoolean, kCardlessDtype);
    return static_cast<T>(value.integer);
  } else if constexpr (std::is_same_v<T, Shape>) {
    expect(kCardlessList, kCardlessNone);
    call.Check(value.count <= kCardlessMaxRank, "a list of ", value.count,
               " integers is too long");
    Shape shape;
    for (int i = 0; i < value.count; ++i) {
      shape.push_back(Unbox<int64_t>(call, value.items[i]));
    }
    return shape;
  } else if constexpr (std::is_same_v<T, Text>) {
    expect(kCardlessString);
    return Text(value);
  } else if constexpr (requires(T optional) { optional.has_value(); }) {
    if (value.tag == kCardlessNone) return std::nullopt;
    return Unbox<typename T::value_type>(call, value);
  } else {
    expect(kCardlessList, kCardlessNone);
    return {call, value};
  }
}

// A result of the type `Tensor[]`.
class TensorList {
 public:
  TensorList(Call call, int size)
      : size_(size), items_(Checked(host->new_list(call.abi(), size))) {}

  void Set(int i, Tensor tensor) const { items_[i] = Value(tensor).abi(); }

  operator Value() const {  // NOLINT(google-explicit-constructor)
    return CardlessValue{.tag = kCardlessList, .count = size_, .items = items_};
  }

 private:
  int size_;
  CardlessValue* items_;
};

// The names that a struct of arguments has taken, in its order.
struct ArgumentNames {
  static constexpr int kCapacity = 128;

  const char* names[kCapacity];
  int count;
  uint32_t optional_tensors;
};

// The base of a struct that takes the schema's arguments by name, in any order.
// The plugin is refused when it loads unless the names are exactly the
// schema's.
//
//   struct Arguments : NamedArguments {
//     CARDLESS_ARGUMENT(Tensor, query);
//     CARDLESS_ARGUMENT(int64_t, num_heads);
//   };
//   static Tensor Plan(Call call, const Arguments& in);
//
// One such struct may derive from another, to add to its arguments.
class NamedArguments {
 public:
  NamedArguments(Call call, const CardlessValue* values)
      : call_(call), next_(values) {}
  // The members then only note their names, and are left empty.
  explicit NamedArguments(ArgumentNames& names)
      : call_(nullptr), names_(&names) {}

 protected:
  template <typename T>
  [[gnu::noinline]] T Take(const char* name) {
    if (names_ == nullptr) return Unbox<T>(call_, *next_++);
    if (std::is_same_v<T, std::optional<Tensor>> && names_->count < 32)
      names_->optional_tensors |= 1U << names_->count;
    // A longer list no longer matches its schema, so the host refuses it.
    if (names_->count < ArgumentNames::kCapacity)
      names_->names[names_->count++] = name;
    if constexpr (std::is_same_v<T, Text>) {
      return Text({});
    } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      return T();
    } else {
      return Unbox<T>(call_, {});
    }
  }

 private:
  Call call_;
  const CardlessValue* next_ = nullptr;
  ArgumentNames* names_ = nullptr;
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): `Type` is a type.
#define CARDLESS_ARGUMENT(Type, name) \
  Type name = this->template Take<Type>(#name)

template <typename T>
concept TakenByName = std::is_base_of_v<NamedArguments, T>;

// Only its type matters: that of the plan's struct of arguments.
template <typename Result, TakenByName Arguments>
Arguments NamedArgumentsOf(Result (*plan)(Call, const Arguments&));

template <typename Result, typename... Parameters>
constexpr int ParameterCount(Result (*)(Call, Parameters...)) {
  return sizeof...(Parameters);
}

template <typename Result, typename... Parameters>
constexpr uint32_t OptionalTensors(Result (*)(Call, Parameters...)) {
  uint64_t bits = 0;
  [[maybe_unused]] int index = 0;
  ((bits |= uint64_t{std::is_same_v<Parameters, std::optional<Tensor>>}
            << index++),
   ...);
  return static_cast<uint32_t>(bits);
}

template <typename Result, typename... Parameters>
Result CallPlan(Result (*plan)(Call, Parameters...), Call call,
                const CardlessValue* arguments) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return plan(call,
                Unbox<std::decay_t<Parameters>>(call, arguments[kIndex])...);
  }(std::index_sequence_for<Parameters...>());
}

template <typename Result, TakenByName Arguments>
Result CallPlan(Result (*plan)(Call, const Arguments&), Call call,
                const CardlessValue* arguments) {
  return plan(call, Arguments{NamedArguments(call, arguments)});
}

// An array stays itself here, and one result becomes an array.
template <typename Op>
auto ResultsOf(Call call, const CardlessValue* arguments) {
  if constexpr (!requires { &Op::Plan; }) {
    return std::array{Op::template DefaultPlan<Op>(call, arguments)};
  } else if constexpr (std::is_void_v<decltype(CallPlan(&Op::Plan, call,
                                                        arguments))>) {
    CallPlan(&Op::Plan, call, arguments);
    return std::array<Tensor, 0>();
  } else {
    return std::array{CallPlan(&Op::Plan, call, arguments)};
  }
}

template <typename Op>
inline constexpr int kResultCount =
    std::tuple_size_v<decltype(ResultsOf<Op>(Call(nullptr), nullptr))>;

template <typename Op>
void PlanOp(CardlessCall* abi, const CardlessValue* arguments) {
  try {
    std::array<CardlessValue, kResultCount<Op>> values;
    const auto results = ResultsOf<Op>(Call(abi), arguments);
    for (size_t i = 0; i != values.size(); ++i)
      values[i] = Value(results[i]).abi();
    host->set_results(abi, values.data(), values.size());
  } catch (...) {
    ReportCaught(host->fail, abi);
  }
}

template <typename Op>
constexpr CardlessOp Describe() {
  CardlessOp op = {.struct_size = sizeof op,
                   .names = Op::kOp,
                   .plan = PlanOp<Op>,
                   .result_count = kResultCount<Op>};
  if constexpr (requires { &Op::Plan; }) {
    op.argument_count = ParameterCount(&Op::Plan);
    op.undefined_tensors = OptionalTensors(&Op::Plan);
  } else {
    op.argument_count = Op::template kDefaultArguments<Op>;
    op.sizes = Op::kDefaultSizes;
  }
  if constexpr (requires { Op::kSignature; }) op.signature = Op::kSignature;
  if constexpr (requires { Op::kBackward; }) op.backward = Op::kBackward;
  if constexpr (requires { Op::kSizes; }) op.sizes = Op::kSizes;
  if constexpr (requires { Op::kWrites; }) op.writes = Op::kWrites;
  if constexpr (requires { Op::kAliases; }) op.aliases = Op::kAliases;
  if constexpr (requires { Op::kHostArguments; })
    op.host_arguments = Op::kHostArguments;
  if constexpr (requires { Op::kStorageDtypes; })
    op.storage_dtypes = Op::kStorageDtypes;
  if constexpr (requires { requires Op::kRandom; })
    op.flags |= kCardlessOpIsRandom;
  if constexpr (requires { requires Op::kOnlyMoves; })
    op.flags |= kCardlessOpOnlyMoves;
  if constexpr (requires { requires Op::kTestsEquality; })
    op.flags |= kCardlessOpTestsEquality;
  if constexpr (requires { requires Op::kIsLogicalOr; })
    op.flags |= kCardlessOpIsLogicalOr;
  return op;
}

template <typename Op>
const CardlessOp* Exported() {
  static constinit CardlessOp op = Describe<Op>();
  if constexpr (requires { NamedArgumentsOf(&Op::Plan); }) {
    static ArgumentNames taken;
    if (op.parameters == nullptr) {
      [[maybe_unused]] const decltype(NamedArgumentsOf(&Op::Plan)) arguments{
          NamedArguments(taken)};
      op.parameters = taken.names;
      op.argument_count = taken.count;
      op.undefined_tensors = taken.optional_tensors;
    }
  }
  return &op;
}

// The tables are filled here and not by static initializers, because those
// would also run on a CPU that lacks this ISA.
template <typename... Ops>
const CardlessPlugin* Export(const CardlessHost* table) {
  static const CardlessOp* ops[sizeof...(Ops)];
  int count = 0;
  ((ops[count++] = Exported<Ops>()), ...);
  static constexpr CardlessPlugin kPlugin = {sizeof(CardlessPlugin),
                                             kCardlessAbiVersion,
                                             sizeof(CardlessHost),
                                             sizeof...(Ops),
                                             ops,
                                             /*generates=*/false,
                                             kCardlessFunctionCount};
  host = table;
  return &kPlugin;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

// The build compiles a plugin once for each ISA, and entry.cc picks one.
#ifndef CARDLESS_ENTRY
#define CARDLESS_PASTE(a, b) a##b
#define CARDLESS_ENTRY_FOR(isa) CARDLESS_PASTE(cardless_plugin_, isa)
#define CARDLESS_ENTRY CARDLESS_ENTRY_FOR(CARDLESS_ISA)
#endif

// Once in a plugin, outside the unnamed namespace that holds its structs. It
// takes one struct for each set of overloads with alike arguments.
#define CARDLESS_EXPORT(...)                                                   \
  extern "C" const CardlessPlugin* CARDLESS_ENTRY(const CardlessHost* table) { \
    return ::cardless::Export<__VA_ARGS__>(table);                             \
  }                                                                            \
  static_assert(true, "A semicolon follows.")

#endif  // CARDLESS_CORE_PLUGIN_EXPORT_H_
