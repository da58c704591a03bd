"""Copies the handwritten digits out of scikit-learn.

Data: "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI, CC BY 4.0).
"""

import shutil
from importlib.metadata import distribution

shutil.copy(distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz"), ".")
