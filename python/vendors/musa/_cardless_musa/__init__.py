"""The tools that port CUDA sources to MUSA: `musa-converter` and `SimplePorting`.

They are outside `torch_musa` so that they run under any CARDLESS_VENDOR, and without PyTorch. The
modules import each other by relative names, since the command reaches this package through
`cardless._vendors.musa`, whose folder may not be on `sys.path`.
"""
