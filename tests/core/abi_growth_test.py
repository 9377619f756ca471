"""The host reads a plugin's shorter structs as if their missing fields were zero.

The plugin replaces some of PyTorch's operators, so these tests have a process of their own.
"""

from pathlib import Path

import pytest
from support import build_c, run_script

import cardless

SDK = Path(cardless.__file__).resolve().parent / "sdk"


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    source = Path(__file__).with_name("short_structs.c").read_text()
    return build_c(source, tmp_path_factory.mktemp("plugin") / "short.so", f"-I{SDK}")


CHECKS = """
    import pytest, torch, cardless
    cardless.load_plugin({plugin!r})
    x = torch.arange(40.0).to(0)
    for jit in (False, True):
        cardless.set_compile_mode(jit_compile=jit)
        cardless.reset_stats()
        assert x.neg().tolist() == list(range(0, 80, 2))
        generates = jit and cardless._C.settings().isa != "baseline"
        assert cardless.stats()["jit" if generates else "precompiled"] == {{"aten::neg": 1}}
        pytest.raises(NotImplementedError, x.double().neg).match("not implemented for 'Double'")
        assert x.exp().item() == 7
    reasons = ["map is incomplete", "reduction is incomplete", "is None", "launch is incomplete"]
    for size, reason in enumerate(reasons, 1):
        pytest.raises(RuntimeError, torch.ones(size, size).to(0).sin).match(reason)
    print("ok")
"""


def test_nothing_is_read_past_the_end_of_a_short_struct(plugin):
    assert run_script(CHECKS.format(plugin=str(plugin)), CARDLESS_RULES="off") == "ok"
