"""`make bench`: flyflea beside its nearest peers."""
