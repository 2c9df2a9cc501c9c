"""The skorch loop, the optimiser and checkpoints. Internal to skbert; it imports torch."""

from skbert.training._callbacks import describe_callbacks, has_scheduler, prepare_callbacks
from skbert.training._checkpoints import CheckpointFile
from skbert.training._loop import Training
from skbert.training._losses import LOSSES, EveryHeadLoss, Loss
from skbert.training._net import Net
from skbert.training._pace import Deadline, Stopwatch
from skbert.training._rows import Rows
from skbert.training._soft_rows import SoftRows
from skbert.training._task_rows import TaskRows
from skbert.training._updates import Recipe
