"""A Jupyter kernel whose cells run in the sandbox and can be undone."""
