"""What a machine with a card has besides torch_npu: CANN's folder, and the module `acl`."""

import ctypes
import os
import platform
from pathlib import Path

import pytest
import torch
from _cardless_ascend import releases
from support import build_c, held_stream, run_script

import acl
import torch_npu

INVALID = 107000


@pytest.mark.parametrize("cann", sorted({release.cann for release in releases.RELEASES}))
def test_each_release_of_cann_has_a_folder(cann, tmp_path):
    home = Path(releases.toolkit()).with_name(cann)
    info = home / f"{platform.machine()}-linux" / "ascend_toolkit_install.info"
    assert f"version={cann}" in info.read_text().splitlines()
    folders = [f"-L{home}/lib64", f"-L{Path(torch_npu.__file__).parent}/lib"]
    source = "int answer(void) { return 42; }"
    library = build_c(source, tmp_path / "host.so", *folders, "-lascendcl", "-ltorch_npu")
    assert ctypes.CDLL(library).answer() == 42


def test_a_toolkit_that_the_user_names_is_kept():
    assert Path(os.environ["ASCEND_HOME_PATH"]).name == torch.version.cann
    source = "import os, torch; print(os.environ['ASCEND_HOME_PATH'])"
    assert run_script(source, ASCEND_HOME_PATH="/opt/cann") == "/opt/cann"


def test_acl_counts_cards_in_a_process_that_has_not_imported_torch():
    source = """
        import sys, acl
        print("torch" in sys.modules, acl.rt.get_device_count(), acl.get_soc_name())
        print(acl.rt.set_device(2), acl.rt.get_device(), acl.rt.set_device(3))
    """
    expected = "False (3, 0) Ascend910B3\n0 (2, 0) 107001"
    assert run_script(source, CARDLESS_DEVICES="3") == expected


def test_a_context_chooses_its_device():
    context, status = acl.rt.create_context(1)
    assert (status, torch.npu.current_device()) == (0, 1)
    assert (acl.rt.set_device(0), acl.rt.destroy_context(context)) == (0, 0)
    assert (acl.rt.create_context(9), acl.rt.set_context(0)) == ((0, 107001), INVALID)


def test_bytes_go_to_the_card_and_back():
    (device, first), (host, second) = acl.rt.malloc(16, 0), acl.rt.malloc_host(16)
    x = torch.arange(4.0)
    statuses = [
        acl.rt.memcpy(device, 16, x.data_ptr(), 16, 1),
        acl.rt.memset(device + 4, 12, 0, 4),
        acl.rt.memcpy(host, 16, device, 16, 2),
    ]
    assert list((ctypes.c_float * 4).from_address(host)) == [0, 0, 2, 3]
    assert [first, second, *statuses, acl.rt.free(device), acl.rt.free_host(host)] == [0] * 7
    assert acl.rt.free(device) == acl.rt.memcpy(x.data_ptr(), 8, x.data_ptr(), 16, 0) == INVALID
    assert acl.rt.malloc(1 << 40, 0) == (0, 207001)


def test_an_asynchronous_copy_keeps_its_place_in_the_stream():
    x, y = torch.zeros(4, device="npu"), torch.zeros(4, device="npu")
    stream = torch.npu.current_stream().npu_stream
    with held_stream():
        x += 1
        assert acl.rt.memcpy_async(y.data_ptr(), 16, x.data_ptr(), 16, 3, stream) == 0
        x += 1
        y *= 5
    assert (acl.rt.synchronize_stream(stream), y.tolist()) == (0, [5] * 4)
    assert acl.rt.synchronize_stream(12345) == INVALID


def test_other_calls_of_acl_are_named_as_absent():
    with pytest.raises(AttributeError, match=r"acl\.mdl is not available in cardless"):
        _ = acl.mdl
