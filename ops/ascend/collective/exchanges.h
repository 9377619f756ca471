// The collectives that the fused operators call. Each is one of PyTorch's
// functional collectives, for which the stream waits but the host does not.

#ifndef CARDLESS_OPS_ASCEND_COLLECTIVE_EXCHANGES_H_
#define CARDLESS_OPS_ASCEND_COLLECTIVE_EXCHANGES_H_

#include <cstdint>
#include <optional>

#include "core/plugin/invoke.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

Tensor Collective(Call call, const char* name, Tensor tensor,
                  const auto&... arguments) {
  return Invoke(
      call, "_c10d_functional::wait_tensor",
      Invoke(call, name, call.Reshape(tensor, tensor.sizes()), arguments...));
}

// An absent tensor stays absent.
inline Tensor AllGather(Call call, Tensor rows, int64_t ranks, Text group) {
  return rows ? Collective(call, "_c10d_functional::all_gather_into_tensor",
                           rows, ranks, group)
              : rows;
}

// Makes a list argument of numbers, which may be longer than a Shape.
Value ListOf(Call call, int size, auto number_at) {
  CardlessValue* const items = Checked(host->new_list(call.abi(), size));
  for (int i = 0; i < size; ++i) items[i] = Value(number_at(i)).abi();
  return CardlessValue{.tag = kCardlessList, .count = size, .items = items};
}

// Sends `sent(rank)` rows to each rank, and receives `received(rank)` from it.
Tensor AllToAll(Call call, Tensor rows, int ranks, Text group, auto sent,
                auto received) {
  return Collective(call, "_c10d_functional::all_to_all_single", rows,
                    ListOf(call, ranks, received), ListOf(call, ranks, sent),
                    group);
}

// `comm_mode` chooses which of the card's cores drive the communication, which
// does not change the result.
inline void AcceptCommMode(Call call, const std::optional<Text>& comm_mode) {
  if (comm_mode)
    AcceptWords(call, "comm_mode", *comm_mode, {"ai_cpu", "aiv", "ccu"});
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_COLLECTIVE_EXCHANGES_H_
