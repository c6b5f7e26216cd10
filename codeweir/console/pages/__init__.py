"""One module a page. `show` renders it, and `ACTIONS` takes what its forms and scripts send."""
