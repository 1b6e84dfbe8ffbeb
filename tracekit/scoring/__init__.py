"""Ask detectors about a run, tune their policies, and measure and compare them."""
