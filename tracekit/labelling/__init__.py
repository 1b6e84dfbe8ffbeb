"""Make a training set from traces and clean text."""
