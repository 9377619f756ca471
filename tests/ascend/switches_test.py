"""Backend switches, deterministic mode and the settings of the toolkit."""

import torch
from support import run_python

from torch_npu.utils import collect_env


def test_the_switches_are_restored():
    with torch.npu.sdp_kernel(enable_flash=False), torch.npu.aclnn.flags(allow_hf32=False):
        assert (torch.npu.flash_sdp_enabled(), torch.npu.conv.allow_hf32) == (False, False)
    assert (torch.npu.flash_sdp_enabled(), torch.npu.aclnn.allow_hf32) == (True, True)


def test_a_part_of_a_model_is_deterministic_both_ways():
    seen = []
    x = torch.ones(2, device="npu", requires_grad=True)
    inside = torch.npu.enable_deterministic_with_backward(x) * 2
    inside.register_hook(lambda _: seen.append(torch.are_deterministic_algorithms_enabled()))
    torch.npu.disable_deterministic_with_backward(inside).sum().backward()
    assert [*seen, torch.are_deterministic_algorithms_enabled()] == [True, False]


def test_deterministic_algorithms_fill_new_memory_on_request():
    x = torch.zeros(1, dtype=torch.int8, device="npu")
    torch.utils.deterministic.fill_uninitialized_memory = True
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.empty(3, device="npu").isnan().all()
        assert x.resize_(3).tolist() == [0, 127, 127]
    finally:
        torch.use_deterministic_algorithms(False)


def test_the_toolkits_settings_are_checked_at_the_start(tmp_path):
    (config := tmp_path / "acl.json").write_text("{}")
    source = "import torch; print('imported'); torch.ones(1, device='npu')"
    result = run_python("-c", source, TORCH_ACL_INIT_CONFIG_PATH=str(config), ACL_OP_INIT_MODE="7")
    assert result.stdout == "imported\n"
    assert "lacks 'defaultDevice'" in result.stderr
    assert "ACL_OP_INIT_MODE not in" in result.stderr


def test_the_environment_report_names_the_versions(monkeypatch):
    monkeypatch.setattr(torch.utils.collect_env, "pretty_str", lambda info: "PyTorch")
    lines = collect_env.get_pretty_env_info().splitlines()
    assert lines[::3] == ["PyTorch", f"CANN version: {torch.version.cann}"]
