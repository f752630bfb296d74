"""`check` finds no fault in real models, those that magnify rounding included."""

import pytest
from huggingface_hub import hf_hub_download
from test_published_models import MINILM, from_wheel

from tenspeed import diagnose

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("repository", "file", "shapes"),
    [
        (MINILM, "onnx/model.onnx", None),
        (MINILM, "onnx/model_quantized.onnx", None),
        ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", {"input": (1, 12)}),
    ],
)
def test_no_false_alarm(repository, file, shapes):
    result = diagnose.check(hf_hub_download(repository, file), shapes=shapes)
    assert result, str(result)


def test_no_false_alarm_inside_an_if(cache):
    model = from_wheel(cache, "silero-vad==6.3", "silero_vad/data/silero_vad.onnx")
    result = diagnose.check(model, shapes={"input": (1, 576)})
    assert result, str(result)
