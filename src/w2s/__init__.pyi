from .api.calibration import calibrate_noise as calibrate_noise
from .api.checking import check as check
from .api.checking import disagreement as disagreement
from .api.deconvolution import deconvolve as deconvolve
from .api.files import write as write
from .api.restoration import denoise as denoise
from .api.restoration import restore as restore
from .api.sim import reconstruct_sim as reconstruct_sim
from .api.simulation import simulate as simulate
from .core.errors import InputError as InputError
from .core.errors import MissingExtraError as MissingExtraError
from .core.errors import OutputError as OutputError
from .core.errors import SettingError as SettingError
from .core.errors import W2SError as W2SError
from .core.image import Image as Image
from .io import read as read
from .physics.illumination import Illumination as Illumination
from .physics.noise import NoiseModel as NoiseModel
from .physics.optics import Optics as Optics
from .simulation.camera import Camera as Camera
from .simulation.widefield import Widefield as Widefield

__version__: str
