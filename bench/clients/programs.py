"""A short program for each client, as its users write it. It loads its model, and returns the work to time.

What one exports goes into the folder that it is given, so that both engines get the same file.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.clients.inputs import SENTENCES, SPEECH, piper_voice

Work = Callable[[], dict[str, Any]]


def _made_once(path: Path, make: Callable[[Path], object]) -> Path:
    if not path.exists():
        unfinished = path.with_stem(f"unfinished-{path.stem}")
        make(unfinished)
        unfinished.rename(path)
    return path


def _exported(folder: Path, model_class: Any, name: str) -> Path:
    return _made_once(
        folder / name.split("/")[1], lambda path: model_class.from_pretrained(name, export=True).save_pretrained(path)
    )


def _speak(voice: Any) -> Any:
    from piper import SynthesisConfig

    chunks = voice.synthesize(SPEECH, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


def _speech(folder: Path) -> Any:
    """At 16 kHz."""
    from piper import PiperVoice
    from scipy.signal import resample_poly

    def record(path: Path) -> None:
        np.save(path, resample_poly(_speak(PiperVoice.load(piper_voice())), 16000, 22050).astype(np.float32))

    return np.load(_made_once(folder / "speech.npy", record))


def optimum_classify(folder: Path) -> Work:
    from optimum.onnxruntime import ORTModelForSequenceClassification as Model
    from transformers import AutoTokenizer, pipeline

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = Model.from_pretrained(_exported(folder, Model, name))
    classify = pipeline("text-classification", model=model, tokenizer=AutoTokenizer.from_pretrained(name))

    def work() -> dict[str, Any]:
        answers = classify(SENTENCES)
        return {key: [answer[key] for answer in answers] for key in ("label", "score")}

    return work


def _generate(model: Any, prompt: Any, **options: Any) -> dict[str, Any]:
    result = model.generate(**prompt, do_sample=False, return_dict_in_generate=True, output_logits=True, **options)
    return {"tokens": result.sequences.numpy(), "logits": np.stack(result.logits)}


def optimum_gpt2(folder: Path) -> Work:
    from optimum.onnxruntime import ORTModelForCausalLM as Model
    from transformers import AutoTokenizer

    name = "distilbert/distilgpt2"
    model = Model.from_pretrained(_exported(folder, Model, name), use_io_binding=True)
    tokenizer = AutoTokenizer.from_pretrained(name)
    return lambda: _generate(model, tokenizer(SENTENCES[10], return_tensors="pt"), min_new_tokens=32, max_new_tokens=32)


def optimum_t5(folder: Path) -> Work:
    from optimum.onnxruntime import ORTModelForSeq2SeqLM as Model
    from transformers import AutoTokenizer

    name = "google-t5/t5-small"
    model = Model.from_pretrained(_exported(folder, Model, name))
    tokenizer = AutoTokenizer.from_pretrained(name)
    texts = [f"translate English to German: {sentence}" for sentence in SENTENCES[1:3]]
    return lambda: _generate(model, tokenizer(texts, return_tensors="pt", padding=True), num_beams=2, max_new_tokens=32)


def optimum_whisper(folder: Path) -> Work:
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq as Model
    from transformers import AutoProcessor

    name = "openai/whisper-tiny"
    model = Model.from_pretrained(_exported(folder, Model, name))
    processor, speech = AutoProcessor.from_pretrained(name), _speech(folder)

    def work() -> dict[str, Any]:
        tokens = model.generate(**processor(speech, sampling_rate=16000, return_tensors="pt"), language="en")
        return {"text": processor.batch_decode(tokens, skip_special_tokens=True)}

    return work


def sentence_transformers(folder: Path) -> Work:
    from sentence_transformers import SentenceTransformer

    def export(path: Path) -> None:
        name = "sentence-transformers/all-MiniLM-L6-v2"
        SentenceTransformer(name, backend="onnx", model_kwargs={"export": True}).save_pretrained(str(path))

    model = SentenceTransformer(str(_made_once(folder / "all-MiniLM-L6-v2", export)), backend="onnx")
    return lambda: {"embeddings": model.encode(SENTENCES * 4)}


def fastembed(folder: Path) -> Work:
    from fastembed import TextEmbedding
    from huggingface_hub import hf_hub_download

    def download(path: Path) -> None:
        path.mkdir(exist_ok=True)
        settings = [f"{name}.json" for name in ("config", "tokenizer", "tokenizer_config", "special_tokens_map")]
        for name in ["onnx/model.onnx", *settings]:
            shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", name), path)

    path = _made_once(folder / "fastembed", download)
    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", str(folder), specific_model_path=str(path))
    return lambda: {"embeddings": list(model.embed(SENTENCES * 4))}


def ultralytics(folder: Path) -> Work:
    """YOLO11n, with random weights."""
    # Otherwise it looks for the network, reports its use, and installs packages.
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(folder))
    import torch
    from PIL import Image
    from ultralytics import ASSETS, YOLO

    def export(path: Path) -> None:
        torch.manual_seed(0)
        model = YOLO("yolo11n.yaml")
        # Without statistics of a real picture the signal dies out, and all boxes get one score.
        for layer in model.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
                torch.nn.init.constant_(layer.weight, 0.5)
        picture = np.array(Image.open(ASSETS / "bus.jpg").resize((640, 640)), np.float32) / 255
        with torch.no_grad():
            model.model.train()(torch.from_numpy(picture).permute(2, 0, 1)[None])
        model.model.pt_path = str(path.with_suffix(".pt"))
        model.export(format="onnx")

    detector = YOLO(_made_once(folder / "yolo11n.onnx", export), task="detect")

    def work() -> dict[str, Any]:
        [result] = detector.predict(ASSETS / "bus.jpg", conf=1e-4, max_det=10, verbose=False)
        boxes = result.boxes.numpy()
        return {"corners": boxes.xyxy, "scores": boxes.conf, "classes": boxes.cls.astype(int)}

    return work


def piper(folder: Path) -> Work:
    from piper import PiperVoice

    voice = PiperVoice.load(piper_voice())
    return lambda: {"audio": _speak(voice)}


def magika(folder: Path) -> Work:
    from magika import Magika

    root = Path(__file__).parents[2]
    paths = [*sorted(root.glob("docs/*.md")), *sorted(root.glob("cli/*")), *sorted(root.glob("bench/*.py"))][:40]
    contents = [path.read_bytes() for path in paths]
    classifier = Magika()

    def work() -> dict[str, Any]:
        results = [classifier.identify_bytes(content) for content in contents]
        return {"labels": [str(each.output.label) for each in results], "scores": [each.score for each in results]}

    return work


def faster_whisper(folder: Path) -> Work:
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    minute = np.resize(np.concatenate([np.zeros(48000, np.float32), _speech(folder)]), 60 * 16000)
    chances = get_vad_model()(minute.copy())
    return lambda: {"chances": chances, "spans": [list(span.values()) for span in get_speech_timestamps(minute)]}


PROGRAMS: dict[str, Callable[[Path], Work]] = {
    program.__name__: program
    for program in (
        *(optimum_classify, optimum_gpt2, optimum_t5, optimum_whisper, sentence_transformers, fastembed),
        *(ultralytics, piper, magika, faster_whisper),
    )
}
