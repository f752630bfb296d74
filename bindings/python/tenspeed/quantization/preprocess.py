"""Programs import `quant_pre_process` from here too."""

from tenspeed.quantization.shape_inference import quant_pre_process

__all__ = ["quant_pre_process"]
