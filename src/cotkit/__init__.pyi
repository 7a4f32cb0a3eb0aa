from .answers import read_answer as read_answer
from .answers import read_factor_scores as read_factor_scores
from .data import Task as Task
from .data import load_task as load_task
from .errors import Error as Error
from .errors import InputError as InputError
from .errors import ModelError as ModelError
from .errors import RequestError as RequestError
from .experiments.runner import run as run
from .experiments.spec import Spec as Spec
from .metrics import SimilarityMetric as SimilarityMetric
from .metrics import answer_match as answer_match
from .models import connect as connect
from .programs import CoT as CoT
from .programs import CoTSTS as CoTSTS
from .programs import FusedSTS as FusedSTS
from .programs import SelfConsistency as SelfConsistency
from .programs import SoftSTS as SoftSTS
from .programs import load as load
from .selectors import AutoCoT as AutoCoT
from .selectors import Calibrate as Calibrate
from .selectors import PACoT as PACoT
from .selectors import PACoTPlus as PACoTPlus
from .selectors import PACoTVote as PACoTVote
from .selectors import Pool as Pool
from .selectors import explain as explain

__version__: str
