#ifndef CARDLESS_CORE_C10D_BACKEND_H_
#define CARDLESS_CORE_C10D_BACKEND_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/aten/compat.h"
#include "core/c10d/exchange.h"
#include "core/c10d/group_streams.h"
#include "core/c10d/peers.h"
#include "core/c10d/work.h"

namespace cardless::collectives {

// The device's process group. It describes each collective as the pieces of
// memory that move between the ranks.
class Backend final : public aten::compat::Backend {
 public:
  using Work = c10::intrusive_ptr<c10d::Work>;
  using Tensors = std::vector<at::Tensor>;

  // `gloo` connects the ranks, and is null for a group of one. `names` are the
  // ranks' numbers in the world.
  Backend(std::string name, const std::string& group,
          c10::intrusive_ptr<c10d::Backend> gloo, int rank,
          std::vector<int64_t> names, std::chrono::milliseconds timeout);

  // NOLINTNEXTLINE(readability-const-return-type): the base's signature.
  const std::string getBackendName() const override { return name_; }
  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override { return collectives_; }
  void setTimeout(std::chrono::milliseconds timeout) override {
    streams_->set_timeout(timeout);
  }
  void waitForPendingWorks() override { streams_->Drain(); }
  void shutdown() override;
  void abort() override { peers_->Leave("has aborted the group"); }
  Peers& peers() const { return *peers_; }
  // Starts afresh on a new connection, after shutdown() or abort(). No other
  // thread may use the group meanwhile.
  void Reconnect(c10::intrusive_ptr<c10d::Backend> gloo,
                 std::chrono::milliseconds timeout);

  bool supportsCoalescing() const override { return true; }
  void startCoalescing() override;
  Work endCoalescing() override;

  Work barrier(const c10d::BarrierOptions& options) override;
  Work broadcast(Tensors& tensors,
                 const c10d::BroadcastOptions& options) override;
  Work allreduce(Tensors& tensors,
                 const c10d::AllreduceOptions& options) override;
  Work reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  Work allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                 const c10d::AllgatherOptions& options) override;
  Work _allgather_base(at::Tensor& output, at::Tensor& input,
                       const c10d::AllgatherOptions& options) override;
  Work gather(std::vector<Tensors>& outputs, Tensors& inputs,
              const c10d::GatherOptions& options) override;
  Work scatter(Tensors& outputs, std::vector<Tensors>& inputs,
               const c10d::ScatterOptions& options) override;
  Work reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                      const c10d::ReduceScatterOptions& options) override;
  Work _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                            const c10d::ReduceScatterOptions& options) override;
  Work alltoall(Tensors& outputs, Tensors& inputs,
                const c10d::AllToAllOptions& options) override;
  Work alltoall_base(at::Tensor& output, at::Tensor& input,
                     std::vector<int64_t>& output_splits,
                     std::vector<int64_t>& input_splits,
                     const c10d::AllToAllOptions& options) override;
  Work send(Tensors& tensors, int peer, int tag) override;
  Work recv(Tensors& tensors, int peer, int tag) override;
  Work recvAnysource(Tensors& tensors, int tag) override;
  Work allreduce_coalesced(
      Tensors& tensors,
      const c10d::AllreduceCoalescedOptions& options) override;
  Work allgather_coalesced(std::vector<Tensors>& outputs, Tensors& inputs,
                           const c10d::AllgatherOptions& options) override;
  Work allgather_into_tensor_coalesced(
      Tensors& outputs, Tensors& inputs,
      const c10d::AllgatherOptions& options) override;
  Work reduce_scatter_tensor_coalesced(
      Tensors& outputs, Tensors& inputs,
      const c10d::ReduceScatterOptions& options) override;

  // These two are torch_npu's. `splits` has each rank's number of rows, and if
  // it is empty they all have the same.
  Work AllGatherUneven(const at::Tensor& output, const at::Tensor& input,
                       at::IntArrayRef splits);
  Work ReduceScatterUneven(const at::Tensor& output, const at::Tensor& input,
                           at::IntArrayRef splits, const c10d::ReduceOp& op);

 private:
  // The input or the output of a collective, and its piece for each rank.
  struct Side {
    Tensors tensors;
    std::vector<Piece> pieces;
    std::string text;
    // The tags of the messages between a rank and itself.
    std::vector<int> tags;
  };

  struct CollectivePlan {
    std::string_view op;
    Side input;
    Side output;
    std::optional<int64_t> root;
    std::optional<c10d::ReduceOp> reduction;
    std::chrono::milliseconds timeout = c10d::kUnsetTimeout;
  };

  Side ForAll(const at::Tensor& tensor) const;
  Side ForOne(const at::Tensor& tensor, int64_t peer) const;
  Side OfList(const Tensors& list) const;
  Side InMemoryOrder(const at::Tensor& tensor) const;
  Side InEqualParts(const at::Tensor& tensor) const;
  Side InRows(const at::Tensor& tensor, at::IntArrayRef splits) const;

  Work Collective(CollectivePlan call);
  Work ReduceScatter(Side output, Side input,
                     const c10d::ReduceScatterOptions& options);
  Work PointToPoint(Channel channel, const at::Tensor& tensor, int peer,
                    int tag);
  Work Queue(Exchange exchange, Tensors inputs, Tensors outputs);
  Work Together(size_t count, absl::FunctionRef<void(size_t)> queue);

  const std::string name_;
  const std::vector<int64_t> names_;
  const std::string title_;  // How errors refer to the group.
  std::shared_ptr<Peers> peers_;
  std::unique_ptr<GroupStreams> streams_;
  std::atomic<uint64_t> collectives_ = 0;
  std::atomic<c10::DeviceIndex> device_ = -1;  // The device of the last call.

  // These collect the calls between startCoalescing() and endCoalescing(),
  // which may nest.
  int batch_depth_ = 0;
  std::vector<QueuedWork::Entry> batch_;
  Side sent_to_self_;
  Side received_from_self_;
};

}  // namespace cardless::collectives

#endif  // CARDLESS_CORE_C10D_BACKEND_H_
