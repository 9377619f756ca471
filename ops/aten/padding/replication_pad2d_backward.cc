#include "ops/aten/padding/borders.h"

namespace cardless {
namespace {

struct ReplicationPad2dBackward : PaddingBackward<Replicating, 2> {
  static constexpr auto kOp = "aten::replication_pad2d_backward";
};

}  // namespace

CARDLESS_EXPORT(ReplicationPad2dBackward);

}  // namespace cardless
