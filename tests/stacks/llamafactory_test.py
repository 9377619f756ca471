"""LLaMA-Factory, against its own run on the CPU: tools/stack llamafactory"""

import json

import pytest
import yaml
from trainers import PAIRS, TRAINER, assert_trains_as_the_cpu, tiny_model


@pytest.mark.parametrize("stage", ["sft", "dpo"])
def test_llama_factory_with_its_npu_kernels(stage, tmp_path):
    model = tiny_model(tmp_path)
    rows = [
        {"instruction": question, "input": "", "output": good, "chosen": good, "rejected": "No."}
        for question, good in PAIRS
    ]
    columns = {"prompt": "instruction", "chosen": "chosen", "rejected": "rejected"}
    ranking = {"ranking": True, "columns": columns} if stage == "dpo" else {}
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    index = {"rows": {"file_name": "rows.json", **ranking}}
    (tmp_path / "dataset_info.json").write_text(json.dumps(index))

    def command(device):
        config = TRAINER | {
            "model_name_or_path": model,
            "stage": stage,
            "do_train": True,
            "finetuning_type": "full",
            "dataset": "rows",
            "dataset_dir": ".",
            "template": "chatml",
            "output_dir": device,
            "use_v1_kernels": device == "npu",
            "use_cpu": device == "cpu",
        }
        (tmp_path / "train.yaml").write_text(yaml.safe_dump(config))
        return ["--html=page.html"] * (device == "npu") + [
            *["-m", "llamafactory.cli", "train", "train.yaml"]
        ]

    assert_trains_as_the_cpu(tmp_path, command)
    [process] = json.loads((tmp_path / "report.json").read_text())["processes"]
    assert {"npu::npu_rms_norm", "npu::npu_swiglu"} <= {each["op"] for each in process["ops"]}
