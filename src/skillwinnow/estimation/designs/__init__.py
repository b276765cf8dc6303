"""One estimator for each study design. Each takes any outcome, such as success or cost."""
