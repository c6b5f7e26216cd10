"""One module a page. `show` renders it, and `ACTIONS` takes what its forms and scripts send.

A new page is also listed in `site.PAGES`, and gets its title in `state.GATEWAY_PAGES` or `state.MEMORY_PAGES`.
"""
