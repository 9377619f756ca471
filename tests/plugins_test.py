from pathlib import Path

import cardless


def test_each_plugin_serves_an_operator_without_libtorch():
    files = set(Path(cardless.__file__).parent.glob("plugins/*/*.so"))
    assert files == set(map(Path, cardless._C.plugin_files().values()))
    assert len(files) > 50
    for file in files:
        content = file.read_bytes()
        assert not any(name in content for name in (b"libtorch", b"libc10", b"libabsl")), file
