"""Generates with vLLM: vllm_generate.py REQUEST.json RESULT.json"""

import json
import sys
from pathlib import Path

from vllm import LLM, SamplingParams
from vllm.lora.request import LoRARequest


def main(request, result):
    llm = LLM(**request["engine"])
    sampling = SamplingParams(
        temperature=0, max_tokens=request["tokens"], ignore_eos=True, logprobs=2
    )
    prompts = [{"prompt_token_ids": prompt} for prompt in request["prompts"]]
    rounds = []
    for adapters in request["rounds"]:
        chosen = adapters and [path and LoRARequest("adapter", 1, path) for path in adapters]
        outputs = llm.generate(prompts, sampling, lora_request=chosen)
        rounds.append(list(map(described, outputs)))
    result.write_text(json.dumps(rounds))


def described(output):
    [completion] = output.outputs
    steps = zip(completion.token_ids, completion.logprobs, strict=True)
    return {
        "tokens": list(completion.token_ids),
        "logprobs": [step[token].logprob for token, step in steps],
        "cached": output.num_cached_tokens,
    }


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
