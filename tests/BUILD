load(":pytest.bzl", "pytest")

filegroup(
    name = "support",
    srcs = [
        "conftest.py",
        "support.py",
    ],
)

OPS = glob(["ops/*_test.py"])

pytest(
    name = "ops_native",
    srcs = OPS,
)

# The code for CPUs that have less than this one.
[pytest(
    name = "ops_" + isa,
    srcs = OPS,
    env = {"CARDLESS_ISA": isa},
) for isa in [
    "baseline",
    "avx2",
]]

pytest(
    name = "opinfo_part",
    timeout = "long",
    srcs = ["opinfo/opinfo_test.py"],
    data = [
        "opinfo/checks.py",
        "opinfo/known_failures.txt",
        "opinfo/sweep.py",
    ],
)

[pytest(
    name = source.removesuffix("_test.py"),
    srcs = [source],
    data = [
        "//:manual",
        "//examples",
        "//tools:operator_table.py",
    ],
) for source in glob(["*_test.py"])]
