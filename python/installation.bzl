"""The product as it is installed, in a folder that serves as PYTHONUSERBASE."""

def _installation_impl(ctx):
    places = [(ctx.file.extension, "cardless/_cores/{release}/_C.so")]
    for plugin in ctx.files.plugins:
        places.append((plugin, "cardless/plugins/" + plugin.short_path.removeprefix("ops/")))
    for file in ctx.files.sdk:
        places.append((file, "cardless/sdk/" + file.short_path))
    for source in ctx.files.sources:
        path = source.short_path.removeprefix("python/")
        places.append((source, "cardless/_" + path if path.startswith("vendors/") else path))

    # Each vendor's folder has a PACKAGE.dist-info beside the package itself.
    packages = [
        source.short_path.removeprefix("python/vendors/").removesuffix(".dist-info/RECORD")
        for source in ctx.files.sources
        if source.short_path.endswith(".dist-info/RECORD")
    ]

    # The shared headers go into each package, since an extension's build script names only that.
    for header in ctx.files.extension_headers:
        for package in packages:
            path = "include/" + header.short_path.partition("/include/")[2]
            places.append((header, "cardless/_vendors/%s/%s" % (package, path)))

    # The output is one folder that is made anew each time, so a removed plugin leaves no file.
    base = ctx.actions.declare_directory(ctx.label.name)
    arguments = ctx.actions.args()
    arguments.add(ctx.file._installer)
    arguments.add(base.path)
    arguments.add(ctx.file._torch_version)
    for file, place in places:
        arguments.add_all([file, place])
    ctx.actions.run(
        executable = ctx.file._python,
        arguments = [arguments],
        inputs = [file for file, _ in places] + [ctx.file._installer, ctx.file._torch_version],
        outputs = [base],
        mnemonic = "Install",
    )
    return DefaultInfo(files = depset([base]), runfiles = ctx.runfiles([base]))

installation = rule(
    implementation = _installation_impl,
    attrs = {
        "extension": attr.label(allow_single_file = True),
        "extension_headers": attr.label_list(allow_files = True),
        "plugins": attr.label(),
        "sdk": attr.label(),
        "sources": attr.label_list(allow_files = True),
        "_installer": attr.label(default = "install.py", allow_single_file = True),
        "_python": attr.label(default = "@cpython//:interpreter", allow_single_file = True),
        "_torch_version": attr.label(default = "@libtorch//:version.py", allow_single_file = True),
    },
)
