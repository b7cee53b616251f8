"""Converting a file to float16, which Frit does when it loads a model."""

from .._missing import missing

convert_float_to_float16 = missing("convert_float_to_float16", 'set SessionOptions.precision = "fp16"')
