from .admission import Admission as Admission
from .admission import admit as admit
from .cycle import WatchResult as WatchResult
from .cycle import watch as watch
from .health_findings import health as health
from .library_check import check as check
