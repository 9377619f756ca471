#include "core/c10d/backend.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/aten/device/device.h"
#include "core/aten/device/faults.h"
#include "core/c10d/rules.h"
#include "core/tools/hazards.h"

namespace cardless::collectives {
namespace {

constexpr std::string_view kAllReduce = "c10d::all_reduce";
constexpr std::string_view kBroadcast = "c10d::broadcast";

template <typename T>
const T& Only(const std::vector<T>& items) {
  TORCH_CHECK(items.size() == 1, "ProcessGroup",
              runtime::Runtime::vendor().collectives,
              " support one device per process only, but got ", items.size(),
              " tensors or lists");
  return items.front();
}

std::string Describe(const at::Tensor& tensor) {
  return c10::str(c10::getDtypeNames(tensor.scalar_type()).first,
                  tensor.sizes());
}

}  // namespace

Backend::Backend(std::string name, const std::string& group,
                 c10::intrusive_ptr<c10d::Backend> gloo, int rank,
                 std::vector<int64_t> names, std::chrono::milliseconds timeout)
    : aten::compat::Backend(rank, static_cast<int>(names.size())),
      name_(std::move(name)),
      names_(std::move(names)),
      title_(absl::StrCat("the ", name_, " group ", group)) {
  Reconnect(std::move(gloo), timeout);
}

void Backend::Reconnect(c10::intrusive_ptr<c10d::Backend> gloo,
                        std::chrono::milliseconds timeout) {
  peers_ = std::make_shared<Peers>(std::move(gloo), rank_, names_);
  streams_ = std::make_unique<GroupStreams>(peers_, title_, timeout);
}

void Backend::shutdown() {
  const absl::Cleanup leave = [&] { peers_->Leave(); };
  streams_->Drain();
}

Backend::Side Backend::ForOne(const at::Tensor& tensor, int64_t peer) const {
  CheckBuffer(tensor);
  TORCH_CHECK(peer >= 0 && peer < size_, "there is no rank ", peer,
              " in a group of ", size_);
  return {
      {tensor}, {{static_cast<int>(peer), HostView(tensor)}}, Describe(tensor)};
}

Backend::Side Backend::ForAll(const at::Tensor& tensor) const {
  Side side = ForOne(tensor, 0);
  for (int peer = 1; peer < size_; ++peer)
    side.pieces.push_back({peer, side.pieces[0].memory});
  return side;
}

Backend::Side Backend::OfList(const Tensors& list) const {
  TORCH_CHECK(std::ssize(list) == size_,
              "Tensor list input to scatter/gather must match number of "
              "collective participants, but has ",
              list.size(), " tensors for ", size_, " ranks");
  Side side = {list};
  std::vector<std::string> texts;
  for (int peer = 0; peer < size_; ++peer) {
    CheckListed(list[peer]);
    side.pieces.push_back({peer, HostView(list[peer])});
    texts.push_back(Describe(list[peer]));
  }
  side.text = std::ranges::count(texts, texts[0]) == size_
                  ? absl::StrCat(size_, " x ", texts[0])
                  : absl::StrCat("[", absl::StrJoin(texts, ", "), "]");
  return side;
}

Backend::Side Backend::InMemoryOrder(const at::Tensor& tensor) const {
  Side side = ForAll(tensor);
  for (auto& [peer, memory] : side.pieces)
    memory = memory.as_strided({tensor.numel()}, {1});
  return side;
}

Backend::Side Backend::InEqualParts(const at::Tensor& tensor) const {
  Side side = ForAll(tensor);
  const int64_t count = tensor.numel() / size_;
  if (!tensor.is_contiguous(tensor.suggest_memory_format()))
    return InRows(tensor, {});
  for (auto& [peer, memory] : side.pieces)
    memory = memory.as_strided({count}, {1}, peer * count);
  return side;
}

Backend::Side Backend::InRows(const at::Tensor& tensor,
                              at::IntArrayRef splits) const {
  Side side = ForAll(tensor);
  TORCH_CHECK(tensor.dim() > 0,
              "Scalar tensors (0-dim tensors) are not supported: they have no "
              "rows to split");
  const int64_t rows = tensor.size(0);
  if (splits.empty()) {
    TORCH_CHECK(rows % size_ == 0,
                "Tensor's dim 0 does not divide equally across group size: ",
                rows, " rows for ", size_, " ranks");
  } else {
    TORCH_CHECK(std::ssize(splits) == size_,
                "Number of tensor splits not equal to group size: ", splits,
                " for ", size_, " ranks");
    TORCH_CHECK(std::ranges::min(splits) >= 0 &&
                    std::reduce(splits.begin(), splits.end()) == rows,
                "Split sizes doesn't match total dim 0 size: ", splits, " for ",
                rows, " rows");
    side.text += c10::str(" in rows of ", splits);
  }
  for (int64_t first = 0; auto& [peer, memory] : side.pieces) {
    memory =
        memory.narrow(0, first, splits.empty() ? rows / size_ : splits[peer]);
    first += memory.size(0);
  }
  return side;
}

Backend::Work Backend::Collective(CollectivePlan call) {
  std::vector<std::string> words;
  for (const Side* side : {&call.input, &call.output}) {
    if (!side->text.empty() && (words.empty() || words[0] != side->text))
      words.push_back(words.empty() ? side->text : "into " + side->text);
  }
  const std::string_view name = absl::StripPrefix(call.op, "c10d::");
  Exchange exchange = {
      .op = call.op,
      .kind = std::string(name),
      .sends = std::move(call.input.pieces),
      .receives = std::move(call.output.pieces),
      .reduction = call.reduction,
      .is_all_reduce = call.op == kAllReduce,
      .changes_outputs = call.op != kBroadcast || call.root != rank_,
      .timeout = call.timeout};
  if (call.reduction)
    exchange.kind += words.emplace_back(NameOf(*call.reduction));
  if (call.root)
    exchange.kind +=
        words.emplace_back(absl::StrCat("root ", names_[*call.root]));
  exchange.text = absl::StrCat(name, "(", absl::StrJoin(words, ", "), ")");
  for (int peer = 0; peer < size_; ++peer) {
    if (peer != rank_) exchange.others.push_back(peer);
  }
  if (call.reduction && call.reduction->supplement_) {
    const at::Tensor& factor = static_cast<c10d::NCCLPreMulSumSupplement&>(
                                   *call.reduction->supplement_)
                                   .tensor_factor;
    TORCH_CHECK(!factor.defined() || factor.numel() == 1,
                "the factor of PREMUL_SUM has to be one number");
    if (factor.defined() && !factor.is_cpu())
      call.input.tensors.push_back(factor);
  }
  ++collectives_;
  return Queue(std::move(exchange), std::move(call.input.tensors),
               std::move(call.output.tensors));
}

Backend::Work Backend::ReduceScatter(
    Side output, Side input, const c10d::ReduceScatterOptions& options) {
  const at::ScalarType dtype = output.tensors[0].scalar_type();
  CheckReduction("reduce_scatter", options.reduceOp, dtype);
  TORCH_CHECK(
      input.tensors[0].scalar_type() == dtype,
      "input tensor must be the same type as the output tensor, but they are ",
      input.tensors[0].dtype(), " and ", output.tensors[0].dtype());
  return Collective({.op = "c10d::reduce_scatter",
                     .input = std::move(input),
                     .output = std::move(output),
                     .reduction = options.reduceOp,
                     .timeout = options.timeout});
}

Backend::Work Backend::PointToPoint(Channel channel, const at::Tensor& tensor,
                                    int peer, int tag) {
  const bool sends = channel == kSends;
  Side side = ForOne(tensor, peer);
  if (peer == rank_) {
    TORCH_CHECK(batch_depth_ > 0,
                "a rank can send to itself only in batch_isend_irecv");
    Side& waiting = sends ? sent_to_self_ : received_from_self_;
    waiting.tensors.push_back(tensor);
    waiting.pieces.push_back(side.pieces[0]);
    waiting.tags.push_back(tag);
    absl::StrAppend(&waiting.text, " ", side.text);
    return c10::make_intrusive<QueuedWork>(std::vector<QueuedWork::Entry>());
  }
  Exchange exchange = {
      .op = sends ? "c10d::send" : "c10d::recv",
      .channel = channel,
      .others = {peer},
      .text = absl::StrCat(sends ? "send(" : "recv(", side.text,
                           sends ? ", to " : ", from ", names_[peer], ")"),
      .tag = tag};
  (sends ? exchange.sends : exchange.receives) = std::move(side.pieces);
  return sends ? Queue(std::move(exchange), {tensor}, {})
               : Queue(std::move(exchange), {}, {tensor});
}

Backend::Work Backend::Queue(Exchange exchange, Tensors inputs,
                             Tensors outputs) {
  const bool is_barrier = inputs.empty() && outputs.empty();
  const c10::DeviceIndex device =
      is_barrier ? aten::ResolveDevice(device_)
                 : (inputs.empty() ? outputs : inputs)[0].device().index();
  for (const Tensors* tensors : {&inputs, &outputs}) {
    for (const at::Tensor& tensor : *tensors) {
      TORCH_CHECK(tensor.device().index() == device, "Tensors must be on same ",
                  runtime::Runtime::vendor().card, " device, but are on ",
                  +device, " and ", +tensor.device().index());
    }
  }
  aten::CheckNotHalted(device);
  device_ = device;
  std::vector calls = {streams_->Queue(std::move(exchange), device,
                                       std::move(inputs), std::move(outputs))};
  if (batch_depth_ > 0) batch_.push_back(calls[0]);
  return c10::make_intrusive<QueuedWork>(std::move(calls),
                                         /*blocks=*/is_barrier);
}

void Backend::startCoalescing() { ++batch_depth_; }

Backend::Work Backend::endCoalescing() {
  TORCH_CHECK(batch_depth_ > 0,
              "Did you call end_coalescing before start_coalescing?");
  Side sent = std::exchange(sent_to_self_, {});
  Side received = std::exchange(received_from_self_, {});
  if (!sent.tensors.empty() || !received.tensors.empty()) {
    if (sent.tags.size() == received.tags.size() && sent.tags != received.tags)
      ReportTagMismatch("c10d::recv", tools::CurrentSite());
    Queue({.channel = kSends,
           .text = absl::StrCat("sends to itself of", sent.text,
                                ", with receives of", received.text),
           .sends = std::move(sent.pieces),
           .receives = std::move(received.pieces)},
          std::move(sent.tensors), std::move(received.tensors));
  }
  return c10::make_intrusive<QueuedWork>(
      --batch_depth_ == 0 ? std::exchange(batch_, {}) : batch_);
}

Backend::Work Backend::Together(size_t count,
                                absl::FunctionRef<void(size_t)> queue) {
  startCoalescing();
  absl::Cleanup on_error = [&] { endCoalescing(); };
  for (size_t i = 0; i < count; ++i) queue(i);
  std::move(on_error).Cancel();
  return endCoalescing();
}

Backend::Work Backend::barrier(const c10d::BarrierOptions& options) {
  if (!options.device_ids.empty())
    device_ = aten::ResolveDevice(
        static_cast<c10::DeviceIndex>(options.device_ids[0]));
  return Collective({.op = "c10d::barrier", .timeout = options.timeout});
}

Backend::Work Backend::broadcast(Tensors& tensors,
                                 const c10d::BroadcastOptions& options) {
  const at::Tensor& tensor = Only(tensors);
  return Collective(
      {.op = kBroadcast,
       .input = rank_ == options.rootRank ? ForAll(tensor) : Side(),
       .output = ForOne(tensor, options.rootRank),
       .root = options.rootRank,
       .timeout = options.timeout});
}

Backend::Work Backend::allreduce(Tensors& tensors,
                                 const c10d::AllreduceOptions& options) {
  const at::Tensor& tensor = Only(tensors);
  CheckReduction("allreduce", options.reduceOp, tensor.scalar_type());
  return Collective({.op = kAllReduce,
                     .input = ForAll(tensor),
                     .output = ForAll(tensor),
                     .reduction = options.reduceOp,
                     .timeout = options.timeout});
}

Backend::Work Backend::reduce(Tensors& tensors,
                              const c10d::ReduceOptions& options) {
  const at::Tensor& tensor = Only(tensors);
  CheckReduction("reduce", options.reduceOp, tensor.scalar_type());
  return Collective({"c10d::reduce", ForOne(tensor, options.rootRank),
                     rank_ == options.rootRank ? ForAll(tensor) : Side(),
                     options.rootRank, options.reduceOp, options.timeout});
}

Backend::Work Backend::allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                                 const c10d::AllgatherOptions& options) {
  return Collective({.op = "c10d::all_gather",
                     .input = ForAll(Only(inputs)),
                     .output = OfList(Only(outputs)),
                     .timeout = options.timeout});
}

Backend::Work Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                       const c10d::AllgatherOptions& options) {
  TORCH_CHECK(
      output.dtype() == input.dtype(),
      "output tensor must have the same type as input tensor, but they are ",
      output.dtype(), " and ", input.dtype());
  TORCH_CHECK(output.numel() == input.numel() * size_,
              "output tensor size must be equal to world_size times input "
              "tensor size, but they are ",
              output.sizes(), " and ", input.sizes(), " for ", size_, " ranks");
  return Collective({.op = "c10d::all_gather",
                     .input = InMemoryOrder(input),
                     .output = InEqualParts(output),
                     .timeout = options.timeout});
}

Backend::Work Backend::gather(std::vector<Tensors>& outputs, Tensors& inputs,
                              const c10d::GatherOptions& options) {
  CheckGather();
  return Collective(
      {.op = "c10d::gather",
       .input = ForOne(Only(inputs), options.rootRank),
       .output = rank_ == options.rootRank ? OfList(Only(outputs)) : Side(),
       .root = options.rootRank,
       .timeout = options.timeout});
}

Backend::Work Backend::scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                               const c10d::ScatterOptions& options) {
  return Collective(
      {.op = "c10d::scatter",
       .input = rank_ == options.rootRank ? OfList(Only(inputs)) : Side(),
       .output = ForOne(Only(outputs), options.rootRank),
       .root = options.rootRank,
       .timeout = options.timeout});
}

Backend::Work Backend::reduce_scatter(
    Tensors& outputs, std::vector<Tensors>& inputs,
    const c10d::ReduceScatterOptions& options) {
  at::Tensor output = Only(outputs);
  const Tensors& list = Only(inputs);
  TORCH_CHECK(!list.empty(),
              "Tensor list operands to reduce_scatter must be non-empty");
  if (std::ssize(list) == size_ && list[rank_].numel() == output.numel())
    return ReduceScatter(ForAll(output), OfList(list), options);
  // The card treats a list that does not fit as one run of values, which it
  // cuts or pads.
  Tensors runs;
  for (const at::Tensor& tensor : list) {
    CheckListed(tensor);
    runs.push_back(tensor.detach().reshape(-1));
  }
  at::Tensor all = at::cat(runs);
  all = at::constant_pad_nd(all, {0, output.numel() * size_ - all.numel()});
  return _reduce_scatter_base(output, all, options);
}

Backend::Work Backend::_reduce_scatter_base(
    at::Tensor& output, at::Tensor& input,
    const c10d::ReduceScatterOptions& options) {
  TORCH_CHECK(input.numel() == output.numel() * size_,
              "input tensor must be the same size as output size times world "
              "size, but they are ",
              input.sizes(), " and ", output.sizes(), " for ", size_, " ranks");
  return ReduceScatter(InMemoryOrder(output), InEqualParts(input), options);
}

Backend::Work Backend::alltoall(Tensors& outputs, Tensors& inputs,
                                const c10d::AllToAllOptions& options) {
  for (const Tensors* list : {&outputs, &inputs})
    std::ranges::for_each(*list, CheckBuffer);
  return Collective({.op = "c10d::all_to_all",
                     .input = OfList(inputs),
                     .output = OfList(outputs),
                     .timeout = options.timeout});
}

Backend::Work Backend::alltoall_base(at::Tensor& output, at::Tensor& input,
                                     std::vector<int64_t>& output_splits,
                                     std::vector<int64_t>& input_splits,
                                     const c10d::AllToAllOptions& options) {
  // Without a copy, a received piece might overwrite one that has yet to be
  // sent.
  const at::Tensor sent =
      input.is_alias_of(output) ? input.detach().clone() : input;
  return Collective({.op = "c10d::all_to_all",
                     .input = InRows(sent, input_splits),
                     .output = InRows(output, output_splits),
                     .timeout = options.timeout});
}

// As on the card, messages are matched by their order and not by their tags.
Backend::Work Backend::send(Tensors& tensors, int peer, int tag) {
  return PointToPoint(kSends, Only(tensors), peer, tag);
}

Backend::Work Backend::recv(Tensors& tensors, int peer, int tag) {
  return PointToPoint(kReceives, Only(tensors), peer, tag);
}

Backend::Work Backend::recvAnysource(Tensors&, int) {
  TORCH_CHECK(false, "ProcessGroup", runtime::Runtime::vendor().collectives,
              " does not support recv from any source. Give `src`.");
}

Backend::Work Backend::allreduce_coalesced(
    Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) {
  return Together(tensors.size(), [&](size_t i) {
    Tensors one = {tensors[i]};
    allreduce(one, options);
  });
}

Backend::Work Backend::allgather_coalesced(
    std::vector<Tensors>& outputs, Tensors& inputs,
    const c10d::AllgatherOptions& options) {
  return Together(inputs.size(), [&](size_t i) {
    std::vector<Tensors> list(1);
    for (const Tensors& of_rank : outputs) list[0].push_back(of_rank.at(i));
    Tensors one = {inputs[i]};
    allgather(list, one, options);
  });
}

Backend::Work Backend::allgather_into_tensor_coalesced(
    Tensors& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) {
  return Together(inputs.size(), [&](size_t i) {
    _allgather_base(outputs.at(i), inputs[i], options);
  });
}

Backend::Work Backend::reduce_scatter_tensor_coalesced(
    Tensors& outputs, Tensors& inputs,
    const c10d::ReduceScatterOptions& options) {
  return Together(inputs.size(), [&](size_t i) {
    _reduce_scatter_base(outputs.at(i), inputs[i], options);
  });
}

Backend::Work Backend::AllGatherUneven(const at::Tensor& output,
                                       const at::Tensor& input,
                                       at::IntArrayRef splits) {
  return Collective({.op = "c10d::all_gather",
                     .input = ForAll(input),
                     .output = InRows(output, splits)});
}

Backend::Work Backend::ReduceScatterUneven(const at::Tensor& output,
                                           const at::Tensor& input,
                                           at::IntArrayRef splits,
                                           const c10d::ReduceOp& op) {
  return ReduceScatter(ForAll(output), InRows(input, splits), {.reduceOp = op});
}

}  // namespace cardless::collectives
