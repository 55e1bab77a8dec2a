"""Turns results into tables, figures and a sensitivity report. Imports neither torch nor Ray."""

from bootvit_analysis.analysis import Analysis, analyse
from bootvit_analysis.best import best_run
from bootvit_analysis.loading import load
from bootvit_analysis.results import Results
from bootvit_analysis.sobol import Sensitivity, sensitivity
from bootvit_analysis.writing import report

__all__ = ["Analysis", "Results", "Sensitivity", "analyse", "best_run", "load", "report", "sensitivity"]
