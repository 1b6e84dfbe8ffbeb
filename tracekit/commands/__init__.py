"""One typed function for each command, in a file that is named after it."""
