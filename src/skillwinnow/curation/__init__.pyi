from .pipeline import curate as curate
from .plan import Decision as Decision
from .plan import Edit as Edit
from .plan import Plan as Plan
