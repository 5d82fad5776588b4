"""Tables of paths and labels, from the file to the listing:

formats.py      a file of any format, as rows of text
sheet.py        finds the separator, the header and the column of paths
file_index.py   finds the file that a cell means
columns.py      finds the labels, the splits and the groups
reader.py       picks a folder's tables, and lists their rows
"""
