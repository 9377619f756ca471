load(":pytest.bzl", "pytest")

filegroup(
    name = "support",
    srcs = [
        "conftest.py",
        "support.py",
        "vendor_support.py",
    ],
)

# Also with the code for CPUs that have less than this one.
[pytest(
    name = "%s_%s" % (
        folder,
        isa or "native",
    ),
    srcs = glob([folder + "/*_test.py"]),
    data = glob(
        [folder + "/*.py"],
        allow_empty = True,
        exclude = [folder + "/*_test.py"],
    ),
    # The plugins compute more than the card does.
    env = {"CARDLESS_RULES": "off"} | ({"CARDLESS_ISA": isa} if isa else {}),
) for folder in [
    "ops",
    "vendor_ops",
] for isa in [
    None,
    "avx2",
    "baseline",
]]

[pytest(
    name = "distributed_" + topic,
    srcs = ["distributed/%s_test.py" % topic],
    data = [
        "distributed/ranks.py",
        "//examples",
    ],
) for topic in [
    "collectives",
    "hangs",
    "launchers",
    "training",
]]

[pytest(
    name = "distributed_" + vendor,
    srcs = [
        "distributed/loss_scaling_test.py",
        "distributed/matching_test.py",
    ],
    data = ["distributed/ranks.py"],
    env = {"CARDLESS_VENDOR": vendor},
) for vendor in [
    "ascend",
    "musa",
]]

[pytest(
    name = "checks_" + topic,
    srcs = ["checks/%s_test.py" % topic],
) for topic in [
    "accepted",
    "outputs",
    "page",
    "pinned",
    "pytest",
    "reported",
    "rules",
    "run",
    "sanitizer",
]]

[pytest(
    name = "tracing_" + topic,
    timeout = "long",
    srcs = ["tracing/%s_test.py" % topic],
) for topic in [
    "cache_memory",
    "compile",
    "declarations",
    "export",
    "fake",
]]

# It takes its samples from the operators' tests.
pytest(
    name = "tracing_every_plugin",
    timeout = "eternal",
    srcs = ["tracing/every_plugin_test.py"],
    data = glob([
        "ops/*.py",
        "vendor_ops/*.py",
    ]) + [
        "tracing/more_calls.py",
        "tracing/recorder.py",
        "tracing/tracer_checks.py",
    ],
    env = {"CARDLESS_RULES": "off"},
)

[pytest(
    name = "musa_" + source.removeprefix("musa/").removesuffix("_test.py"),
    srcs = [source],
    data = [
        "distributed/ranks.py",
        "//examples",
    ],
    env = {"CARDLESS_VENDOR": "musa"},
) for source in glob(["musa/*_test.py"])]

[pytest(
    name = "abuse_" + source.removeprefix("abuse/").removesuffix("_test.py"),
    srcs = [source],
    env = {"CARDLESS_RULES": "off"},
) for source in glob(["abuse/*_test.py"])]

pytest(
    name = "random_programs",
    timeout = "long",
    srcs = ["programs/programs_test.py"],
    data = glob(
        ["programs/*.py"],
        exclude = ["programs/*_test.py"],
    ),
    env = {"CARDLESS_RULES": "off"},
)

[pytest(
    name = "released_" + vendor,
    srcs = [
        "released/checkpoint_test.py",
        "released/vendor_names_test.py",
    ],
    data = glob(["released/%s/*" % vendor]) + ["released/surface.py"],
    env = {"CARDLESS_VENDOR": vendor},
) for vendor in [
    "ascend",
    "musa",
]]

pytest(
    name = "released_cardless",
    srcs = [
        "released/names_test.py",
        "released/report_test.py",
    ],
    data = glob(["released/report_v1/*"]) + [
        "released/names.txt",
        "released/surface.py",
        "//:manual",
    ],
)

# Sound programs have no finding.
[pytest(
    name = "sanitized_" + name,
    srcs = [source],
    args = [
        "--cardless",
        "--cardless-fail-on=error",
    ],
    data = ["distributed/ranks.py"],
) for name, source in {
    "architectures": "architectures_test.py",
    "huggingface": "huggingface_test.py",
    "models": "models_test.py",
    "training": "distributed/training_test.py",
}.items()]

pytest(
    name = "opinfo_part",
    timeout = "long",
    srcs = ["opinfo/opinfo_test.py"],
    data = [
        "opinfo/known_failures.txt",
        "opinfo/op_checks.py",
        "opinfo/sweep.py",
    ],
    env = {"CARDLESS_RULES": "off"},
)

[pytest(
    name = source.removesuffix("_test.py"),
    srcs = [source],
    data = [
        "distributed/ranks.py",
        "//:manual",
        "//examples",
        "//tools:operator_table.py",
        "//tools:rule_table.py",
    ],
) for source in glob(["*_test.py"])]

pytest(
    name = "released_plugin_abi",
    srcs = [
        "released/plugin_abi_test.py",
        "released/sdk_test.py",
    ],
    data = glob(["released/abi_v1/**"]) + ["released/sdk_v1.cc"],
)
