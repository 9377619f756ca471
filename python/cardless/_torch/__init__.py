"""Everything that depends on PyTorch's internals or on its version.

| Module | Job |
| --- | --- |
| `patches` | The only way in which cardless and the vendors' packages change a name of PyTorch |
| `internals` | PyTorch's private names, for the rest of the code to import from here |
| `compiler_internals` | The same for Dynamo and AOTAutograd, which are slow to import |
| `compiler_patches` | The patches that the first use of `torch.compile` applies |
| `version` | The installed release, and the core that was built for it |
| `features` | What cardless can do only since some release |
| `backports` | What later releases do for an out-of-tree device, and old ones do not |
| `raw_pointers` | What stands in for a hook that the sanitizer lacks on old releases |

When a release of PyTorch moves or changes a private name, adapt to it in this package. No Python
code outside it tests PyTorch's version. This file imports nothing, so that `version` can be read
without loading PyTorch.
"""
