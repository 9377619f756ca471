// The contract between cardless and an operator's shared object.
//
// It is plain C. No exception, C++ type, vector register or ownership crosses
// it.
//
// A struct that can grow starts with its size, and fields are only ever
// appended. The host reads a field past `struct_size` as zero, so zero has to
// mean what plugins did before the field existed. No struct may end in padding,
// where a new field would leave the size as it was. A plugin that was built for
// a newer host is refused when it loads.
//
// A call has two phases, as on the card:
//   Plan runs on the caller's thread. It checks the arguments, makes results
//   and queues launches, through the host's services. It sees no tensor data.
//   Kernels run later, in stream order, on other threads. They see only what
// their launch captured.
//
// On meta tensors the host drops the launches, which leaves a shape function.

#ifndef CARDLESS_CORE_PLUGIN_ABI_H_
#define CARDLESS_CORE_PLUGIN_ABI_H_

// NOLINTBEGIN(modernize-*,performance-enum-size): this is C.

#include <stdbool.h>
#include <stdint.h>

#include "core/plugin/ir.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  kCardlessAbiVersion = 1,
  kCardlessMaxRank = 64,
  kCardlessMaxOperands = 16,  // Inputs plus outputs of a formula.
  kCardlessVectorBytes = 64,  // The widest register of any ISA.
  kCardlessRowLanes = 32,     // The states that a row is folded onto.
};

// The ISA is a set of these features.
typedef enum CardlessFeature {
  kCardlessFeatureAvx2 = 1,    // All of x86-64-v3.
  kCardlessFeatureAvx512 = 2,  // All of x86-64-v4.
  kCardlessFeatureAvx512Vnni = 4,
  kCardlessFeatureAvx512Bf16 = 8,
} CardlessFeature;
typedef uint64_t CardlessFeatures;

// The x86 level that the features amount to. Each includes those before it.
typedef enum CardlessIsa {
  kCardlessBaseline,
  kCardlessAvx2,    // x86-64-v3
  kCardlessAvx512,  // x86-64-v4
  kCardlessAvx512Bf16,
} CardlessIsa;

// The host's state for one plan, and for one running kernel.
typedef struct CardlessCall CardlessCall;
typedef struct CardlessRun CardlessRun;

// ---- Values ----

// Only the host makes these. Each lasts as long as its plan or kernel runs.
typedef struct CardlessTensor {
  uint32_t struct_size;
  CardlessDtype dtype;
  int32_t rank;
  const int64_t* sizes;
  const int64_t* strides;  // In elements; never negative.
  // The first element. In a plan it is null, except for a host tensor of rank
  // 0, which is how PyTorch passes many numbers.
  void* data;
} CardlessTensor;

typedef enum CardlessTag {
  kCardlessNone,  // Also an undefined tensor, a generator and a device.
  kCardlessTensor,
  kCardlessBoolean,  // In `integer`.
  kCardlessInteger,
  kCardlessReal,
  kCardlessString,  // `count` bytes, not terminated.
  kCardlessDtype,   // In `integer`.
  kCardlessList,    // `count` items.
} CardlessTag;

// An argument or a result. It is used in arrays, so its size is fixed.
typedef struct CardlessValue {
  CardlessTag tag;
  int32_t count;
  union {
    const CardlessTensor* tensor;
    int64_t integer;
    double real;
    const char* string;
    const struct CardlessValue* items;
  };
} CardlessValue;

// Chooses the Python exception.
typedef enum CardlessError {
  kCardlessRuntimeError,
  kCardlessIndexError,
  // This is no error: the call runs on PyTorch's CPU kernel, and counts as a
  // fallback. A plan may decline only if it has written to none of its
  // arguments.
  kCardlessDeclined,
  // Only a plan may use the next three.
  kCardlessValueError,
  kCardlessTypeError,
  kCardlessNotImplemented,
} CardlessError;

// ---- Formulas: lane-wise arithmetic, in both compile modes ----

// Receives a formula's instructions. Values are numbered by the host.
typedef struct CardlessTracer {
  int32_t (*emit)(struct CardlessTracer* self, CardlessOpcode opcode,
                  CardlessDtype type, int32_t a, int32_t b, int32_t c,
                  int64_t immediate);  // Absent arguments are -1.
} CardlessTracer;

// How a loop finds an operand's elements along a row. Only a formula with
// `stored_dtypes` is given the forms after the first two.
enum {
  kCardlessDenseLanes = -1,    // Contiguous, and of the lane type.
  kCardlessRepeatedLanes = 0,  // One vector of kCardlessVectorBytes, repeated.
  kCardlessOneLane = -2,       // One value of the lane type, repeated.
  // The row has one state. The loop accumulates the row in registers, and then
  // adds the total to the state, or keeps the greater of the two.
  kCardlessSummedLanes = -3,
  kCardlessMaximizedLanes = -4,
  // This plus a dtype in `stored_dtypes`: contiguous, and of that dtype.
  kCardlessNarrowLanes = 1,
};

// Lanes of one operand. Row r starts at `data + r * row_step`.
typedef struct CardlessLanes {
  char* data;
  int64_t row_step;
  // One of the forms above. With the first two, the vector at byte i of a row
  // is `i & mask` bytes from the row's start.
  int64_t mask;
} CardlessLanes;

// Applies a formula, row after row. `operands` are the inputs, then the
// outputs. `row_bytes` is the size of a row in the lane type. An output may be
// the very memory of an input.
//
// The step of a reduction also takes a state of kCardlessRepeatedLanes. That is
// then kCardlessRowLanes states, to which a row's elements go in turn.
//
// Unless the formula has `stored_dtypes`, `row_bytes` is a multiple of
// kCardlessVectorBytes, and with such states a multiple of their size.
typedef void (*CardlessLoop)(const CardlessLanes* operands, int64_t rows,
                             int64_t row_bytes);

// A formula has to last as long as the process, because the host keys its
// caches on the address.
typedef struct CardlessFormula {
  uint32_t struct_size;
  int32_t input_count;
  int32_t output_count;
  uint32_t dtypes;  // Bit d is set if it computes for the CardlessDtype d.
  // Emits the formula for the JIT. Inputs and outputs are all of the lane type
  // `type`.
  void (*trace)(CardlessTracer* tracer, CardlessDtype type,
                const int32_t* inputs, int32_t* outputs);
  // The precompiled loops. One may be null for a lane type that `dtypes` does
  // not need.
  CardlessLoop i32, i64, f32, f64;
  // The dtypes that the loops read and write in place. If it is not 0, it has
  // the lane types. The loop `f32` may convert F16, BF16 and Bool, and the loop
  // `i32` may convert Bool.
  uint64_t stored_dtypes;
} CardlessFormula;

// ---- Launches ----

typedef enum CardlessPromotion {
  kCardlessPromoteCommon,   // PyTorch's type promotion.
  kCardlessPromoteFloat,    // The same, but integers become the default float.
  kCardlessPromoteCompare,  // The same, but new outputs are bool.
  kCardlessPromoteExact,    // The same, but no output may have another dtype.
} CardlessPromotion;

// A formula over tensors that broadcast together.
typedef struct CardlessMap {
  uint32_t struct_size;
  const CardlessFormula* formula;
  CardlessPromotion promotion;
  // One for each input of the formula. The first `operand_count` are tensors or
  // numbers, and choose the dtype; with none, the first output does. The others
  // are numbers that take that dtype. Numbers are captured, never compiled in.
  const CardlessValue* inputs;
  int32_t operand_count;
  // One for each output. The host replaces a null by a new tensor.
  const CardlessTensor** outputs;
} CardlessMap;

// A reduction by `step` over inputs that broadcast together, along each
// dimension where `output` has size 1. The order of the steps depends on shapes
// and strides alone.
typedef struct CardlessReduce {
  uint32_t struct_size;
  const CardlessFormula* init;    // () -> state, the identity of `merge`
  const CardlessFormula* step;    // (state, inputs...) -> state
  const CardlessFormula* merge;   // (state, state) -> state
  const CardlessFormula* finish;  // (state, parameters...) -> output
  CardlessDtype dtype;  // Inputs are cast to it; the state has its lane type.
  const CardlessTensor* const* inputs;  // Of the output's rank.
  const CardlessValue* parameters;      // Numbers.
  const CardlessTensor* output;
} CardlessReduce;

// One pass of a CardlessRows: a formula over all the elements of a row, or over
// the row's statistics if none of its operands varies along the row.
typedef struct CardlessPass {
  uint32_t struct_size;
  // The first outputs are totals: sums, or else maxima. As in a reduction's
  // step, the formula's first inputs are their states.
  int32_t total_count;
  const CardlessFormula* formula;  // It has `stored_dtypes`.
  // An index into `values` for each other input, and then for each output.
  const int32_t* operands;
  int64_t maximizes;
} CardlessPass;

// Passes that all run on a row while it is in the cache, as in softmax.
typedef struct CardlessRows {
  uint32_t struct_size;
  CardlessDtype dtype;  // The lane type, F32 or F64.
  uint64_t row_dims;    // Bit d is set if a row runs along dimension d.
  // Each is a tensor that broadcasts to the first, a number, or None for a
  // value that exists only between passes. A total that is None belongs to its
  // row. A total that is a tensor is a sum over all the dimensions along which
  // it is broadcast. It has to be contiguous, and no pass may read it.
  const CardlessValue* values;
  const CardlessPass* const* passes;
  int32_t value_count;
  int32_t pass_count;
} CardlessRows;

// c[batch, row, column] = addend + sum over depth of
//     a[batch, row, depth] * b[batch, depth, column],
// where each index is a group of any number of dimensions. With views that
// overlap or repeat, this is every matmul and every convolution. All are
// floats, with sums in F32, or F64 if `c` is. Or else `a` is I8 or U8, `b` is
// I8, and the others are I32.
typedef struct CardlessContract {
  uint32_t struct_size;
  int32_t batch_rank;
  int32_t row_rank;
  int32_t depth_rank;
  const CardlessTensor* a;
  const CardlessTensor* b;
  const CardlessTensor* addend;  // Null, or of c's shape.
  const CardlessTensor* c;
} CardlessContract;

// Part of a kernel's tensor, or of its scratch. Strides count elements.
typedef struct CardlessMatrix {
  void* data;
  CardlessDtype dtype;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
} CardlessMatrix;

typedef enum CardlessAccess {
  kCardlessRead,
  kCardlessWrite,      // Every element is written, and none is read.
  kCardlessReadWrite,  // Also for a tensor that is written only in part.
} CardlessAccess;

// Any other computation is a function of the plugin's. It may touch only the
// tensors that it declares here, whatever the schema says of them.
typedef struct CardlessLaunch {
  uint32_t struct_size;
  void (*kernel)(CardlessRun* run, const void* closure,
                 const CardlessTensor* const* tensors);
  const void* closure;  // Copied at the call, and aligned as by malloc.
  int32_t closure_bytes;
  int32_t tensor_count;
  const CardlessTensor* const* tensors;
  const CardlessAccess* accesses;
  // Reserves random numbers, from the call's generator or the device's own.
  bool is_random;
  // The kernel calls `multiply`, and so counts as generated under the JIT.
  bool multiplies;
  // About how many operations `multiply` will take. It serves only for
  // estimates of time.
  double matrix_flops;
} CardlessLaunch;

// ---- The two tables ----

// A service that fails returns false or null, and has recorded why. The plan
// then has to return.
typedef struct CardlessHost {
  uint32_t struct_size;
  uint32_t abi_version;
  CardlessIsa isa;  // A summary of `features`.

  // -- For plans --

  // Ends the call. The message is the parts, printed one after the other.
  void (*fail)(CardlessCall* call, CardlessError error,
               const CardlessValue* parts, int32_t count);

  // The tensor that the caller gave for a result, by `out=` or in place, or
  // null. Writing to it directly saves a copy.
  const CardlessTensor* (*destination)(CardlessCall* call, int32_t result);
  // Uninitialised memory for result `result`, or for a temporary if that is -1.
  // Null strides mean contiguous. It overlaps no argument.
  const CardlessTensor* (*allocate)(CardlessCall* call, int32_t result,
                                    CardlessDtype dtype, int32_t rank,
                                    const int64_t* sizes,
                                    const int64_t* strides);
  // `offset` counts elements from the first of `base`. Bounds are checked.
  const CardlessTensor* (*view)(CardlessCall* call, const CardlessTensor* base,
                                int32_t rank, const int64_t* sizes,
                                const int64_t* strides, int64_t offset);
  // Fails if a destination shares memory with itself, or with an
  // argument from number `first` on.
  bool (*check_apart)(CardlessCall* call, int32_t first);
  // Gives room for the items of a list that is a result. They start as None.
  CardlessValue* (*new_list)(CardlessCall* call, int32_t count);
  // Sets the schema's results. The host copies each to its destination if need
  // be.
  bool (*set_results)(CardlessCall* call, const CardlessValue* results,
                      int32_t count);

  // Each queues one launch on the current stream.
  bool (*copy)(CardlessCall* call, const CardlessTensor* to,
               const CardlessTensor* from);  // Broadcasts and casts.
  bool (*map)(CardlessCall* call, const CardlessMap* map);
  bool (*reduce)(CardlessCall* call, const CardlessReduce* reduce);
  bool (*contract)(CardlessCall* call, const CardlessContract* contract);
  bool (*launch)(CardlessCall* call, const CardlessLaunch* launch);

  // Calls the overload `name`, such as "aten::sort.stable", as part of this
  // call. Later arguments take their defaults. Gives its results. A float8
  // result appears as U8 unless the operator's `storage_dtypes` has its dtype.
  const CardlessValue* (*invoke)(CardlessCall* call, const char* name,
                                 const CardlessValue* arguments, int32_t count,
                                 int32_t result_count);
  // Waits, and reads a one-element integer tensor, which has to lie between 0
  // and `upper_bound`. It serves for a size that depends on data.
  bool (*read_count)(CardlessCall* call, const CardlessTensor* count,
                     int64_t upper_bound, int64_t* value);
  // Advances the generator as a random launch does, and gives the seed and the
  // offset that it had. It serves an op that returns the state of its dropout.
  bool (*reserve_random)(CardlessCall* call, int64_t* seed, int64_t* offset);

  // -- For kernels --

  // Calls `body` on ranges that together cover [0, count), on
  // several threads. `cost` is about how many elements one index touches. The
  // ranges depend on the thread count, so a result must not depend on them.
  void (*parallel_for)(CardlessRun* run, int64_t count, int64_t cost,
                       void (*body)(void* context, int64_t begin, int64_t end),
                       void* context);
  // Host memory, aligned for vectors, that is valid until the kernel or the
  // `body` that asked returns. It does not count as device memory. Null if the
  // host has too little: the run has then failed, and the caller has to return.
  void* (*scratch)(CardlessRun* run, int64_t bytes);
  // Words [first, first + count) of the sequence that the launch reserved. The
  // sequence is as long as an index can count.
  void (*random_bits)(CardlessRun* run, int64_t first, int64_t count,
                      uint32_t* words);
  // Like `fail`, but for a kernel, on any thread. The error is raised at the
  // next wait.
  void (*fail_run)(CardlessRun* run, CardlessError error,
                   const CardlessValue* parts, int32_t count);
  // Runs a GEMM at once: c = a b, or c += a b, in the dtypes of a
  // CardlessContract.
  void (*multiply)(CardlessRun* run, const CardlessMatrix* c,
                   const CardlessMatrix* a, const CardlessMatrix* b,
                   bool accumulate);

  // -- For formulas --

  // `type` is F32 or F64.
  CardlessLaneFunction (*find_function)(CardlessFunction function,
                                        CardlessDtype type);

  CardlessFeatures features;  // What the plugin's code may use.

  // For plans. It queues one launch, as `map` does.
  bool (*rows)(CardlessCall* call, const CardlessRows* rows);
} CardlessHost;

typedef enum CardlessOpFlag {
  // Some calls draw from a generator, so two equal calls may differ.
  kCardlessOpIsRandom = 1,
  // Its results only hold copies of input elements and of constants, so a chip
  // that saturates its arithmetic leaves their infinities as they are.
  kCardlessOpOnlyMoves = 2,
  // It tests its inputs for equality, element by element. The sanitizer then
  // knows that a result depends on an unwritten input, which no trial with a
  // few bit patterns could show.
  kCardlessOpTestsEquality = 4,
  // On bools it is a logical or. A dry run computes it even if only one input
  // is known, so that a loop which ends on "is long enough or is done" ends.
  kCardlessOpIsLogicalOr = 8,
} CardlessOpFlag;

typedef struct CardlessOp {
  uint32_t struct_size;
  // Bit i lets the plan's argument i be None though its type is `Tensor`, as
  // some of PyTorch's backward ops need.
  uint32_t undefined_tensors;
  // The overloads that the plan serves, separated by spaces, such as
  // "aten::eq.Tensor aten::eq.Scalar". The host finds their in-place and `out=`
  // variants by signature.
  const char* names;
  // `arguments` are the schema's, less the `out=` tensors. They come in the
  // order of `parameters`, or else in the schema's.
  void (*plan)(CardlessCall* call, const CardlessValue* arguments);
  // The host checks these against each schema.
  int32_t argument_count;
  int32_t result_count;
  // Null for an operator that PyTorch has. Otherwise the rest of its schema,
  // such as "(Tensor self) -> Tensor", and the host defines it.
  const char* signature;
  // Null, or rules with semicolons between them, such as
  //   "self, weight: my_backward(grad, self, weight, result1)".
  // Before the colon stand the arguments whose gradients the operator returns,
  // with _ for a result that is none. It is in this one's namespace unless it
  // names another. It is given arguments of this one, `result0`, `result1`...,
  // their gradients `grad0`, `grad1`..., or `None`; the 0 may be left out.
  // Without rules, PyTorch's own operators keep their gradient, and a backward
  // pass through any other raises.
  const char* backward;

  // The fields from here to `host_arguments` say what a schema cannot. A
  // replacement of a built-in plugin inherits each one that it leaves null.

  // Null, or the rule for the sizes of the results, as Python over the
  // arguments' names, such as "self, [*self.shape[:-1], 1]". docs/plugins.md
  // has the syntax. Without a rule, a traced graph serves only the sizes that
  // it was traced with, and a new operator counts as random.
  const char* sizes;
  // Null, or the arguments that the plan overwrites though the schema does not
  // say so, separated by spaces.
  const char* writes;
  // Null, or a word for each result: the name of the overwritten argument that
  // the result is, or _ for a new tensor. Trailing _ may be left out.
  const char* aliases;
  uint64_t flags;  // The CardlessOpFlags that apply.
  // Null, or the tensor arguments that may be on the host whatever their rank,
  // separated by spaces. A plan has to copy such a tensor before a launch.
  const char* host_arguments;

  // Null, or the names of the `argument_count` arguments that `plan` takes. The
  // host refuses the plugin unless they are those of the schema, in any order.
  const char* const* parameters;
  // Bit d is set if the plan takes tensors of the storage dtype d. A call with
  // any other storage dtype falls back to the CPU.
  uint64_t storage_dtypes;
} CardlessOp;

typedef struct CardlessPlugin {
  uint32_t struct_size;
  uint32_t abi_version;
  // The size of the host's table that it was compiled against.
  uint32_t host_size;
  int32_t op_count;
  const CardlessOp* const* ops;
  bool generates;  // Whether it may queue work that the JIT compiles.
  // The size of the maths library that it was compiled against.
  int32_t function_count;
} CardlessPlugin;

// The one symbol that a plugin exports. Both tables last for the process. It is
// called again if the ISA changes, before any plan.
typedef const CardlessPlugin* (*CardlessEntry)(const CardlessHost* host);
#define CARDLESS_ENTRY_SYMBOL "cardless_plugin"

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // CARDLESS_CORE_PLUGIN_ABI_H_
