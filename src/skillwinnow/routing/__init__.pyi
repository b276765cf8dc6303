from .router import Match as Match
from .router import Route as Route
from .router import Router as Router
from .router import route as route
from .selection import format_description as format_description
from .selection import select as select
from .selection import shortlist as shortlist
