"""Tables, figures, the verdict and the HTML report of a run."""
