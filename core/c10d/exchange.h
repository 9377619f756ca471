// One call of a rank, described as the data that moves. Gloo moves it.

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

// Gives a CPU tensor over the device's memory. It does not own that memory.
at::Tensor HostView(const at::Tensor& tensor);

// Reports that the call `op` is matched with one that has another tag.
void ReportTagMismatch(std::string_view op, sim::Site site);

struct Piece {
  int peer;           // It may be this rank.
  at::Tensor memory;  // A HostView(), or part of one.
};

struct Exchange {
  // Runs the exchange on the calling thread.
  absl::Status Run(Peers& peers, Resumption resumption) const;

  std::string_view op;  // The name of the call's launch.
  Channel channel = kCollectives;
  std::vector<int> others;  // The other ranks that take part.
  // All ranks have to agree on this, as well as on the pieces.
  std::string kind;
  std::string text;  // The call as error messages show it.
  int tag = 0;       // Of a send or a receive. It is only compared.
  sim::Site site = sim::kNoSite;
  std::vector<Piece> sends;
  std::vector<Piece> receives;
  // With a reduction, all receives are the same memory, and combine there.
  std::optional<c10d::ReduceOp> reduction;
  // The sends are that memory too, so Gloo's own all-reduce can be used.
  bool is_all_reduce = false;
  bool changes_outputs = true;  // It is false on the root of a broadcast.
  std::chrono::milliseconds timeout = c10d::kUnsetTimeout;
};

}  // namespace cardless::collectives

#endif  // CARDLESS_CORE_C10D_EXCHANGE_H_
