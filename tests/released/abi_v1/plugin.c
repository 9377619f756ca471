// A plugin as it was built for version 1 of the ABI, whose headers are frozen
// beside it. Never edit this folder.

#include <stddef.h>

#include "core/plugin/abi.h"

static const CardlessHost* host;

static float* Lane(const CardlessLanes* lanes, int64_t row, int64_t byte) {
  const int64_t in_vector = byte % kCardlessVectorBytes;
  return (float*)(lanes->data + row * lanes->row_step +
                  ((byte - in_vector) & lanes->mask) + in_vector);
}

static void Return(CardlessCall* call, const CardlessTensor* tensor) {
  const CardlessValue result = {kCardlessTensor, .tensor = tensor};
  host->set_results(call, &result, 1);
}

// ---- map ----

static void TraceAxpy(CardlessTracer* tracer, CardlessDtype type,
                      const int32_t* in, int32_t* out) {
  const int32_t ax =
      tracer->emit(tracer, kCardlessMul, type, in[2], in[0], -1, 0);
  out[0] = tracer->emit(tracer, kCardlessAdd, type, ax, in[1], -1, 0);
}

static void LoopAxpy(const CardlessLanes* at, int64_t rows, int64_t bytes) {
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t i = 0; i < bytes; i += sizeof(float)) {
      *Lane(at + 3, r, i) =
          *Lane(at + 2, r, i) * *Lane(at, r, i) + *Lane(at + 1, r, i);
    }
  }
}

static void PlanAxpy(CardlessCall* call, const CardlessValue* arguments) {
  static const CardlessFormula kAxpy = {
      sizeof kAxpy, 3, 1, 1 << kCardlessF32, TraceAxpy, .f32 = LoopAxpy};
  const CardlessTensor* out = NULL;
  const CardlessMap map = {sizeof map, &kAxpy, kCardlessPromoteCommon,
                           arguments,  2,      &out};
  if (host->map(call, &map)) Return(call, out);
}

// ---- view and contract ----

static void PlanGram(CardlessCall* call, const CardlessValue* arguments) {
  const CardlessTensor* x = arguments[0].tensor;
  const int64_t sizes[] = {x->sizes[1], x->sizes[0]};
  const int64_t strides[] = {x->strides[1], x->strides[0]};
  const int64_t square[] = {x->sizes[0], x->sizes[0]};
  const CardlessTensor* transposed = host->view(call, x, 2, sizes, strides, 0);
  if (transposed == NULL) return;
  const CardlessTensor* out =
      host->allocate(call, 0, x->dtype, 2, square, NULL);
  if (out == NULL) return;
  const CardlessContract contract = {sizeof contract, 0,    1,  1, x,
                                     transposed,      NULL, out};
  if (host->contract(call, &contract)) Return(call, out);
}

// ---- launch, and the services of a kernel ----

typedef struct Reversal {
  const CardlessTensor* from;
  float* to;
} Reversal;

static void ReverseRange(void* context, int64_t begin, int64_t end) {
  const Reversal* reversal = context;
  const CardlessTensor* from = reversal->from;
  for (int64_t i = begin; i < end; ++i) {
    reversal->to[i] =
        ((float*)from->data)[(from->sizes[0] - 1 - i) * from->strides[0]];
  }
}

static void Reverse(CardlessRun* run, const void* closure,
                    const CardlessTensor* const* tensors) {
  const int64_t count = tensors[0]->sizes[0];
  Reversal reversal = {tensors[0], host->scratch(run, count * sizeof(float))};
  if (reversal.to == NULL) return;
  host->parallel_for(run, count, 1, ReverseRange, &reversal);
  for (int64_t i = 0; i < count; ++i) {
    ((float*)tensors[1]->data)[i] = reversal.to[i] * *(const float*)closure;
  }
}

static void PlanReverse(CardlessCall* call, const CardlessValue* arguments) {
  const CardlessTensor* x = arguments[0].tensor;
  if (x->rank != 1) {
    const CardlessValue parts[] = {{kCardlessString, 8, .string = "rank is "},
                                   {kCardlessInteger, .integer = x->rank}};
    host->fail(call, kCardlessValueError, parts, 2);
    return;
  }
  const CardlessTensor* tensors[] = {
      x, host->allocate(call, 0, kCardlessF32, 1, x->sizes, NULL)};
  if (tensors[1] == NULL) return;
  const CardlessAccess accesses[] = {kCardlessRead, kCardlessWrite};
  const float scale = (float)arguments[1].real;
  const CardlessLaunch launch = {sizeof launch, Reverse, &scale, sizeof scale, 2,
                                 tensors,       accesses};
  if (host->launch(call, &launch)) Return(call, tensors[1]);
}

// ---- invoke, read_count and copy ----

static void PlanSmallest(CardlessCall* call, const CardlessValue* arguments) {
  const CardlessTensor* x = arguments[0].tensor;
  const CardlessValue* sorted = host->invoke(call, "aten::sort", arguments, 1, 2);
  int64_t count = 0;
  if (sorted == NULL ||
      !host->read_count(call, arguments[1].tensor, x->sizes[0], &count)) {
    return;
  }
  const CardlessTensor* head =
      host->view(call, sorted->tensor, 1, &count, sorted->tensor->strides, 0);
  if (head == NULL) return;
  const CardlessTensor* out =
      host->allocate(call, 0, kCardlessF16, 1, &count, NULL);
  if (out != NULL && host->copy(call, out, head)) Return(call, out);
}

const CardlessPlugin* cardless_plugin(const CardlessHost* given) {
  static const CardlessOp kOps[] = {
      {sizeof *kOps, 0, "v1::axpy", PlanAxpy, 3, 1,
       "(Tensor x, Tensor y, float a) -> Tensor"},
      {sizeof *kOps, 0, "v1::gram", PlanGram, 1, 1, "(Tensor x) -> Tensor"},
      {sizeof *kOps, 0, "v1::reverse", PlanReverse, 2, 1,
       "(Tensor x, float scale) -> Tensor", "x: reverse(grad, scale)"},
      {sizeof *kOps, 0, "v1::smallest", PlanSmallest, 2, 1,
       "(Tensor x, Tensor count) -> Tensor"},
  };
  static const CardlessOp* const kTable[] = {kOps, kOps + 1, kOps + 2,
                                             kOps + 3};
  static const CardlessPlugin kPlugin = {
      sizeof kPlugin, kCardlessAbiVersion,   sizeof *host, 4, kTable,
      true,           kCardlessFunctionCount};
  host = given;
  return &kPlugin;
}
