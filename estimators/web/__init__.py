"""The HTTP server and the HTML pages."""
