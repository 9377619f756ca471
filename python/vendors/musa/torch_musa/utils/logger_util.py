"""A logger for build scripts. Unlike the vendor's, it leaves the root logger alone."""

import logging
import sys

_handler = logging.StreamHandler(sys.stdout)
_handler.setFormatter(
    logging.Formatter(
        "%(asctime)s | %(module)s | %(thread)d | %(levelname)s : %(message)s", "%Y-%m-%d %H:%M:%S"
    )
)

LOGGER = logging.getLogger(__name__)
LOGGER.addHandler(_handler)
LOGGER.setLevel(logging.INFO)
LOGGER.propagate = False
