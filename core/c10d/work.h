#ifndef CARDLESS_CORE_C10D_WORK_H_
#define CARDLESS_CORE_C10D_WORK_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <string_view>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

#include "absl/status/status.h"
#include "core/aten/compat.h"
#include "sim/stream.h"

namespace cardless::collectives {

// How a call ended. It may be read once the call is done.
struct Outcome {
  std::string_view op;
  absl::Status status;
  // The value of aten::LateErrorCount() when the call failed.
  int64_t raised_before = 0;
};

// The handle of one or more queued calls. As on the card, wait() only orders
// streams, and holds up the host only for a barrier or with a timeout.
class QueuedWork final : public aten::compat::Work {
 public:
  using Tensors = std::vector<at::Tensor>;

  struct Entry {
    sim::Stream* caller;
    sim::Stream* stream;
    std::shared_ptr<sim::Signal> done;
    Tensors inputs;
    Tensors outputs;
    std::shared_ptr<const Outcome> outcome;  // Null for a captured call.
  };

  explicit QueuedWork(std::vector<Entry> calls, bool blocks = false);
  ~QueuedWork() override;

  bool isCompleted() override;
  bool isSuccess() const override { return Failed() == nullptr; }
  std::exception_ptr exception() const override;
  bool wait(std::chrono::milliseconds timeout) override;
  void synchronize() override;
  void blockCurrentStream() override { synchronize(); }
  Tensors result() override { return outputs_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

 private:
  // The first call that is known to have failed, or null.
  const Entry* Failed() const;

  // The calls' tensors are held until a stream has waited, and may then be
  // reused.
  std::vector<Entry> calls_;
  Tensors outputs_;
  // Whether wait() holds up the host and raises the call's error, as it does
  // for a barrier and once the work is known to be complete.
  std::atomic<bool> blocks_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

}  // namespace cardless::collectives

#endif  // CARDLESS_CORE_C10D_WORK_H_
