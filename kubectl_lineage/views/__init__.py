"""Tables, trees, progress, graphs and exports."""
