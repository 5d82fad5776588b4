"""Using a trained run: classifying, scoring and exporting."""
