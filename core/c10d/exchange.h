// One call of a rank, as the data that moves. Gloo moves it.

#ifndef CARDLESS_CORE_C10D_EXCHANGE_H_
#define CARDLESS_CORE_C10D_EXCHANGE_H_

#include <ATen/core/Tensor.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <torch/csrc/distributed/c10d/Types.hpp>
#include <vector>

#include "absl/status/status.h"
#include "core/c10d/peers.h"
#include "core/c10d/recovery.h"
#include "sim/launch.h"

namespace cardless::collectives {

// The device's memory, as a tensor on the host. It owns nothing.
at::Tensor HostView(const at::Tensor& tensor);

// Reports that the call `op` is matched with one that has another tag.
void ReportTagMismatch(std::string_view op, sim::Site site);

struct Piece {
  int peer;           // It may be this rank.
  at::Tensor memory;  // A HostView(), or part of one.
};

struct Exchange {
  // Runs it, on the calling thread.
  absl::Status Run(Peers& peers, Resumption resumption) const;

  std::string_view op;  // Of its launch.
  Channel channel = kCollectives;
  std::vector<int> others;  // The ranks that take part, but for this one.
  std::string kind;  // What they all have to agree on, beside the pieces.
  std::string text;  // For people.
  int tag = 0;       // Of a send or a receive. It is only compared.
  sim::Site site = sim::kNoSite;
  std::vector<Piece> sends;
  std::vector<Piece> receives;
  // With a reduction, all receives are the same memory, and combine there.
  std::optional<c10d::ReduceOp> reduction;
  // The sends are that memory too, so Gloo's own algorithm serves.
  bool is_all_reduce = false;
  bool changes_outputs = true;  // Not so on the root of a broadcast.
  std::chrono::milliseconds timeout = c10d::kUnsetTimeout;
};

}  // namespace cardless::collectives

#endif  // CARDLESS_CORE_C10D_EXCHANGE_H_
