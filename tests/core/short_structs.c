// A plugin whose structs all end before those of today's abi.h. Each is placed
// just before a page that cannot be read, so a read past its end is a crash.

#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/plugin/abi.h"

static const CardlessHost* host;

static const void* Cut(const void* whole, uint32_t size) {
  const long page = sysconf(_SC_PAGESIZE);
  char* memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory + page, page, PROT_NONE);
  char* cut = memcpy(memory + page - size, whole, size);
  return memcpy(cut, &size, sizeof size);
}

// Gives a copy of `whole` that ends before `field`.
#define BEFORE(field, whole) Cut(&(whole), offsetof(__typeof__(whole), field))

static void Return(CardlessCall* call, const CardlessTensor* tensor) {
  const CardlessValue result = {kCardlessTensor, .tensor = tensor};
  host->set_results(call, &result, 1);
}

static void TraceTwice(CardlessTracer* tracer, CardlessDtype type,
                       const int32_t* in, int32_t* out) {
  out[0] = tracer->emit(tracer, kCardlessAdd, type, in[0], in[0], -1, 0);
}

static void LoopTwice(const CardlessLanes* at, int64_t rows, int64_t bytes) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < bytes; i += sizeof(float)) {
      *(float*)(at[1].data + row * at[1].row_step + i) =
          2 * *(float*)(at[0].data + row * at[0].row_step + i);
    }
  }
}

// The formula claims float64, but ends before that loop.
static void PlanNeg(CardlessCall* call, const CardlessValue* arguments) {
  static const CardlessFormula kWhole = {
      0,          1,
      1,          1 << kCardlessF32 | 1 << kCardlessF64,
      TraceTwice, .f32 = LoopTwice};
  static const CardlessFormula* formula;
  if (formula == NULL) formula = BEFORE(f64, kWhole);
  const CardlessTensor* out = NULL;
  const CardlessMap map = {sizeof map, formula, kCardlessPromoteCommon,
                           arguments,  1,       &out};
  if (host->map(call, &map)) Return(call, out);
}

static void FillWithSeven(CardlessRun* run, const void* closure,
                          const CardlessTensor* const* tensors) {
  *(float*)tensors[0]->data = 7;
}

static void PlanExp(CardlessCall* call, const CardlessValue* arguments) {
  const CardlessTensor* out =
      host->allocate(call, 0, kCardlessF32, 0, NULL, NULL);
  const CardlessAccess access = kCardlessWrite;
  const CardlessLaunch launch = {0, FillWithSeven, NULL, 0, 1, &out, &access};
  if (host->launch(call, BEFORE(is_random, launch))) Return(call, out);
}

// Each of these lacks a field without which the request has no meaning.
static void PlanIncomplete(CardlessCall* call, const CardlessValue* arguments) {
  const CardlessTensor* x = arguments[0].tensor;
  const CardlessMap map = {0};
  const CardlessReduce reduce = {0};
  const CardlessContract contract = {0, 0, 1, 1, x, x};
  const CardlessLaunch launch = {0, FillWithSeven, NULL, 0, 1, &x};
  if (x->sizes[0] == 1) host->map(call, BEFORE(outputs, map));
  if (x->sizes[0] == 2) host->reduce(call, BEFORE(finish, reduce));
  if (x->sizes[0] == 3) host->contract(call, BEFORE(addend, contract));
  if (x->sizes[0] == 4) host->launch(call, BEFORE(accesses, launch));
}

const CardlessPlugin* cardless_plugin(const CardlessHost* given) {
  static const CardlessOp kNeg = {0, 0, "aten::neg", PlanNeg, 1, 1};
  static const CardlessOp kExp = {0, 0, "aten::exp", PlanExp, 1, 1};
  static const CardlessOp kSin = {0, 0, "aten::sin", PlanIncomplete, 1, 1};
  static const CardlessOp* ops[3];
  ops[0] = BEFORE(signature, kNeg);
  ops[1] = BEFORE(backward, kExp);
  ops[2] = BEFORE(parameters, kSin);
  const CardlessPlugin plugin = {0, kCardlessAbiVersion, sizeof *host, 3, ops};
  host = given;
  return BEFORE(generates, plugin);
}
