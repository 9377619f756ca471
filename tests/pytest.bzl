"""Runs Python tests against the installed product."""

def pytest(name, srcs, args = [], data = [], **kwargs):
    """Defines one target that runs all of `srcs` in one pytest process."""
    native.sh_test(
        name = name,
        srcs = ["//tests:run_pytest.sh"],
        args = ["$(rootpath @cpython//:interpreter)", "$(rootpath //python:installation)", "$(CC)"] +
               ["$(rootpath %s)" % source for source in srcs] + args,
        data = srcs + data + [
            "//:pyproject.toml",
            "//python:installation",
            "//tests:support",
            "@cpython//:interpreter",
        ],
        toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
        **kwargs
    )

def helpers(folder):
    """Returns the files under `folder` that are not tests."""
    return native.glob(
        [folder + "/**"],
        allow_empty = True,
        exclude = ["**/*_test.py", "**/__pycache__/**"],
    )

def pytest_folder(name, data = [], exclude = [], **kwargs):
    """Defines a target FOLDER_TOPIC for each file FOLDER/TOPIC_test.py.

    Args:
      name: The folder.
      data: What the tests need besides the folder's own helpers.
      exclude: Test files that have targets of their own.
      **kwargs: Passed to each target.
    """
    for source in native.glob([name + "/*_test.py"], exclude = exclude):
        pytest(
            name = source.removesuffix("_test.py").replace("/", "_"),
            srcs = [source],
            data = helpers(name) + data,
            **kwargs
        )
