"""p2uie bench: every interface, beside its baseline, in one run."""
