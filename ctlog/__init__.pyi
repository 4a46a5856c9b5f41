from . import batch as batch
from . import grading as grading
from . import sawing as sawing
from . import simulate as simulate
from . import surface as surface
from . import training as training
from .defects import Defect as Defect
from .defects import Knot as Knot
from .defects import Split as Split
from .errors import CalibrationError as CalibrationError
from .errors import CtlogError as CtlogError
from .errors import ModelError as ModelError
from .errors import ResultError as ResultError
from .errors import ScanError as ScanError
from .labels import COLOURS_RGB as COLOURS_RGB
from .labels import Label as Label
from .log import Log as Log
from .log import load_log as load_log
from .measure.whorls import Whorl as Whorl
from .model import Model as Model
from .result_update import update_result as update_result
from .scan import Scan as Scan
from .scan import read_scan as read_scan
from .segment.stages import SliceStages as SliceStages
from .segmenter import Segmenter as Segmenter

__version__: str
