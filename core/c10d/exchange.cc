#include "core/c10d/exchange.h"

#include <ATen/ATen.h>
#include <ATen/TensorIterator.h>
#include <c10/core/InferenceMode.h>

#include <cstdint>
#include <exception>
#include <functional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/runtime/runtime.h"
#include "core/tools/hazards.h"

namespace cardless::collectives {
namespace {

using c10d::ReduceOp;

// Unlike absl::Hash, it is the same in every process.
uint64_t Hash(const std::string& text) {
  return std::hash<std::string>()(text);
}

uint64_t Balance(const Exchange& exchange, int rank) {
  const auto hash = [](int from, int to, const at::Tensor& memory) {
    return Hash(absl::StrCat(from, ">", to, c10::toString(memory.scalar_type()),
                             memory.numel()));
  };
  uint64_t balance = 0;
  for (const auto& [peer, memory] : exchange.sends)
    balance += hash(rank, peer, memory);
  for (const auto& [peer, memory] : exchange.receives)
    balance -= hash(peer, rank, memory);
  return balance;
}

// Applies a function in pieces that are too small for OpenMP, whose spinning
// threads would take the cores of other ranks.
void Serially(const at::Tensor& to, const at::Tensor& from, const auto& apply) {
  if (!to.is_contiguous()) return void(apply(to, from.reshape(to.sizes())));
  const at::Tensor target = to.view(-1);
  const at::Tensor source = from.reshape(-1);
  constexpr int64_t kStep = at::internal::GRAIN_SIZE - 1;
  for (int64_t i = 0; i < to.numel(); i += kStep)
    apply(target.slice(0, i, i + kStep), source.slice(0, i, i + kStep));
}

void Assign(const at::Tensor& to, const at::Tensor& from) {
  if (to.const_data_ptr() == from.const_data_ptr() && to.is_contiguous() &&
      from.is_contiguous())
    return;
  Serially(to, from,
           [](const at::Tensor& a, const at::Tensor& b) { a.copy_(b); });
}

// A reduction, and the dtype that it is computed in.
class Reducer {
 public:
  Reducer(ReduceOp op, int ranks) : op_(std::move(op)), ranks_(ranks) {}

  // Gives this rank's term of the reduction. With `in_place`, that is `memory`
  // itself where its dtype and layout allow.
  at::Tensor Term(const at::Tensor& memory, bool in_place) const {
    const at::ScalarType dtype = memory.scalar_type();
    // Gloo cannot reduce bool or int16, and the card sums uint8 as int32 too.
    const bool widens =
        dtype == at::kBool || dtype == at::kShort || dtype == at::kByte;
    const bool scales = op_ == ReduceOp::PREMUL_SUM;
    const at::Tensor term =
        memory.is_contiguous() && !widens && (in_place || !scales)
            ? memory
            : at::empty(memory.sizes(), widens ? at::kInt : dtype);
    Assign(term, memory);
    if (scales)
      Serially(term, term,
               [factor = Factor()](const at::Tensor& a, const at::Tensor&) {
                 a.mul_(factor);
               });
    return term;
  }

  ReduceOp combination() const {
    return op_ == ReduceOp::AVG || op_ == ReduceOp::PREMUL_SUM
               ? ReduceOp(ReduceOp::SUM)
               : op_;
  }

  void Combine(const at::Tensor& total, const at::Tensor& term) const {
    Serially(total, term,
             [op = combination()](const at::Tensor& a, const at::Tensor& b) {
               if (op == ReduceOp::SUM) a.add_(b);
               if (op == ReduceOp::PRODUCT) a.mul_(b);
               if (op == ReduceOp::MIN) a.clamp_max_(b);
               if (op == ReduceOp::MAX) a.clamp_min_(b);
               if (op == ReduceOp::BAND) a.bitwise_and_(b);
               if (op == ReduceOp::BOR) a.bitwise_or_(b);
               if (op == ReduceOp::BXOR) a.bitwise_xor_(b);
             });
  }

  void Finish(const at::Tensor& memory, const at::Tensor& total) const {
    if (op_ == ReduceOp::AVG) {
      Serially(total, total, [&](const at::Tensor& a, const at::Tensor&) {
        a.is_floating_point() ? a.div_(ranks_) : a.div_(ranks_, "trunc");
      });
    }
    Assign(memory, total);
  }

 private:
  double Factor() const {
    const auto& given =
        static_cast<const c10d::NCCLPreMulSumSupplement&>(*op_.supplement_);
    return given.tensor_factor.defined()
               ? HostView(given.tensor_factor).item<double>()
               : given.double_factor;
  }

  ReduceOp op_;
  int ranks_;
};

absl::Status AllReduce(const Exchange& exchange, Peers& peers,
                       const Reducer& reducer) {
  const at::Tensor& memory = exchange.receives.front().memory;
  std::vector<at::Tensor> total = {reducer.Term(memory, /*in_place=*/true)};
  if (!exchange.others.empty() && memory.numel() > 0) {
    ABSL_RETURN_IF_ERROR(peers.AwaitCollective(peers.gloo().allreduce(
        total, {reducer.combination(), exchange.timeout})));
  }
  reducer.Finish(memory, total[0]);
  return absl::OkStatus();
}

// Gives the tensor that arrived for each receive. That is the receive's own
// memory wherever Gloo could write there directly.
absl::StatusOr<std::vector<at::Tensor>> Transfer(const Exchange& exchange,
                                                 Peers& peers,
                                                 const Reducer* reducer) {
  const int tag = exchange.channel == kCollectives ? kCollectives : kSends;
  std::vector<GlooWork> works;
  std::vector<at::Tensor> to_self;
  at::ScalarType dtype = at::kByte;
  for (const auto& [peer, memory] : exchange.sends) {
    std::vector<at::Tensor> sent = {
        reducer != nullptr ? reducer->Term(memory, /*in_place=*/false)
                           : memory.contiguous()};
    dtype = sent[0].scalar_type();
    if (peer == peers.rank()) {
      to_self.push_back(sent[0]);
    } else if (memory.numel() > 0) {
      works.push_back(peers.gloo().send(sent, peer, tag));
    }
  }
  std::vector<at::Tensor> arrivals;
  for (size_t own = 0; const auto& [peer, memory] : exchange.receives) {
    if (peer == peers.rank()) {
      arrivals.push_back(to_self.at(own++));
      continue;
    }
    std::vector<at::Tensor> room = {
        reducer == nullptr && memory.is_contiguous()
            ? memory
            : at::empty(memory.sizes(),
                        reducer != nullptr ? dtype : memory.scalar_type())};
    arrivals.push_back(room[0]);
    if (memory.numel() > 0) works.push_back(peers.gloo().recv(room, peer, tag));
  }
  ABSL_RETURN_IF_ERROR(peers.AwaitTransfers(works, exchange.timeout));
  return arrivals;
}

absl::Status Move(Exchange exchange, Peers& peers) {
  if (const runtime::Settings& settings =
          runtime::Runtime::IfStarted()->settings();
      settings.is_dry_run) {
    // Large pieces are dropped one by one, so that each sender and its receiver
    // agree.
    const auto is_large = [&](const Piece& piece) {
      return std::cmp_greater(piece.memory.nbytes(), settings.small_bytes);
    };
    const size_t dropped = std::erase_if(exchange.sends, is_large) +
                           std::erase_if(exchange.receives, is_large);
    if (dropped > 0 && exchange.is_all_reduce) return absl::OkStatus();
  }
  std::optional<Reducer> reducer;
  if (exchange.reduction)
    reducer.emplace(*exchange.reduction, exchange.others.size() + 1);
  if (reducer && exchange.is_all_reduce)
    return AllReduce(exchange, peers, *reducer);

  ABSL_ASSIGN_OR_RETURN(
      const std::vector<at::Tensor> arrivals,
      Transfer(exchange, peers, reducer ? &*reducer : nullptr));
  if (!reducer || arrivals.empty()) {
    for (size_t i = 0; i < arrivals.size(); ++i)
      Assign(exchange.receives[i].memory, arrivals[i]);
    return absl::OkStatus();
  }
  // The terms are combined in the order of the ranks, and in new memory, since
  // this rank's term may be the output.
  const at::Tensor total =
      at::empty(arrivals[0].sizes(), arrivals[0].scalar_type());
  Assign(total, arrivals[0]);
  for (const at::Tensor& term : std::span(arrivals).subspan(1))
    reducer->Combine(total, term);
  reducer->Finish(exchange.receives.front().memory, total);
  return absl::OkStatus();
}

}  // namespace

at::Tensor HostView(const at::Tensor& tensor) {
  return at::from_blob(const_cast<void*>(tensor.const_data_ptr()),
                       tensor.sizes(), tensor.strides(), tensor.scalar_type());
}

void ReportTagMismatch(std::string_view op, sim::Site site) {
  tools::Report({.kind = tools::Hazard::kTagMismatch, .later = {op, site}});
}

absl::Status Exchange::Run(Peers& peers, Resumption resumption) const {
  const c10::InferenceMode no_autograd;
  Notice notice = {.channel = channel,
                   .resumption = resumption,
                   .tag = tag,
                   .key = Hash(kind),
                   .balance = Balance(*this, peers.rank())};
  notice.SetText(text);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Notice> notices,
                        peers.Agree(notice, others, timeout));
  if (notices.back().tag != tag) ReportTagMismatch(op, site);
  try {
    return Move(*this, peers);
  } catch (const std::exception& error) {
    return peers.Blame(error.what());
  }
}

}  // namespace cardless::collectives
