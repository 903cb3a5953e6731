"""`report.html`: a run's results, figures and settings on one page that needs nothing else."""

from capsnet.export._report._page import Figure, Report, Setting, save_report

__all__ = ["Figure", "Report", "Setting", "save_report"]
