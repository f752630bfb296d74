"""The engine's errors, named as in ONNX Runtime. The native module raises them by name."""


class EngineFailure(Exception):
    """The base of the others."""


class Fail(EngineFailure):
    """A failure of no other kind."""


class InvalidArgument(EngineFailure):
    """A feed, a name or an option is not what the model or the engine expects."""


class NoSuchFile(EngineFailure):
    """The model or its external data cannot be opened."""


class InvalidProtobuf(EngineFailure):
    """The bytes are not an ONNX model."""


class InvalidGraph(EngineFailure):
    """The model breaks a rule of ONNX."""


class NotImplemented(EngineFailure):
    """The model uses something that the engine lacks."""


class RuntimeException(EngineFailure):
    """A run failed."""


class EPFail(EngineFailure):
    """A provider failed."""


class DeviceReset(EngineFailure):
    """Never raised; programs written for ONNX Runtime may catch it."""


class EngineError(EngineFailure):
    """Never raised; programs written for ONNX Runtime may catch it."""


class ModelLoadCanceled(EngineFailure):
    """Never raised; programs written for ONNX Runtime may catch it."""


class ModelLoaded(EngineFailure):
    """Never raised; programs written for ONNX Runtime may catch it."""


class ModelRequiresCompilation(EngineFailure):
    """Never raised; programs written for ONNX Runtime may catch it."""


class NoModel(EngineFailure):
    """Never raised; programs written for ONNX Runtime may catch it."""


class NotFound(EngineFailure):
    """Never raised; programs written for ONNX Runtime may catch it."""
