"""`tt-sceneseg sanitize`: checks each launch of a command that knows nothing of us.

command.py runs the command, and summary.py tells what was found. start.py, sanitizer.py and program_cache.py run inside
the command's own Python, which may have none of our dependencies but ttnn's. The two sides talk through journal.py.
"""
