#include "ops/aten/padding/borders.h"

namespace cardless {
namespace {

struct ReplicationPad3dBackward : PaddingBackward<Replicating, 3> {
  static constexpr auto kOp = "aten::replication_pad3d_backward";
};

}  // namespace

CARDLESS_EXPORT(ReplicationPad3dBackward);

}  // namespace cardless
