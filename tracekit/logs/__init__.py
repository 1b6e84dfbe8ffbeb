"""Import partials that were logged elsewhere: our own events format, and the messages of hosted services."""
