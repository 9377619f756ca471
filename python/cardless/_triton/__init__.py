"""Connects Triton to the card. This package is imported only after Triton itself.

Triton's own front end turns a kernel into its IR, TTIR, and core/triton runs that.

| Module | Job |
| --- | --- |
| `backend` | A compiler and a driver for upstream Triton, and what any vendor's have in common |
| `ir` | Prepares a module's text for the core |
| `launcher` | Passes a call's arguments to the core |
| `tuning` | Has `triton.autotune` choose without timing |
"""
