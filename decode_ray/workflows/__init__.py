"""The commands. Each is the function of the same name in its own module, and the command line is derived from that.

The function's parameters are the command's flags, and its docstring is their help. These constants of a module say
the rest: `SECTIONS`, the settings that it takes; `PRESET`, where those start from; `POSITIONAL`, the parameter that
needs no flag; `COLUMNS`, what to show of a result that is a list, or which keys of any other hold tables; and
`RESUMES`, whether a second run goes on from where the first was interrupted.
"""
