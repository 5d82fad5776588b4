"""The user's own images: class folders, a table of paths and labels, or an .npz of arrays."""
