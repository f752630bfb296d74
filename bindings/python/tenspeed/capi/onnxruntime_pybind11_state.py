"""The engine's errors, named and placed as in ONNX Runtime. The native module raises them by name."""


class Fail(Exception):
    """A failure of no other kind."""


class InvalidArgument(Exception):
    """A feed, a name or an option is not what the model or the engine expects."""


class NoSuchFile(Exception):
    """The model or its external data cannot be opened."""


class InvalidProtobuf(Exception):
    """The bytes are not an ONNX model."""


class InvalidGraph(Exception):
    """The model breaks a rule of ONNX."""


class NotImplemented(Exception):
    """The model uses something that the engine lacks."""


class RuntimeException(Exception):
    """A run failed."""


class EPFail(Exception):
    """A provider failed."""
