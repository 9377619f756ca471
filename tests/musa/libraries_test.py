"""Other people's code, and the examples, on `musa`."""

import re
from pathlib import Path

import accelerate
import torch
import torch.nn.functional as F
import transformers as hf
from support import assert_ran, run_python

import cardless


def test_the_cnn_learns_the_digits(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "train_cnn.py"
    result = run_python(example, cwd=tmp_path, CARDLESS_FALLBACK="error")
    assert "on MTT S4000" in result.stdout, result.stderr
    assert float(re.findall(r"test accuracy ([\d.]+)%", result.stdout)[-1]) >= 95
    assert torch.load(tmp_path / "lenet.pt")["0.weight"].is_musa


def test_transformers_and_accelerate_find_the_card_and_train_on_it(tmp_path, mode):
    assert hf.utils.is_torch_musa_available()
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "vocab_size": 99}
    model = hf.LlamaForCausalLM(hf.LlamaConfig(num_hidden_layers=2, **sizes))
    options = {"max_steps": 8, "logging_steps": 1, "learning_rate": 1e-2, "report_to": "none"}
    arguments = hf.TrainingArguments(tmp_path, fp16=True, optim="adamw_torch", **options)
    data = [{"input_ids": row, "labels": row} for row in torch.randint(99, (8, 12))]
    trainer = hf.Trainer(model, arguments, train_dataset=data)
    trainer.train()
    first, *_, last = (entry["loss"] for entry in trainer.state.log_history if "loss" in entry)
    assert last < first - 0.5
    assert model.device.type == accelerate.PartialState().device.type == "musa"
    assert_ran("aten::mm", mode)


def test_a_resampled_mel_spectrogram_falls_back_only_for_its_fft(mode):
    """The ops of torchaudio's Resample and MelSpectrogram, whose wheels need CUDA."""

    def run(wave, kernel, filters):
        wave = F.conv1d(F.pad(wave, (4, 7))[:, None], kernel, stride=3).transpose(1, 2).flatten(1)
        window = torch.hann_window(64, device=wave.device)
        spectrum = torch.stft(wave, 64, window=window, return_complex=True)
        return spectrum.abs().pow(2).transpose(1, 2) @ filters

    inputs = torch.randn(2, 900), torch.randn(2, 1, 11), torch.rand(33, 8)
    actual = run(*(tensor.musa() for tensor in inputs))
    torch.testing.assert_close(actual.cpu(), run(*inputs), rtol=1e-4, atol=1e-3)
    assert set(cardless.stats()["fallback"]) <= {"aten::_fft_r2c"}
