"""The page that `cardless run --html` writes."""

import base64
import hashlib
import os
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

from support import run_cardless

from cardless._checks import findings
from cardless._summary import page

TOO_LARGE = """\
import torch
weights = torch.empty(20 << 30, dtype=torch.uint8, device="npu:1")
x = torch.ones(4096, 4096, device="npu")
(x @ x).double()
for _ in range(3):
    torch.npu.synchronize()
more = torch.empty(16 << 30, dtype=torch.uint8, device="npu:1")
"""


class Parser(HTMLParser):
    """Strict: every element has to be closed, in order."""

    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, dict(attrs))
        if tag == "meta":
            self.tree.end(tag)

    def handle_endtag(self, tag):
        assert self.tree.end(tag).tag == tag

    def handle_data(self, data):
        self.tree.data(data)


def parse(written):
    parser = Parser()
    parser.feed(written.encode().decode())
    return parser.tree.close()


def text(element):
    return " ".join(filter(None, map(str.strip, element.itertext())))


def texts(root, path):
    return [text(element) for element in root.iterfind(f".//{path}")]


def run(folder, *words, **variables):
    result = run_cardless("run", "--html", "out/page.html", *words, cwd=folder, **variables)
    return result.returncode, parse((folder / "out/page.html").read_text(encoding="utf-8"))


def process(at, rank=None, peak=1024, estimate=1e-3, shortage=None):
    device = {"index": 0, "capacity": 4096, "peak": peak, "peak_reserved": peak, "peak_at": at}
    device["held_at_peak"] = [{"at": at, "bytes": peak, "blocks": 1}]
    device["out_of_memory"] = shortage and {"at": at, "bytes": shortage}
    device["samples"] = [(0.5, peak, peak)]
    op = {"op": at["code"], "launches": 1, "host_seconds": 0.0, "estimated_seconds": estimate}
    totals = {"pid": 7, "rank": rank, "chip": "Ascend910B4", "is_dry_run": False}
    waits = [{"at": at, "count": 1, "host_seconds": 0.0}]
    return totals | {"devices": [device], "ops": [op], "waits": waits}


def line(file="a.py", code="f()"):
    return {"file": file, "line": 3, "code": code}


def render(*processes, found=(), accepted=(), command=("a.py",)):
    return parse(page.render(found, accepted, command=command, failure=None, processes=processes))


def test_a_dry_run_that_runs_out_on_one_of_two_devices(tmp_path):
    (tmp_path / "big.py").write_text(TOO_LARGE)
    status, root = run(tmp_path, "--dry-run", "--chip", "Ascend910B4", "--devices", "2", "big.py")
    assert status == 1
    program, _, memory, estimate = texts(root, "dl/div")
    assert program == "Program Failed exit code 1"
    assert memory == "Memory Ran out a peak of 20.00 GiB of 32.00 GiB"
    assert estimate.endswith("never compared with a card")

    finding, shortage = texts(root, "article")
    assert "float64-cast" in finding
    assert "at big.py:4: (x @ x).double()" in finding
    source = TOO_LARGE.splitlines()
    assert shortage.endswith(f"16.00 GiB more at {source[6]} big.py:7")

    rows = texts(root, "tr")
    assert f"{source[1]} big.py:2 1 20.00 GiB" in rows
    titles = rows.index("Op Launches Estimate for the card Measured on this host")
    assert rows[titles + 1].startswith("aten::mm 1 ")
    assert any(row.startswith("torch.npu.synchronize() big.py:6 3 ") for row in rows)
    assert len(root.findall(".//figure")) == 2
    assert str(tmp_path) not in text(root)


def test_a_real_run_on_a_chip_without_rates_has_only_the_hosts_time(tmp_path):
    code = "import torch; torch.ones(8, device='musa').exp().cpu()"
    status, root = run(tmp_path, "-c", code, CARDLESS_VENDOR="musa")
    assert status == 0
    assert "Op Launches Measured on this host" in texts(root, "tr")
    assert "aten::exp" in texts(root, "td")
    assert "There is no estimate" in text(root)
    assert "Estimate" not in text(root)


def test_a_program_that_never_uses_the_device(tmp_path):
    status, root = run(tmp_path, "-c", "pass")
    assert status == 0
    assert texts(root, "dl/div") == ["Program Succeeded exit code 0", "Findings 0 no findings"]
    assert "No process used the device" in text(root)


def test_a_file_that_cannot_be_written_is_refused_before_the_run(tmp_path):
    result = run_cardless("run", "--html", tmp_path, "-c", "print('ran')")
    assert (result.returncode, result.stdout) == (2, "")
    assert str(tmp_path) in result.stderr


def test_of_several_ranks_the_one_that_ran_out_is_open():
    root = render(process(line(), rank=0, peak=2048), process(line(), rank=1, shortage=8192))
    assert texts(root, "details/summary") == [
        "Rank 0 on Ascend910B4: a peak of 2.00 KiB",
        "Rank 1 on Ascend910B4: out of memory",
    ]
    assert texts(root, "details[@open]/summary/b") == ["Rank 1"]


def test_paths_start_at_the_working_folder_or_the_package():
    files = [os.path.abspath("src/a.py"), os.path.abspath("env/site-packages/lib/b.py"), "/c.py"]
    root = render(*(process(line(file)) for file in files))
    assert set(texts(root, "span[@class='where']")) == {"src/a.py:3", "lib/b.py:3", "/c.py:3"}


def test_users_text_stays_text_and_nothing_may_load():
    def with_text(words):
        site = findings.Site(words, 3)
        found = [findings.describe(words, "error", site, cause=words, fix=f"`{words}`")]
        totals = process(line(words, words), shortage=1)
        return render(totals, found=found, accepted=found, command=[words])

    markup = '</title></td><script>alert("&amp;")</script><img src=x><!--'
    root, plain = with_text(f"{markup}\udcff\0\x1b\u202e模型"), with_text("plain")
    assert [(e.tag, e.attrib) for e in root.iter()] == [(e.tag, e.attrib) for e in plain.iter()]
    shown = markup + r"\udcff\x00\x1b\u202e模型"
    assert text(root).count(shown) == text(plain).count("plain") > 10

    policy = root.find(".//meta[@http-equiv='Content-Security-Policy']").get("content")
    digest = base64.b64encode(hashlib.sha256(root.findtext(".//style").encode()).digest()).decode()
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")
    assert not {"src", "href", "style"} & {name for e in root.iter() for name in e.attrib}
