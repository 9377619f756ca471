"""Models with their real weights, which it downloads: tools/python -m pytest tests/pretrained"""

import copy
import shutil
import subprocess

import pytest
import scipy
import transformers as hf

import cardless


def generated(model, inputs, mode, **options):
    """The tokens, once they are seen to be the CPU's."""
    expected = model.generate(**inputs, **options)
    actual = copy.deepcopy(model).npu().generate(**inputs.to("npu"), **options)
    assert actual.tolist() == expected.tolist()
    assert cardless.stats()["fallback"] == {}
    assert "aten::addmm" in cardless.stats()[mode]
    return actual[0]


def test_gpt2_generates_the_cpus_greedy_text(mode):
    tokenizer = hf.AutoTokenizer.from_pretrained("openai-community/gpt2")
    model = hf.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    prompt = tokenizer("A simulated accelerator is useful because", return_tensors="pt")
    tokens = generated(model, prompt, mode, max_new_tokens=40, do_sample=False)
    print(tokenizer.decode(tokens))


@pytest.fixture
def speech(tmp_path):
    """At 16 kHz."""
    assert shutil.which("espeak-ng"), "this test needs espeak-ng on PATH, to speak its sentence"
    sentence = "The weather is very nice today, so we are going to the park."
    subprocess.run(["espeak-ng", "-s", "130", "-w", tmp_path / "said.wav", sentence], check=True)
    rate, samples = scipy.io.wavfile.read(tmp_path / "said.wav")
    return scipy.signal.resample_poly(samples / 2**15, 16000, rate)


def test_whisper_gives_the_cpus_transcript(speech, mode):
    processor = hf.AutoProcessor.from_pretrained("openai/whisper-tiny")
    model = hf.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")
    features = processor(speech, sampling_rate=16000, return_tensors="pt")
    transcript = processor.decode(generated(model, features, mode, language="en"))
    print(transcript)
    assert "today" in transcript
