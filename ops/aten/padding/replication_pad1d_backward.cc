#include "ops/aten/padding/borders.h"

namespace cardless {
namespace {

struct ReplicationPad1dBackward : PaddingBackward<Replicating, 1> {
  static constexpr auto kOp = "aten::replication_pad1d_backward";
};

}  // namespace

CARDLESS_EXPORT(ReplicationPad1dBackward);

}  // namespace cardless
