"""Makes a Python process load a commit's own code, and stops it where it would load the working tree's.

`commits.startup` copies this package beside a `sitecustomize`, so it runs first in every process of a commit, whichever
harness that commit has. It may therefore import only itself, by relative names, and the standard library.
"""
