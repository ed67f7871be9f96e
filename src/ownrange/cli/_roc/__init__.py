"""What `ownrange roc` reads, and the tables that it writes."""
