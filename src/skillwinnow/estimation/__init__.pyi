from .evidence import Evidence as Evidence
from .evidence import build_evidence as build_evidence
from .profiles import profile as profile
