import numpy as np
from gpu_support import CPU, CUDA

from support import parse
from tenspeed.diagnose import explain


def test_explain_follows_a_model_across_the_border():
    model = parse(
        "(float[8,16] x) => (float[] y) { p = MatMul(x, w)  r = Relu(p)  d = Det(r)  y = Mul(r, d) }",
        w=np.ones((16, 8), np.float32),
    )
    result = explain(model.SerializeToString(), providers=[CUDA], seconds=0)
    (fallback,) = [finding for finding in result["findings"] if finding["kind"] == "fallback"]
    assert fallback["nodes"] == ["Det_2"]
    transfers = [step["kernel"] for step in result["steps"] if step["role"] == "transfer"]
    assert transfers == ["upload", "download", "upload", "download"]
    assert [step["op"] for step in result["steps"] if step["provider"] == CPU] == ["Det"]
    (product,) = [step for step in result["steps"] if step["flops"] > 0]
    assert (product["provider"], product["flops"]) == (CUDA, 2 * 8 * 16 * 8)
    assert product["device_bytes"] >= 4 * (8 * 16 + 8 * 8)
    (peaks,) = result["peaks"]
    assert peaks["provider"] == CUDA and peaks["gflops_per_second"] > 0 and peaks["memory_gb_per_second"] > 0
