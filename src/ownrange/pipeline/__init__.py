"""From a file through screening to a file, part by part."""
