"""Exporters import the conversion to float16 from here."""

from tenspeed.quantization.float16 import convert_float_to_float16

__all__ = ["convert_float_to_float16"]
