"""How `normal-cv` answers a whole cohort without a scan. Only that family uses this."""
