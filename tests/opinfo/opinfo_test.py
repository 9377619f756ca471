"""A fixed twentieth of the database. sweep.py runs the whole."""

import zlib

import pytest
from op_checks import OPS, checks_of
from support import needs_torch

from sweep import known_failures, sweep

# The choice goes by the name, so that every release of PyTorch runs the same ops.
CHOSEN = [name for name in sorted(OPS) if zlib.crc32(name.encode()) % 20 == 0]


@pytest.mark.parametrize("name", CHOSEN)
def test_fails_only_where_that_is_known(name):
    failures = {
        (name, outcome.check): outcome.failure for outcome in sweep(name) if outcome.failure
    }
    assert {pair: failures[pair] for pair in failures.keys() - known_failures()} == {}


@needs_torch("2.13", "Some of the listed ops")
def test_each_known_failure_names_a_check():
    assert [(op, check) for op, check in known_failures() if check not in checks_of(OPS[op])] == []
