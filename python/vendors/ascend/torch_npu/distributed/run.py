"""`torch_npu_run`: torchrun, with the vendor's flags for its own store."""

import argparse
from collections.abc import Sequence

from torch.distributed import run
from torch.distributed.elastic.multiprocessing.errors import record


def parse_args(args: Sequence[str] | None) -> argparse.Namespace:
    parser = run.get_args_parser()
    parser.add_argument(
        "--enable_tiered_parallel_tcpstore",
        default="false",
        help="Accepted: it only speeds up the start.",
    )
    return parser.parse_args(args)


@record
def _main(args: Sequence[str] | None = None) -> None:
    options = parse_args(args)
    # The vendor always uses its own rendezvous backend, `parallel`, which is a faster `static`.
    options.rdzv_backend = "static"
    run.run(options)


if __name__ == "__main__":
    _main()
