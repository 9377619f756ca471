// Runs a kernel that is a plugin's own C++ function, and provides the services
// that such a kernel calls.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "core/launch/compiler.h"
#include "core/launch/index_space.h"
#include "core/launch/kernels.h"
#include "core/launch/scratch.h"
#include "sim/host_memory.h"
#include "sim/mutex.h"

struct CardlessRun {
  const cardless::sim::Launch& launch;
  cardless::sim::ThreadPool& pool;
  cardless::launch::Compiler& compiler;
  // Guards `status`, because any thread of the kernel may report an error. No
  // other lock is taken while it is held.
  cardless::sim::Mutex mutex;
  absl::Status status ABSL_GUARDED_BY(mutex);
};

namespace cardless::launch {
namespace {

class CustomKernel : public sim::Kernel {
 public:
  CustomKernel(Compiler& compiler, const CardlessLaunch& request)
      : compiler_(compiler),
        multiplies_(request.multiplies),
        function_(request.kernel),
        closure_(static_cast<const std::byte*>(request.closure),
                 static_cast<const std::byte*>(request.closure) +
                     request.closure_bytes) {
    for (int i = 0; i < request.tensor_count; ++i) {
      present_.push_back(request.tensors[i] != nullptr);
    }
  }

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override {
    absl::FixedArray<CardlessTensor> views(present_.size());
    absl::FixedArray<const CardlessTensor*> tensors(present_.size(), nullptr);
    const sim::Operand* operand = launch.operands.data();
    for (size_t i = 0; i < present_.size(); ++i) {
      if (!present_[i]) continue;
      views[i] = {.struct_size = sizeof(CardlessTensor),
                  .dtype = DtypeOf(*operand),
                  .rank = static_cast<int32_t>(operand->sizes.size()),
                  .sizes = operand->sizes.data(),
                  .strides = operand->strides.data(),
                  .data = operand->begin()};
      tensors[i] = &views[i];
      ++operand;
    }
    CardlessRun run = {launch, pool, compiler_};
    const Scratch scratch;
    function_(&run, closure_.data(), tensors.data());
    const sim::MutexLock lock(run.mutex);
    return run.status;
  }

  bool generated() const override {
    return multiplies_ && compiler_.generates();
  }

  bool follows_indices() const override { return true; }

 private:
  Compiler& compiler_;
  bool multiplies_;
  decltype(CardlessLaunch::kernel) function_;
  std::vector<std::byte> closure_;
  absl::InlinedVector<bool, 8> present_;
};

}  // namespace

void PlanCustom(Compiler& compiler, const CardlessLaunch& request,
                sim::Launch& launch) {
  // The GEMMs are compiled only when the kernel runs, but the call is counted
  // as generated or precompiled now.
  if (request.multiplies) compiler.Probe();
  launch.kernel = std::make_shared<CustomKernel>(compiler, request);
  launch.matrix_flops = request.matrix_flops;
}

void ParallelFor(CardlessRun* run, int64_t count, int64_t cost,
                 void (*body)(void* context, int64_t begin, int64_t end),
                 void* context) {
  ForRanges(run->launch, run->pool, count, cost,
            [&](int64_t begin, int64_t end) {
              const Scratch scratch;
              body(context, begin, end);
            });
}

void DrawBits(CardlessRun* run, int64_t first, int64_t count, uint32_t* words) {
  if (!run->launch.philox) {
    FailRun(run, absl::FailedPreconditionError(
                     "the kernel drew random numbers, but reserved none"));
  }
  const sim::Philox philox = run->launch.philox.value_or(sim::Philox());
  // The offset counts words, of which each counter gives four.
  run->compiler.native().philox(philox.seed, philox.offset / 4, first, count,
                                words);
}

void* TakeScratch(CardlessRun* run, int64_t bytes) {
  try {
    return Scratch::Take(bytes);
  } catch (const std::bad_alloc&) {
    FailRun(run, sim::NoWorkingMemory());
    return nullptr;
  }
}

void Multiply(CardlessRun* run, const CardlessMatrix* c,
              const CardlessMatrix* a, const CardlessMatrix* b,
              bool accumulate) {
  if (c->rows == 0 || c->columns == 0) return;
  sim::Launch gemm = {.op = run->launch.op, .threads = run->launch.threads};
  for (const CardlessMatrix* matrix : {a, b, c, accumulate ? c : nullptr}) {
    if (matrix == nullptr) continue;
    gemm.operands.push_back(
        {.dtype = static_cast<uint8_t>(matrix->dtype),
         .element_bytes = static_cast<uint8_t>(SizeOf(matrix->dtype)),
         .data = static_cast<std::byte*>(matrix->data),
         .sizes = {matrix->rows, matrix->columns},
         .strides = {matrix->row_stride, matrix->column_stride}});
  }
  absl::Status status = PlanContraction(run->compiler, {0, 1, 1}, gemm);
  try {
    if (status.ok()) status = gemm.kernel->Run(gemm, run->pool);
  } catch (const std::bad_alloc&) {
    status = sim::NoWorkingMemory();
  }
  if (!status.ok()) FailRun(run, std::move(status));
}

void FailRun(CardlessRun* run, absl::Status error) {
  const sim::MutexLock lock(run->mutex);
  run->status.Update(std::move(error));
}

}  // namespace cardless::launch
