"""What the clients work on."""

import itertools

SPEECH = "The quick brown fox jumps over the lazy dog. Nobody in the village had ever seen such a thing before."

_OPENINGS = ["I loved", "Nobody could stand", "After three long weeks of waiting, we finally saw", "She explained"]
_ENDINGS = [
    "it.",
    "the new film about sailing.",
    "how the river had changed its course during the winter floods.",
    "the plan to rebuild the old bridge, which the council had put off for many years because of its cost.",
]
SENTENCES = [" ".join(parts) for parts in itertools.product(_OPENINGS, _ENDINGS)]


def piper_voice() -> str:
    """The model's path. Its settings lie beside it."""
    from huggingface_hub import hf_hub_download

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{name}.json")
    return str(hf_hub_download("rhasspy/piper-voices", name))
