"""The code behind tools/dev."""
