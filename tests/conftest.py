# Before any test imports ONNX Runtime, whose reports to its maker this switches off.
import oddframe.models  # noqa: F401
