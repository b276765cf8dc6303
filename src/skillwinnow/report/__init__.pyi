from .explanation_data import explain as explain
from .writer import write_report as write_report
