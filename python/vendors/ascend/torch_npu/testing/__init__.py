"""The helpers that test suites for torch_npu are built on."""
