"""What an app in another language needs to run an exported detector: a guide, the VAD and test vectors."""
