"""The denoising methods by name, and the capabilities of a loaded method."""

from importlib import import_module

from w2s.core.errors import SettingError
from w2s.execution_context import DEFAULT_CONTEXT, ExecutionContext
from w2s.io.atomic import PathLike
from w2s.method import UNCERTAINTY, Method

NETWORK_METHOD_NAME = "w2s"

# The "module:class" of each classical method, imported on first use.
CLASSICAL_METHODS = {
    "bm3d": "w2s.classical.bm3d:BM3D",
    "epll": "w2s.classical.epll:EPLL",
    "purelet": "w2s.classical.purelet:PureLet",
}


def load_denoiser(
    name: str = NETWORK_METHOD_NAME,
    model: PathLike | None = None,
    *,
    context: ExecutionContext = DEFAULT_CONTEXT,
) -> Method:
    """Load the denoising method `name`, and check that it can run in `context`."""
    name = name.lower()
    if name == NETWORK_METHOD_NAME:
        from w2s.models import load_method

        return load_method("denoise", model, context=context)
    if name not in CLASSICAL_METHODS:
        names = ", ".join([NETWORK_METHOD_NAME, *CLASSICAL_METHODS])
        raise SettingError(f"Unknown `method` {name!r}. Choose one of: {names}.")
    if model is not None:
        raise SettingError(f"The method {name} does not use a model. Omit `model` or `method`.")
    if context.device not in ("auto", "cpu"):
        raise SettingError(f"The method {name} runs on the CPU only. Omit `device`.")
    module_name, _, class_name = CLASSICAL_METHODS[name].partition(":")
    method: Method = getattr(import_module(module_name), class_name)()
    return method


def removes_haze(method: Method) -> bool:
    from w2s.models.onnx_method import OnnxMethod

    return isinstance(method, OnnxMethod) and method.removes_haze


def has_single_result(method: Method) -> bool:
    """Test whether `method` is an upscaling network whose result does not depend on `keep_haze`."""
    from w2s.models.onnx_method import OnnxMethod

    is_upscaling = method.spec.lateral_scale > 1
    return is_upscaling and isinstance(method, OnnxMethod) and not method.can_remove_haze


def predicts_uncertainty(method: Method) -> bool:
    return UNCERTAINTY in method.spec.outputs
