"""An interactive scatter plot of vectors, as one HTML file that needs no network."""

from capsnet.export._scatter._page import MOST_POINTS, write_page
from capsnet.export._scatter._projection import PROJECTIONS, check_projection

__all__ = ["MOST_POINTS", "PROJECTIONS", "check_projection", "write_page"]
