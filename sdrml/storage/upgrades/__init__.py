"""All that sdrml knows of formats 1 and 2, in which an object was a dump of its attributes.

`states` turns those attributes into today's state. `old_files` and `old_pickles` get them out of files and pickles.
"""
