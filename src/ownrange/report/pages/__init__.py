"""The HTML pages: the review report and the dossier."""
