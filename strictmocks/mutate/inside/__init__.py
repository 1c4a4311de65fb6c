"""Code that runs inside the tests' processes.

Each file is copied to a folder on PYTHONPATH and loaded from there. None imports strictmocks,
which may itself be the project that holds the bug.
"""
