from .fine_tuning import FineTuningResult as FineTuningResult
from .fine_tuning import fine_tune as fine_tune
from .fine_tuning import fine_tune_and_validate as fine_tune_and_validate
