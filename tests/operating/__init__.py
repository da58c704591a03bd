"""A package, so that its modules share one installation of the chart, which ends with them."""
