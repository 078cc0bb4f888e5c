"""IPython's syntax and its common magics. An ordinary Python cell loads none of this."""
