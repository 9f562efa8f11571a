# Time a function of your own. `python -m runner list callable` shows the options.
_name_: callable
