"""Holds the operator tests against the card's rules, although they run with the rules off.

A rule that wrongly refuses a sound call thus fails the test that makes the call. A test that
exceeds the card's limits on purpose says so with `vendor_support.beyond_the_card`.
"""

import pytest
from vendor_support import card_refusals, on_chip


@pytest.fixture(scope="session")
def _watching():
    """Keeps one watcher registered, which is faster than registering one for each test."""
    with card_refusals():
        yield


@pytest.fixture(autouse=True)
def _meets_the_rules(_watching):
    with card_refusals() as refusals:
        yield
    assert not refusals, "The card's rules refuse a call of this test."


@pytest.fixture
def on_950():
    """For the tests of float8 and float4, which only this family has."""
    with on_chip("950"):
        yield
