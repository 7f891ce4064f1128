"""What each kind of record says, as a document. Nothing here knows an output format."""
