#include "core/c10d/backend.h"

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/aten/device.h"

namespace cardless::collectives {
namespace {

using Tensors = Backend::Tensors;

// Its future holds an event, so that waiting orders streams and not the host.
class QueuedWork final : public c10d::Work {
 public:
  explicit QueuedWork(Tensors outputs) : outputs_(std::move(outputs)) {
    std::vector<c10::Device> devices;
    if (!outputs_.empty()) devices.push_back(outputs_.front().device());
    future_ = c10::make_intrusive<c10::ivalue::Future>(
        c10::ListType::ofTensors(), devices);
    future_->markCompleted(outputs_);
    finish();
  }

  bool wait(std::chrono::milliseconds) override {
    future_->wait();
    return true;
  }
  Tensors result() override { return outputs_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    return future_;
  }

 private:
  Tensors outputs_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

Backend::Work Done(const Tensors& outputs) {
  return c10::make_intrusive<QueuedWork>(outputs);
}

Backend::Work Pass(const Tensors& outputs, const Tensors& inputs) {
  TORCH_CHECK(outputs.size() == 1 && inputs.size() == 1,
              "expected one tensor for the group's one rank, but got ",
              inputs.size(), " inputs and ", outputs.size(), " outputs");
  const at::Tensor& output = outputs.front();
  const at::Tensor& input = inputs.front();
  TORCH_CHECK(
      output.numel() == input.numel() && output.dtype() == input.dtype(),
      "the output, of ", output.dtype(), output.sizes(),
      ", does not match the input, of ", input.dtype(), input.sizes());
  output.detach().copy_(input.detach().reshape(output.sizes()));
  return Done(outputs);
}

void CheckRoot(int64_t root) {
  TORCH_CHECK(root == 0, "invalid root rank ", root, " in a group of one");
}

void CheckReduction(const c10d::ReduceOp& op) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      op == c10d::ReduceOp::SUM || op == c10d::ReduceOp::AVG ||
          op == c10d::ReduceOp::PRODUCT || op == c10d::ReduceOp::MIN ||
          op == c10d::ReduceOp::MAX,
      "the reductions are SUM, AVG, PRODUCT, MIN and MAX");
}

}  // namespace

Backend::Backend(std::string name, int rank, int size)
    : c10d::Backend(rank, size), name_(std::move(name)) {
  TORCH_CHECK_NOT_IMPLEMENTED(size == 1, "cardless's ", name_,
                              " backend has groups of one rank only, not of ",
                              size);
}

Backend::Work Backend::barrier(const c10d::BarrierOptions& options) {
  aten::SynchronizeDevice(options.device && aten::IsOurs(*options.device)
                              ? options.device->index()
                              : c10::DeviceIndex{-1});
  return Done({});
}

Backend::Work Backend::broadcast(Tensors& tensors,
                                 const c10d::BroadcastOptions& options) {
  CheckRoot(options.rootRank);
  return Done(tensors);
}

Backend::Work Backend::allreduce(Tensors& tensors,
                                 const c10d::AllreduceOptions& options) {
  CheckReduction(options.reduceOp);
  return Done(tensors);
}

Backend::Work Backend::reduce(Tensors& tensors,
                              const c10d::ReduceOptions& options) {
  CheckRoot(options.rootRank);
  CheckReduction(options.reduceOp);
  return Done(tensors);
}

Backend::Work Backend::allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                                 const c10d::AllgatherOptions&) {
  return Pass(outputs.at(0), inputs);
}

Backend::Work Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                       const c10d::AllgatherOptions&) {
  return Pass({output}, {input});
}

Backend::Work Backend::gather(std::vector<Tensors>& outputs, Tensors& inputs,
                              const c10d::GatherOptions& options) {
  CheckRoot(options.rootRank);
  return Pass(outputs.at(0), inputs);
}

Backend::Work Backend::scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                               const c10d::ScatterOptions& options) {
  CheckRoot(options.rootRank);
  return Pass(outputs, inputs.at(0));
}

Backend::Work Backend::reduce_scatter(
    Tensors& outputs, std::vector<Tensors>& inputs,
    const c10d::ReduceScatterOptions& options) {
  CheckReduction(options.reduceOp);
  return Pass(outputs, inputs.at(0));
}

Backend::Work Backend::_reduce_scatter_base(
    at::Tensor& output, at::Tensor& input,
    const c10d::ReduceScatterOptions& options) {
  CheckReduction(options.reduceOp);
  return Pass({output}, {input});
}

Backend::Work Backend::alltoall(Tensors& outputs, Tensors& inputs,
                                const c10d::AllToAllOptions&) {
  return Pass(outputs, inputs);
}

Backend::Work Backend::alltoall_base(at::Tensor& output, at::Tensor& input,
                                     std::vector<int64_t>& output_splits,
                                     std::vector<int64_t>& input_splits,
                                     const c10d::AllToAllOptions&) {
  for (const std::vector<int64_t>& splits : {output_splits, input_splits}) {
    TORCH_CHECK(splits.empty() || splits == std::vector{input.size(0)},
                "the split sizes ", splits, " do not fit one rank and ",
                input.size(0), " rows");
  }
  return Pass({output}, {input});
}

}  // namespace cardless::collectives
