"""One module a command. Each has `main(paths, options)`, which returns the exit status."""
