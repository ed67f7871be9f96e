"""What `ownrange bootstrap` reads, computes and draws."""
